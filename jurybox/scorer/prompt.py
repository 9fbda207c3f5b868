"""SubJudge's one prompt: instruction and person first, case last, so that people can be read once."""

import json
from collections.abc import Collection, Sequence

import numpy as np

from jurybox.errors import InputError
from jurybox.language.chat import Chat
from jurybox.people import Person, representative
from jurybox.scorer.layout import TOP_DIGIT, Layout

_INSTRUCTION = "Predict the person's score for the last case, as one digit from 0 (least) to 9 (most).\n"
_CASE_LABEL = "\nCase:"  # Ends the prefix: a case opens with a space and a quote, where tokenizers split.
_REPLY_OPENING = "Score: "  # Where an untrained backbone already expects a digit.
_CASE_SLOT = "\0"  # JSON quoting keeps it out of users' text.
_CHARACTERS_A_TOKEN = 32  # No tokenizer packs real text tighter, so longer text need not be encoded.


class Prompter:
    def __init__(self, chat: Chat, layout: Layout, context: int) -> None:
        self._chat, self.layout, self._context = chat, layout, context
        self.digits = chat.reply_tokens("0123456789", _REPLY_OPENING)
        opening, self._closing = self._frame(next(iter(layout.criteria)), Person(), (), 0)
        label, prefix, whole = chat.encode([_CASE_LABEL, opening, opening + self._case_text("A case.")])
        self._label_length = len(label)
        if prefix + self.cases(["A case."])[0] != whole:
            name = chat.tokenizer.name_or_path
            raise InputError(f"{name} cannot be a backbone: its tokens run across the start of a case.")

    def cases(self, texts: Sequence[str]) -> list[list[int]]:
        """Each case's tokens up to the answer position. Half of the context is kept for the person."""
        limit = self._context // 2
        # Encoded behind the label, because some tokenizers treat the start of a text differently.
        encoded = self._chat.encode(
            [_CASE_LABEL + self._case_text(text[: limit * _CHARACTERS_A_TOKEN]) for text in texts]
        )
        for text, tokens in zip(texts, encoded, strict=True):
            if len(tokens) > limit or len(text) > limit * _CHARACTERS_A_TOKEN:
                raise InputError(f"The case {text[:40]!r}... is over this model's limit of {limit} tokens.")
        return [tokens[self._label_length :] for tokens in encoded]

    def person(self, criterion: str, person: Person, without: Collection[str] = ()) -> list[int]:
        """The prefix's tokens. A person too long for half of the context loses shown history first."""
        limit = self._context // 2
        shown = self.layout.history
        while True:
            opening, _ = self._frame(criterion, person, without, shown)
            if len(opening) <= limit * _CHARACTERS_A_TOKEN:
                (tokens,) = self._chat.encode([opening])
                if len(tokens) <= limit:
                    return tokens
            if not shown:
                raise InputError(f"A person's profile is over this model's limit of {limit} tokens.")
            shown = shown * 3 // 4

    def whole_text(self, criterion: str, person: Person, case: str) -> str:
        """The full prompt of one case, for inspection."""
        return self._frame(criterion, person, [case], self.layout.history)[0] + self._case_text(case)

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
        return f" {self._chat.defuse(_quote(text))}{self._closing}{_REPLY_OPENING}"

    def _digit(self, score: float) -> str:
        low, high = self.layout.range
        return str(round(TOP_DIGIT * (score - low) / (high - low)))


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
