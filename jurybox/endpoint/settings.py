"""An endpoint's settings, from the command line or from the `args` of a Serve config."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from jurybox.engine.queries import Precision
from jurybox.errors import InputError
from jurybox.people import Person
from jurybox.spec import Section, Text, load_spec
from jurybox.study import load_study, read_profiles

KEY_VARIABLE = "JURYBOX_API_KEY"
_SHORTEST_KEY = 16


class Settings(Section):
    models: Annotated[list[Text], Field(min_length=1)]  # Paths that every node sees, or s3:// addresses.
    people: Path | None = None
    watch: bool = False
    cache_gb: NonNegativeFloat | None = None
    precision: Precision | None = None
    compile: bool = False
    max_wait: PositiveFloat = 30


def read_people(path: Path | None) -> dict[str, Person]:
    """From a table of profiles, or from a spec, which gives their histories too."""
    if path is None:
        return {}
    if path.suffix.lower() in (".yaml", ".yml"):
        return load_study(load_spec(path), "serve").people()
    return {name: Person(profile) for name, profile in read_profiles(path).items()}


def key_for(host: str) -> str | None:
    """The key that requests must bring. Only on loopback may there be none."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not is_loopback(host) and len(key) < _SHORTEST_KEY:
        raise InputError(
            f"Others can reach {host}, so it needs an API key. "
            f"Set {KEY_VARIABLE} to a secret of at least {_SHORTEST_KEY} characters where the endpoint runs."
        )
    return key or None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
