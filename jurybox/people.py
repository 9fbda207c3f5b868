"""A person as judges and the scorer see them: a profile and the cases that they have rated."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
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

    def description(self) -> str:
        """The profile in one spelling and order, so a table row and a JSON object give one prompt."""
        texts = ((column_key(name), (as_text(value) or "").strip()) for name, value in self.profile.items())
        return "; ".join(f"{name.replace('_', ' ')}: {text}" for name, text in sorted(texts) if text)

    def ratings(self, criterion: str, without: Collection[str] = ()) -> list[Rated]:
        """The history on one criterion, lowest score first, less the texts about to be judged."""
        kept = (
            rated
            for rated in self.history
            if rated.criterion in (None, criterion) and rated.text not in without
        )
        return sorted(kept, key=lambda rated: (rated.score, _scatter(rated), rated.text))


def representative(ratings: Sequence[Rated], count: int) -> list[Rated]:
    """Evenly spaced picks from sorted ratings, shuffled so that their order says nothing."""
    count = min(count, len(ratings))
    picks = (ratings[(2 * pick + 1) * len(ratings) // (2 * count)] for pick in range(count))
    return sorted(picks, key=_scatter)


def _scatter(rated: Rated) -> int:
    return zlib.crc32(rated.text.encode())
