"""The failures that users are meant to see. Anything else is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input is wrong, and the message says how. Exit status 2."""


class WorkLeft(RuntimeError):
    """The job stopped early with its work saved; running it again goes on. Exit status 3."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
    names = list(known)
    if nearest := get_close_matches(word, names[:1000], n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Known: {', '.join(names[:12]) or 'none'}{', ...' if len(names) > 12 else ''}."
