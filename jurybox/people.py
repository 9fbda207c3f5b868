"""A person as judges and the scorer see them: a profile and the cases that they have rated."""

import hashlib
import json
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from jurybox.table_files import as_text, column_key


class Rated(NamedTuple):
    """A case that the person scored, in the study's own range."""

    text: str
    score: float
    criterion: str | None = None


@dataclass(frozen=True)
class Person:
    profile: Mapping[str, object] = field(default_factory=dict)
    history: Sequence[Rated] = ()

    @cached_property
    def description(self) -> str:
        """The profile in one spelling and order, so a table row and a JSON object give one prompt."""
        texts = ((column_key(name), _spelling(value)) for name, value in self.profile.items())
        return "; ".join(f"{name.replace('_', ' ')}: {text}" for name, text in sorted(texts) if text)

    @cached_property
    def digest(self) -> str:
        """The same for people whose prompts and scores are the same."""
        history = sorted((r.text, float(r.score), r.criterion or "") for r in self.history)
        return hashlib.sha256(json.dumps([self.description, history]).encode()).hexdigest()[:32]

    def ratings(self, criterion: str, without: Collection[str] = ()) -> Iterator[Rated]:
        """The history on one criterion, less the texts about to be judged.

        The order is arbitrary but fixed by the texts, so prompts share their start whatever is left out.
        """
        return (r for r in self._scattered if r.criterion in (None, criterion) and r.text not in without)

    @cached_property
    def _scattered(self) -> list[Rated]:
        return sorted(self.history, key=_scatter)


def representative(ratings: Sequence[Rated], count: int) -> list[Rated]:
    """Picks spread evenly from the lowest score to the highest, in an order that says nothing."""
    count, ranked = min(count, len(ratings)), sorted(ratings, key=lambda rated: rated.score)
    picks = (ranked[(2 * pick + 1) * len(ranked) // (2 * count)] for pick in range(count))
    return sorted(picks, key=_scatter)


def _spelling(value: object) -> str:
    """Spreadsheets and data frames write TRUE and 25.0 where JSON has true and 25."""
    text = (as_text(value) or "").strip()
    if re.fullmatch(r"-?\d+\.\d+", text):
        return text.rstrip("0").removesuffix(".")
    return text.lower() if text.lower() in ("true", "false") else text


def _scatter(rated: Rated) -> tuple[int, str, float]:
    return zlib.crc32(rated.text.encode()), rated.text, rated.score
