"""A backbone's two halves: the tokenizer, which checks a study quickly, and the weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from jurybox.language.chat import Chat
from jurybox.language.loading import gains_from_bf16, load, load_model
from jurybox.language.prefix import next_token_logits, read_prefix
from jurybox.language.sight import Pictures, Seeing
from jurybox.scorer.layout import Layout
from jurybox.scorer.prompt import Prompter, Reading


def load_prompter(source: str | Path, layout: Layout) -> Prompter:
    """From a backbone, or from the folder that `save_prompter` wrote."""
    own = load(_kind(layout), str(source))
    pictures = Pictures(own) if layout.images else None
    tokenizer = own.tokenizer if layout.images else own
    tokenizer.chat_template = tokenizer.chat_template or own.chat_template
    return Prompter(Chat(tokenizer), layout, pictures)


def save_prompter(backbone: str, layout: Layout, folder: Path) -> None:
    load(_kind(layout), backbone).save_pretrained(folder)


def load_weights(backbone: str, revision: str | None, layout: Layout, bf16: bool | None = None) -> Any:
    """By default in the quickest precision."""
    kind = transformers.AutoModelForImageTextToText if layout.images else transformers.AutoModelForCausalLM
    if bf16 is None and not torch.cuda.is_available():
        bf16 = gains_from_bf16(load(transformers.AutoConfig, backbone))
    has_moved_on = revision and revision != revision_of(backbone)
    return load_model(backbone, kind, bf16, **({"revision": revision} if has_moved_on else {}))


def revision_of(backbone: str) -> str | None:
    """The hub's commit; None for a folder."""
    config = transformers.utils.cached_file(
        backbone, "config.json", _raise_exceptions_for_connection_errors=False
    )
    return None if Path(backbone).is_dir() or not config else Path(config).parent.name


class Reader:
    """Digit logits of a model's prompts."""

    def __init__(self, model: Any, prompter: Prompter) -> None:
        self.model = Seeing(model, prompter.pictures) if prompter.pictures else model
        self._digits = prompter.digits

    def logits(self, plans: Sequence[tuple[list[Reading], list[list[int]]]]) -> torch.Tensor:
        """Of each plan's cases, in their order."""
        continued, rows = [], list[int]()
        for readings, cases in plans:
            for own in readings:
                continued.append((read_prefix(self.model, own.tokens), [cases[row] for row in own.rows]))
            rows += [len(rows) + row for own in readings for row in own.rows]
        return next_token_logits(self.model, continued, self._digits)[torch.tensor(rows).argsort()]


def _kind(layout: Layout) -> Any:
    return transformers.AutoProcessor if layout.images else transformers.AutoTokenizer
