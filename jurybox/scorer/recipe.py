"""Training settings, with the defaults that depend on the hardware filled in."""

import math
from dataclasses import dataclass
from typing import Any, Self

from jurybox.errors import InputError
from jurybox.scorer.layout import Layout
from jurybox.spec import Spec, Train

_ON_GPU: dict[str, Any] = {
    "backbone": "Qwen/Qwen3.5-9B",
    "history": 80,
    "opening": "Score: ",
    "max_steps": None,
    "group_people": 4,
    "learning_rate": 1e-4,
    "lora_rank": 8,
    "word_dropout": 0.0,
    "validation_examples": 4096,
    "calibration_examples": 16384,
}
_ON_CPU: dict[str, Any] = {
    "backbone": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "history": 1,
    "opening": "Category:",
    "max_steps": 240,
    "group_people": 1,
    "learning_rate": 7e-4,
    "lora_rank": 16,
    "word_dropout": 0.15,
    "validation_examples": 192,
    "calibration_examples": 768,
}
_VISION_ON_CPU = "HuggingFaceTB/SmolVLM-256M-Instruct"
_MOST_TOKENS = 8192


@dataclass(frozen=True)
class Recipe:
    """All that decides what is learnt. How the work is spread over workers does not."""

    backbone: str
    history: int
    opening: str
    max_tokens: int
    epochs: dict[str, int]
    max_steps: int | None
    group_people: int
    group_cases: int
    groups_a_step: int
    learning_rate: float
    lora_rank: int
    lora_layers: float
    lora_modules: list[str]
    word_dropout: float
    temperature: float
    regulariser: float
    bf16: bool | None
    validation: float
    validation_examples: int
    calibration_examples: int
    ordinal: bool | None
    seed: int

    @classmethod
    def of(cls, spec: Spec, *, on_gpu: bool, workers: int = 1, images: bool = False) -> Self:
        train = spec.train or Train()
        chosen: dict[str, Any] = (_ON_GPU if on_gpu else _ON_CPU) | (
            {"backbone": _VISION_ON_CPU} if images and not on_gpu else {}
        )
        chosen |= {"history": spec.history} if "history" in spec.model_fields_set else {}
        chosen |= {"max_tokens": _MOST_TOKENS, "ordinal": None, "bf16": None}
        chosen |= train.model_dump(include=set(cls.__dataclass_fields__), exclude_none=True)
        groups = workers // group_workers(train, chosen["group_people"], workers) * train.accumulate
        epochs = {"sft": train.sft_epochs, "bpo": train.bpo_epochs}
        return cls(**chosen, epochs=epochs, groups_a_step=groups, seed=spec.seed)

    def layout(self, spec: Spec, context: int, images: bool) -> Layout:
        return Layout(
            spec.criteria, spec.range, self.history, min(self.max_tokens, context), self.opening, images
        )

    def stages(self) -> list[str]:
        return [stage for stage, epochs in self.epochs.items() if epochs]

    def steps(self, stage: str, groups_an_epoch: int) -> int:
        """The stages share `max_steps` in proportion to their epochs."""
        whole = math.ceil(self.epochs[stage] * groups_an_epoch / self.groups_a_step)
        if self.max_steps is None:
            return whole
        return min(whole, math.ceil(self.max_steps * self.epochs[stage] / sum(self.epochs.values())))


def group_workers(train: Train, people: int, workers: int) -> int:
    """How many workers share a comparison group: by default, as many as get equal parts of it."""
    sharing = train.group_workers or math.gcd(people, workers)
    if workers % sharing or sharing > people:
        raise InputError(
            f"train.group_workers is {sharing}. It must divide the {workers} workers, "
            f"and be at most train.group_people, {people}."
        )
    return sharing
