"""Training one criterion's adapter: digit SFT, a merge, then BPO with a fresh adapter."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import distributed

from jurybox.agreement import pairwise_agreement
from jurybox.errors import InputError
from jurybox.language.chat import Chat
from jurybox.language.loading import context_length, load_model, load_tokenizer
from jurybox.language.prefix import next_token_logits, read_prefix
from jurybox.scorer import adapters
from jurybox.scorer.batches import Batch, by_person, epoch_batches
from jurybox.scorer.calibration import Calibration
from jurybox.scorer.examples import Example, Lesson
from jurybox.scorer.layout import Layout
from jurybox.scorer.prompt import Prompter
from jurybox.scorer.readout import bpo_loss, expected_digit, sft_loss
from jurybox.scorer.recipe import Recipe
from jurybox.scorer.saved import LEARNT_PAIRS, pair_hashes


class Step(NamedTuple):
    criterion: str
    stage: str
    step: int
    steps: int
    loss: float
    validation_accuracy: float | None  # Of the best checkpoint so far.


@dataclass(frozen=True)
class Checkpoint:
    step: int
    accuracy: float | None
    loss: float
    digits: np.ndarray
    weights: adapters.Weights

    def merit(self) -> tuple[float, float, int]:
        """The paper's order: validation pairwise accuracy, then loss, then the earliest step."""
        return self.accuracy or 0, -self.loss, -self.step


class Trainer:
    """Runs alone, or as one of the workers of an initialised `torch.distributed` group."""

    def __init__(
        self, lesson: Lesson, layout: Layout, recipe: Recipe, on_step: Callable[[Step], None]
    ) -> None:
        self.lesson, self.recipe, self.on_step = lesson, recipe, on_step
        self.model = load_model(recipe.backbone)
        self.prompter = Prompter(Chat(load_tokenizer(recipe.backbone)), layout, context_length(self.model))
        self.case_tokens = dict(zip(lesson.texts, self.prompter.cases([*lesson.texts.values()]), strict=True))
        together = distributed.is_initialized()
        self.rank, self.workers = (
            (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
        )

    def run(self, adapter_folder: Path) -> dict[str, Any]:
        """Train every stage; the first worker saves the adapter. Returns what the model keeps about it."""
        torch.manual_seed(self.recipe.seed)  # Also gives every worker the same initial adapter.
        chosen, stages = [], {}
        for stage in (stage for stage, epochs in self.recipe.epochs.items() if epochs):
            adapted = adapters.attach(self.model, self.recipe.lora_rank)
            best, steps = self._train_stage(stage, adapted)
            self.model = adapters.merge(adapted, best.weights)
            chosen.append(best.weights)
            stages[stage] = {
                "steps": steps,
                "chosen_step": best.step,
                "validation_accuracy": best.accuracy,
                "validation_loss": best.loss,
            }
        if self.rank == 0:
            adapters.save_stacked(chosen, self.recipe.backbone, adapter_folder)
            learnt = (
                (e.person, self.lesson.texts[e.case]) for e in self.lesson.training + self.lesson.validation
            )
            np.save(adapter_folder / LEARNT_PAIRS, pair_hashes(learnt))
        ratings = np.array(self.lesson.validation_ratings)
        rated = ~np.isnan(ratings)
        calibration = Calibration.fit(best.digits[rated], ratings[rated], self.prompter.layout.range)
        return {
            "training_examples": len(self.lesson.training),
            "validation_examples": len(self.lesson.validation),
            "stages": stages,
            "calibration": vars(calibration),
        }

    def logits(self, batch: Batch) -> torch.Tensor:
        """Digit logits in batch order. No history shows a case that the batch scores."""
        scored = {self.lesson.texts[example.case] for own in batch for example in own}
        logits = []
        for own in batch:
            tokens = self.prompter.person(self.lesson.criterion, self.lesson.people[own[0].person], scored)
            cases = [self.case_tokens[example.case] for example in own]
            logits.append(
                next_token_logits(self.model, read_prefix(self.model, tokens), cases, self.prompter.digits)
            )
        return torch.cat(logits)

    def _train_stage(self, stage: str, adapted: Any) -> tuple[Checkpoint, int]:
        epoch_steps = math.ceil(len(self._epoch(stage, 0)) / self.workers)
        steps = self.recipe.steps(stage, epoch_steps)
        trained = [parameter for parameter in adapted.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, self.recipe.learning_rate, weight_decay=0, fused=True)
        warm_up = math.ceil(steps / 10)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda done: min((done + 1) / warm_up, (steps - done) / (steps - warm_up + 1))
        )
        best: Checkpoint | None = None
        for step, batch in enumerate(islice(self._own_batches(stage), steps), 1):
            loss = self._loss(stage, self.logits(batch), [example for own in batch for example in own])
            loss.backward()
            self._average_gradients(trained)
            if not torch.nn.utils.clip_grad_norm_(trained, 1.0).isfinite():
                raise InputError(f"Training diverged at {stage} step {step}. Lower train.learning_rate.")
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if step % epoch_steps == 0 or step == steps:
                latest = self._validate(stage, step, adapted)
                best = max(best or latest, latest, key=Checkpoint.merit)
            self.on_step(
                Step(self.lesson.criterion, stage, step, steps, loss.item(), best.accuracy if best else None)
            )
        assert best
        return best, steps

    def _epoch(self, stage: str, number: int) -> list[Batch]:
        random = np.random.default_rng([self.recipe.seed, stage == "bpo", number])
        return epoch_batches(
            self.lesson.training, self.recipe.people_per_batch, self.recipe.cases_per_batch, random
        )

    def _own_batches(self, stage: str) -> Iterator[Batch]:
        for number in count():
            batches = self._epoch(stage, number)
            # The epoch wraps around so that every worker takes the same number of steps.
            length = math.ceil(len(batches) / self.workers) * self.workers
            yield from islice(cycle(batches), self.rank, length, self.workers)

    def _loss(self, stage: str, logits: torch.Tensor, examples: list[Example]) -> torch.Tensor:
        targets = torch.tensor([example.target for example in examples]).to(logits)
        if stage == "sft":
            return sft_loss(logits, targets)
        components = torch.from_numpy(_components(examples)).to(logits.device)
        return bpo_loss(
            expected_digit(logits), targets, components, self.recipe.temperature, self.recipe.regulariser
        )

    def _average_gradients(self, parameters: list[torch.Tensor]) -> None:
        # Not DistributedDataParallel, which expects one forward pass for each backward pass.
        if self.workers > 1:
            gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
            total = torch.cat([gradient.flatten() for gradient in gradients])
            distributed.all_reduce(total)
            for gradient, part in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient) / self.workers)

    @torch.no_grad()
    def _validate(self, stage: str, step: int, adapted: Any) -> Checkpoint:
        examples = self.lesson.validation
        logits = torch.zeros(len(examples), len(self.prompter.digits), device=self.model.device)
        start = 0
        for turn, own in enumerate(by_person(examples)):
            if turn % self.workers == self.rank:
                logits[start : start + len(own)] = self.logits([own])
            start += len(own)
        if self.workers > 1:
            distributed.all_reduce(logits)
        digits = expected_digit(logits).cpu().numpy()
        targets = np.array([example.target for example in examples])
        accuracy = pairwise_agreement(digits, targets, _components(examples))
        loss = self._loss(stage, logits, examples).item()
        return Checkpoint(step, accuracy, loss, digits, adapters.snapshot(adapted))


def _components(examples: list[Example]) -> np.ndarray:
    return np.unique([example.component for example in examples], return_inverse=True)[1]
