"""Training settings, with the defaults that depend on the hardware filled in."""

import math
from dataclasses import dataclass
from typing import Self

from jurybox.spec import Train


@dataclass(frozen=True)
class Recipe:
    backbone: str
    epochs: dict[str, int]
    max_steps: int | None
    people_per_batch: int
    cases_per_batch: int
    learning_rate: float
    lora_rank: int
    temperature: float
    regulariser: float
    validation: float
    validation_examples: int
    seed: int

    @classmethod
    def of(cls, train: Train, seed: int, *, on_gpu: bool) -> Self:
        return cls(
            backbone=train.backbone
            or ("Qwen/Qwen3.5-9B" if on_gpu else "HuggingFaceTB/SmolLM2-135M-Instruct"),
            epochs={"sft": train.sft_epochs, "bpo": train.bpo_epochs},
            max_steps=train.max_steps or (None if on_gpu else 100),
            people_per_batch=train.people_per_batch or (4 if on_gpu else 1),
            cases_per_batch=train.cases_per_batch,
            learning_rate=train.learning_rate or (1e-4 if on_gpu else 2e-3),
            lora_rank=train.lora_rank,
            temperature=train.temperature,
            regulariser=train.regulariser,
            validation=train.validation,
            validation_examples=8192 if on_gpu else 256,
            seed=seed,
        )

    def steps(self, stage: str, steps_an_epoch: int) -> int:
        """The stages share `max_steps` in proportion to their epochs."""
        whole = self.epochs[stage] * steps_an_epoch
        if self.max_steps is None:
            return whole
        return min(whole, math.ceil(self.max_steps * self.epochs[stage] / sum(self.epochs.values())))
