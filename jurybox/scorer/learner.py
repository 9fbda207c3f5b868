"""A model at work on one lesson: the gradients of comparison groups, and digits of held-out examples."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from random import Random
from typing import Any

import numpy as np
import torch

from jurybox.language.prefix import shares_prefixes
from jurybox.language.recomputing import recomputing
from jurybox.scorer.backbone import Reader
from jurybox.scorer.batches import Group, Hand, by_person
from jurybox.scorer.examples import Example, Lesson
from jurybox.scorer.prompt import Prompter
from jurybox.scorer.readout import bpo_loss, expected_digit, sft_loss
from jurybox.scorer.recipe import Recipe
from jurybox.scorer.team import Team
from jurybox.study import Case

# Tokens x layers x width that a group may keep for its backward pass. Each takes up to 100 bytes.
_MOST_KEPT = 6e7


class Learner:
    def __init__(
        self,
        model: Any,
        prompter: Prompter,
        lesson: Lesson,
        recipe: Recipe,
        team: Team,
        recompute: bool | None,
    ) -> None:
        """`recompute` is whether activations are checkpointed; None leaves it to each group's size."""
        self.model, self._prompter, self._lesson = model, prompter, lesson
        self._recipe, self._team, self._recompute = recipe, team, recompute
        self._reader = Reader(model, prompter)
        self.shortened = 0  # Of this worker's inputs, until the trainer collects the count.

    def add_gradients(self, stage: str, step: int, groups: Sequence[Group]) -> float:
        """Of the mean loss of a step's groups, a whole group at a time. Returns this worker's part of it."""
        team, total = self._team, 0.0
        for group in groups[team.crew :: team.crews]:
            examples = [example for hand in group for example in hand]
            seats = torch.tensor([turn % team.group_workers for turn, hand in enumerate(group) for _ in hand])
            logits = torch.zeros(len(examples), len(self._prompter.digits), device=self.model.device)
            if hands := group[team.seat :: team.group_workers]:
                logits[seats == team.seat] = self.logits(hands, examples, f"{stage} {step}")
            most = self._recipe.group_people * self._recipe.group_cases * logits.shape[1]
            logits = team.whole_group(logits.flatten(), most).view_as(logits)
            loss = self.loss(stage, logits, examples) / len(groups)
            if hands:
                loss.backward()
            total += loss.item() / team.group_workers
        return total

    def logits(self, hands: Sequence[Hand], scored: Sequence[Example], draw: str = "") -> torch.Tensor:
        """Digit logits in the hands' order. No history shows a case of the examples `scored`.

        In training, `draw` decides which words the cases lose.
        """
        lesson, plans = self._lesson, []
        hidden = {lesson.cases[example.case].label() for example in scored}
        for hand in hands:
            cases = self._prompter.cases([self._thinned(example, draw) for example in hand])
            readings = self._prompter.readings(lesson.criterion, lesson.people[hand[0].person], cases, hidden)
            self.shortened += sum(len(own.rows) for own in readings if own.is_shortened)
            plans.append((readings, cases))
        is_shared = shares_prefixes(self._reader.model.config)
        tokens = sum(len(case) for _, cases in plans for case in cases)
        tokens += sum(
            len(r.tokens) * (1 if is_shared else len(r.rows)) for readings, _ in plans for r in readings
        )
        with ExitStack() as stack:
            if torch.is_grad_enabled() and self._recomputes(tokens):
                stack.enter_context(recomputing(self.model.get_decoder()))
            return self._reader.logits(plans)

    @torch.no_grad()
    def held_out_logits(self, examples: Sequence[Example]) -> torch.Tensor:
        """Of examples that come person by person. The workers share them."""
        logits, start = torch.zeros(len(examples), len(self._prompter.digits), device=self.model.device), 0
        for turn, hand in enumerate(by_person(examples)):
            if turn % self._team.size == self._team.rank:
                logits[start : start + len(hand)] = self.logits([hand], hand)
            start += len(hand)
        return self._team.sum(logits)

    def loss(self, stage: str, logits: torch.Tensor, examples: Sequence[Example]) -> torch.Tensor:
        targets = torch.tensor([example.target for example in examples]).to(logits)
        if stage == "sft":
            return sft_loss(logits, targets)
        components = torch.from_numpy(components_of(examples)).to(logits.device)
        return bpo_loss(
            expected_digit(logits), targets, components, self._recipe.temperature, self._recipe.regulariser
        )

    def _thinned(self, example: Example, draw: str) -> Case:
        """With few cases, a model else learns each one by a word or two."""
        case, share = self._lesson.cases[example.case], self._recipe.word_dropout
        if not (draw and share):
            return case
        random = Random(f"{self._recipe.seed} {draw} {example.person} {example.case}")
        kept = re.sub(r"\S+ ?", lambda word: word[0] * (random.random() >= share), case.text).strip()
        return case._replace(text=kept or case.text)

    def _recomputes(self, tokens: int) -> bool:
        config = self.model.config.get_text_config()
        is_large = tokens * config.num_hidden_layers * config.hidden_size > _MOST_KEPT
        return is_large if self._recompute is None else self._recompute


def components_of(examples: Sequence[Example]) -> np.ndarray:
    return np.unique([example.component for example in examples], return_inverse=True)[1]
