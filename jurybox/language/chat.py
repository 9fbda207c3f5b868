"""A model's chat format, with users' text kept as text."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import jinja2

from jurybox.errors import InputError

_TODAY = date(2025, 1, 1)  # Some templates print the date, which must not change a model's prompts.
_ASKS_THE_DATE = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_OPEN_THOUGHT = re.compile(r"(?is)Hello\..*[<\[]\|?think\w*\|?[>\]](?!.*[<\[]\|?/think)")


class Chat:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        controls = [token for token in tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        template = tokenizer.get_chat_template() if tokenizer.chat_template else ""
        self._template = _ASKS_THE_DATE.sub(lambda call: repr(_TODAY.strftime(call[2])), template)

    def render(self, system: str, user: str) -> str:
        """The prompt up to the first position of the reply, with thinking off."""
        system, user = self.defuse(system), self.defuse(user)
        if not self._template:
            return f"{self.tokenizer.bos_token or ''}{system}\n\n{user}\n\nReply:\n"
        try:
            return self._apply([{"role": "system", "content": system}, {"role": "user", "content": user}])
        except jinja2.TemplateError:  # Some templates refuse a system turn.
            return self._apply([{"role": "user", "content": f"{system}\n\n{user}"}])

    def defuse(self, text: str) -> str:
        """Break up spellings of control tokens, which would otherwise end the user's turn."""
        return self._control.sub(lambda match: f"{match[0][0]}\N{ZERO WIDTH SPACE}{match[0][1:]}", text)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]

    def reply_tokens(self, replies: Sequence[str], opening: str = "") -> list[int]:
        """The one token that spells each reply, right after the words that `opening` starts it with."""
        start = self.render("Reply briefly.", "Hello.") + opening
        if _OPEN_THOUGHT.search(start):
            raise InputError(
                f"{self.tokenizer.name_or_path} cannot be read in one pass: its thinking stays on."
            )
        prompt, *continued = self.encode([start, *(start + reply for reply in replies)])
        for reply, tokens in zip(replies, continued, strict=True):
            if tokens[:-1] != prompt or tokens[-1] == self.tokenizer.unk_token_id:
                raise InputError(
                    f"{self.tokenizer.name_or_path} cannot be read in one pass: "
                    f"{reply!r} is not a single token at the start of its reply."
                )
        return [tokens[-1] for tokens in continued]

    def _apply(self, messages: list[dict[str, str]]) -> str:
        return self.tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=self._template,
        )
