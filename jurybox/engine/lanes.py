"""Loading each backbone once, and running it under one adapter at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from jurybox.engine.linear import Packed, Switched, Update, merge
from jurybox.engine.queries import Precision
from jurybox.language.prefix import Continued, Prefix, next_token_logits, read_on, shares_prefixes
from jurybox.language.sight import Seeing
from jurybox.scorer.backbone import load_prompter, load_weights
from jurybox.scorer.calibration import Calibration
from jurybox.scorer.prompt import Prompter
from jurybox.scorer.saved import SavedModel, adapted_map


@dataclass(eq=False)
class Lane:
    """One criterion of one model."""

    model: Any
    prompter: Prompter
    calibration: Calibration
    switch: SimpleNamespace
    adapter: int

    def __post_init__(self) -> None:
        self.shares_prefixes = shares_prefixes(self.model.config)

    def read_on(self, prefix: Prefix, most: int) -> Prefix:
        self.switch.adapter = self.adapter
        return read_on(self.model, prefix, most)

    def chances(self, continued: Sequence[Continued]) -> np.ndarray:
        self.switch.adapter = self.adapter
        return next_token_logits(self.model, continued, self.prompter.digits).softmax(-1).cpu().numpy()


def load_lanes(models: Sequence[SavedModel], precision: Precision | None, compiled: bool) -> dict[str, Lane]:
    """By criterion."""
    sharing, lanes = defaultdict(list), {}
    for saved in models:
        sharing[saved.backbone, saved.revision, saved.layout.images].append(saved)
    for group in sharing.values():
        updates = [_updates(saved, criterion) for saved in group for criterion in saved.layout.criteria]
        prompters = [load_prompter(saved.folder / "tokenizer", saved.layout) for saved in group]
        bf16 = None if all(saved.recipe["bf16"] is not False for saved in group) else False
        model = load_weights(
            group[0].backbone,
            group[0].revision,
            group[0].layout,
            precision == "bfloat16" if precision else bf16,
        )
        faces = [Seeing(model, own.pictures) if own.pictures else model for own in prompters]
        is_known = shares_prefixes(faces[0].config)
        switch, numbers = _adapt(model, updates, is_known and not compiled), iter(range(len(updates)))
        for layer in model.get_decoder().layers if compiled and is_known else ():
            for part in (layer.input_layernorm, layer.post_attention_layernorm, layer.mlp):
                part.compile(dynamic=True)
        for saved, prompter, face in zip(group, prompters, faces, strict=True):
            prompter.remember_people()
            for name in saved.layout.criteria:
                lanes[name] = Lane(face, prompter, saved.calibration(name), switch, next(numbers))
    return lanes


def _updates(saved: SavedModel, criterion: str) -> dict[str, Update]:
    """By the name of the linear map."""
    weights = safetensors.torch.load(saved.adapter(criterion))
    return {
        adapted_map(name): (down, weights[name.replace("_A.", "_B.")])
        for name, down in weights.items()
        if ".lora_A." in name
    }


@torch.no_grad()
def _adapt(model: Any, updates: list[dict[str, Update]], packs: bool) -> SimpleNamespace:
    """A lone adapter is merged. Returns the switch between several."""
    switch, like = SimpleNamespace(adapter=0), SimpleNamespace(device=model.device, dtype=model.dtype)
    if len(updates) == 1:
        random = torch.Generator(model.device).manual_seed(0)
        for name, update in sorted(updates[0].items()):
            merge(model.get_submodule(name), update, random)
    if packs and Packed.suits(model):
        decoder = model.get_decoder()
        for name in [name for name, own in decoder.named_modules() if type(own) is torch.nn.Linear]:
            decoder.set_submodule(name, Packed(decoder.get_submodule(name)))
    for name in set().union(*updates) if len(updates) > 1 else ():
        own = {number: update[name] for number, update in enumerate(updates) if name in update}
        model.set_submodule(name, Switched(model.get_submodule(name), own, switch, like))
    return switch
