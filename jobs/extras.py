"""Naming the missing extra before a command needs it."""

from importlib.util import find_spec

from jurybox.errors import InputError

_PACKAGES = {"judges": ["litellm"], "models": ["torch", "transformers", "peft", "fastapi"]}


def require_extra(extra: str, purpose: str) -> None:
    if missing := [package for package in _PACKAGES[extra] if not find_spec(package)]:
        raise InputError(f"`{purpose}` needs {', '.join(missing)}. Install jurybox with its [{extra}] extra.")
