"""Training one criterion's adapter: digit SFT, then BPO with a fresh adapter on top of it.

Every step follows from the seed and the saved state alone, so a stopped run ends as it would have.
"""

import math
import time
from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch

from jurybox.agreement import pairwise_agreement
from jurybox.errors import InputError, suggest
from jurybox.scorer.adapters import Adapters
from jurybox.scorer.backbone import load_prompter, load_weights
from jurybox.scorer.batches import epochs_of
from jurybox.scorer.course import Course
from jurybox.scorer.examples import Lesson
from jurybox.scorer.learner import Learner, components_of
from jurybox.scorer.readout import expected_digit
from jurybox.scorer.state import Checkpoint, State
from jurybox.scorer.team import Team


class Step(NamedTuple):
    criterion: str
    stage: str
    step: int
    steps: int
    loss: float
    validation_accuracy: float | None  # Of the best checkpoint so far.
    examples_a_second: float


class Trainer:
    def __init__(
        self, course: Course, lesson: Lesson, on_step: Callable[[Step], None] = lambda _: None
    ) -> None:
        self._course, self._lesson, self._recipe, self._on_step = course, lesson, course.recipe, on_step
        self._team, self._place = Team(course.group_workers), course.state_of(lesson)
        self._state, self._saved_at = State.read(self._place), time.monotonic()

    def run(self) -> None:
        """Leaves the finished state at its place."""
        course, state, recipe = self._course, self._state, self._recipe
        if state.calibration_digits is not None:
            return
        model = load_weights(recipe.backbone, course.revision, course.layout, recipe.bf16)
        prompter = load_prompter(recipe.backbone, course.layout)
        learner = Learner(model, prompter, self._lesson, recipe, self._team, course.recompute)
        adapters = Adapters(model, recipe.lora_rank, recipe.lora_layers, recipe.lora_modules)
        for kind in set(recipe.lora_modules) - set(adapters.kinds):
            raise InputError(
                f"train.lora_modules: the backbone has no {kind!r}. {suggest(kind, adapters.kinds)}"
            )
        for stage in recipe.stages():
            torch.manual_seed(2 * recipe.seed + (stage == "bpo"))  # Also gives every worker the same adapter.
            trained = adapters.add(stage)
            if stage not in state.chosen:
                state.chosen[stage] = self._train_stage(stage, learner, adapters, trained)
                state.step, state.weights, state.optimizer, state.best = 0, {}, {}, None
                self._save()
            adapters.restore(state.chosen[stage]["weights"])
        state.calibration_digits = expected_digit(learner.held_out_logits(self._lesson.calibration)).tolist()
        self._save()

    def _train_stage(
        self, stage: str, learner: Learner, adapters: Adapters, trained: list[torch.Tensor]
    ) -> Checkpoint:
        state, recipe = self._state, self._recipe
        groups_an_epoch = len(next(epochs_of(self._lesson, recipe, stage)))
        steps = recipe.steps(stage, groups_an_epoch)
        # After each epoch, and at least twice.
        between_checks = min(math.ceil(groups_an_epoch / recipe.groups_a_step), math.ceil(steps / 2))
        optimizer = torch.optim.AdamW(trained, recipe.learning_rate, weight_decay=0, fused=True)
        if state.step:
            adapters.restore(state.weights)
            optimizer.load_state_dict(state.optimizer)
        groups = islice(
            chain.from_iterable(epochs_of(self._lesson, recipe, stage)),
            state.step * recipe.groups_a_step,
            None,
        )
        warm_up = math.ceil(steps / 10)
        for step in range(state.step + 1, steps + 1):
            start, own = time.monotonic(), list(islice(groups, recipe.groups_a_step))
            share = min(step / warm_up, (steps - step + 1) / (steps - warm_up + 1))
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * share
            learner.shortened = 0
            figures = [learner.add_gradients(stage, step, own), learner.shortened]
            self._team.sum_gradients(trained)
            if not torch.nn.utils.clip_grad_norm_(trained, 1.0).isfinite():
                raise InputError(f"Training diverged at {stage} step {step}. Lower train.learning_rate.")
            optimizer.step()
            optimizer.zero_grad()
            loss, shortened = self._team.sum(torch.tensor(figures, device=learner.model.device)).tolist()
            state.step, state.shortened = step, state.shortened + round(shortened)
            state.examples += sum(len(hand) for group in own for hand in group)
            state.seconds += time.monotonic() - start
            if step % between_checks == 0 or step == steps:
                latest = self._validate(stage, steps, learner, adapters)
                state.best = max(state.best or latest, latest, key=_merit)
            if self._team.rank == 0 and time.monotonic() - self._saved_at >= self._course.save_seconds:
                state.weights, state.optimizer = adapters.snapshot(), optimizer.state_dict()
                self._save()
            accuracy = state.best["figures"]["validation_accuracy"] if state.best else None
            speed = state.examples / state.seconds
            self._on_step(Step(self._lesson.criterion, stage, step, steps, loss, accuracy, speed))
        assert state.best
        return state.best

    def _validate(self, stage: str, steps: int, learner: Learner, adapters: Adapters) -> Checkpoint:
        examples = self._lesson.validation
        logits = learner.held_out_logits(examples)
        targets = np.array([example.target for example in examples])
        digits = expected_digit(logits).cpu().numpy()
        figures = {
            "steps": steps,
            "chosen_step": self._state.step,
            "validation_accuracy": pairwise_agreement(digits, targets, components_of(examples)),
            "validation_loss": learner.loss(stage, logits, examples).item(),
        }
        return {"figures": figures, "weights": adapters.snapshot()}

    def _save(self) -> None:
        if self._team.rank == 0:
            self._state.write(self._place)
            self._saved_at = time.monotonic()


def _merit(checkpoint: Checkpoint) -> tuple[float, float, int]:
    """The paper's order: validation pairwise accuracy, then loss, then the earliest step."""
    figures = checkpoint["figures"]
    return figures["validation_accuracy"] or 0, -figures["validation_loss"], -figures["chosen_step"]
