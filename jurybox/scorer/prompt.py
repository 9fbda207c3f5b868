"""SubJudge's one prompt: instruction and person first, case last, so that people can be read once."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import cachetools
import numpy as np

from jurybox.errors import InputError
from jurybox.language.chat import Chat
from jurybox.language.sight import Pictures
from jurybox.people import Person, representative
from jurybox.scorer.layout import TOP_DIGIT, Layout
from jurybox.study import Case

_INSTRUCTION = "Predict the person's score for the last case, as one digit from 0 (least) to 9 (most).\n"
_CASE_LABEL = "\nCase:"  # Ends the prefix: a case opens with a space and a quote, where tokenizers split.
_CASE_SLOT = "\0"  # JSON quoting keeps it out of users' text.
_CHARACTERS_A_TOKEN = 32  # No tokenizer packs real text tighter, so longer text need not be encoded.
_REMEMBERED_TOKENS = 2_000_000
_ROOM_STEPS = 16  # Cases of about one length leave the person the same room, and so share a prefix.


class Reading(NamedTuple):
    """A prefix, and the positions of the cases that follow it."""

    tokens: list[int]
    rows: list[int]
    is_shortened: bool


class Prompter:
    def __init__(self, chat: Chat, layout: Layout, pictures: Pictures | None = None) -> None:
        self._chat, self.layout, self.pictures, self.encode = chat, layout, pictures, chat.encode
        try:
            self._opening, self.digits = layout.opening, chat.reply_tokens("0123456789", layout.opening)
        except InputError:  # Some tokenizers join a digit to the space before it.
            self._opening = layout.opening.rstrip(" ")
            self.digits = chat.reply_tokens([f" {digit}" for digit in range(10)], self._opening)
        start, self._closing = self._frame(next(iter(layout.criteria)), Person(), (), 0)
        label, prefix, whole = chat.encode([_CASE_LABEL, start, start + self._case_text("A case.")])
        self._label_length, self._longest_case = len(label), layout.max_tokens - len(prefix)
        if prefix + self.cases([Case("A case.")])[0] != whole:
            name = chat.tokenizer.name_or_path
            raise InputError(f"{name} cannot be a backbone: its tokens run across the start of a case.")

    def remember_people(self) -> None:
        """From now on a person's history is tokenised once."""
        self._person = cachetools.cached(  # type: ignore[method-assign]
            cachetools.LRUCache(_REMEMBERED_TOKENS, lambda tokens: len(tokens) + 100),
            lambda criterion, person, without, shown: (criterion, person.digest, tuple(without), shown),
        )(self._person)

    def cases(self, cases: Sequence[Case]) -> list[list[int]]:
        """Each case's tokens up to the answer position. A case is never cut."""
        limit, texts = self.layout.max_tokens, [case.whole_text() for case in cases]
        if len(cases) > 1 and len(longest := max(texts, key=len)) > limit:
            self.cases([Case(longest)])  # So that a refusal does not wait for all the others.
        # Encoded behind the label, because some tokenizers treat the start of a text differently.
        encoded = self.encode(
            [_CASE_LABEL + self._case_text(text[: limit * _CHARACTERS_A_TOKEN]) for text in texts]
        )
        for case, text, tokens in zip(cases, texts, encoded, strict=True):
            if case.image and not self.pictures:
                raise InputError("A case has an image, but this model was trained on text alone.")
            tokens[: self._label_length] = (
                self.pictures.tokens(case.image) if case.image and self.pictures else []
            )
            if len(tokens) > self._longest_case or len(text) > limit * _CHARACTERS_A_TOKEN:
                raise InputError(f"The case {text[:40]!r}... is over this model's limit of {limit} tokens.")
        return encoded

    def readings(
        self, criterion: str, person: Person, cases: Sequence[Sequence[int]], without: Collection[str] = ()
    ) -> list[Reading]:
        """The person before each case, less the ratings of `without`. If too long, they lose history."""
        limit, by_room = self.layout.max_tokens, defaultdict(list)
        step = max(limit // _ROOM_STEPS, 1)
        for row, tokens in enumerate(cases):
            by_room[limit + len(tokens) // -step * step].append(row)
        readings: list[Reading] = []
        shown, tokens = self.layout.history, self._person(criterion, person, without, self.layout.history)
        whole = tokens
        for room, rows in sorted(by_room.items(), reverse=True):
            while shown and not 0 < len(tokens) <= room:
                shown = shown * 7 // 8
                tokens = self._person(criterion, person, without, shown)
            self._require_fit(tokens, max(len(cases[row]) for row in rows))
            if readings and readings[-1].tokens == tokens:
                readings[-1].rows.extend(rows)
            else:
                readings.append(Reading(tokens, rows, tokens != whole))
        return readings

    def require_room(self, criterion: str, person: Person, case: Sequence[int]) -> None:
        self._require_fit(self._person(criterion, person, (), 0), len(case))

    def whole_text(self, criterion: str, person: Person, case: str) -> str:
        """The full prompt of one case, for inspection."""
        return self._frame(criterion, person, [case], self.layout.history)[0] + self._case_text(case)

    def _require_fit(self, person: Sequence[int], case_length: int) -> None:
        if not 0 < len(person) <= (limit := self.layout.max_tokens) - case_length:
            raise InputError(f"A person's profile and a case are over this model's limit of {limit} tokens.")

    def _person(self, criterion: str, person: Person, without: Collection[str], shown: int) -> list[int]:
        """Empty if it is far too long."""
        start, _ = self._frame(criterion, person, without, shown)
        return self.encode([start])[0] if len(start) <= self.layout.max_tokens * _CHARACTERS_A_TOKEN else []

    def _frame(self, criterion: str, person: Person, without: Collection[str], shown: int) -> list[str]:
        lines = []
        if description := person.description:
            lines.append(f"Person: {_quote(description)}")
        if self.layout.history and (ratings := list(person.ratings(criterion, without))):
            for rated in representative(ratings, shown):
                lines.append(f"Case: {_quote(rated.text)}\nScore: {self._digit(rated.score)}")
            quantiles = np.quantile([rated.score for rated in ratings], [0.1, 0.3, 0.5, 0.7, 0.9])
            lines.append("Their usual scores, low to high: " + " ".join(map(self._digit, quantiles)))
        user = "\n".join([*lines, "Now predict."]) + _CASE_LABEL + _CASE_SLOT
        return self._chat.render(_INSTRUCTION + self.layout.criteria[criterion], user).rsplit(_CASE_SLOT, 1)

    def _case_text(self, text: str) -> str:
        return f" {self._chat.defuse(_quote(text))}{self._closing}{self._opening}"

    def _digit(self, score: float) -> str:
        low, high = self.layout.range
        return str(round(TOP_DIGIT * (score - low) / (high - low)))


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
