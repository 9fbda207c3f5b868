"""Comparison groups of a few people by a few cases: both axes are compared, and prefixes are shared."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, zip_longest

import numpy as np

from jurybox.scorer.examples import Example, Lesson
from jurybox.scorer.recipe import Recipe

Hand = list[Example]  # Some of one person's, which one worker scores behind one prefix.
Group = list[Hand]


def by_person(examples: Sequence[Example]) -> list[Hand]:
    lists = defaultdict(list)
    for example in examples:
        lists[example.person].append(example)
    return list(lists.values())


def epochs_of(lesson: Lesson, recipe: Recipe, stage: str) -> Iterator[list[Group]]:
    for number in count():
        random = np.random.default_rng([recipe.seed, stage == "bpo", number])
        yield epoch_groups(lesson.training, recipe.group_people, recipe.group_cases, random)


def epoch_groups(
    examples: Sequence[Example], people: int, cases: int, random: np.random.Generator
) -> list[Group]:
    """Every example once. A group's people meet their cases in one order, so they mostly share them."""
    everyone = by_person(examples)
    everyone = [everyone[i] for i in random.permutation(len(everyone))]
    groups = []
    for members in _parties(everyone, people * cases, cases):
        most = cases * max(people // len(members), 1)  # Where people are few, each gets more hands.
        turn: dict[tuple[str, ...], float] = defaultdict(random.random)
        shares = []
        for own in members:
            own = sorted(own, key=lambda e: (turn[e.component,], turn[e.component, e.case]))
            # Scored cases leave the history, so at least two groups keep some of it to show.
            shares.append(_split(own, max(math.ceil(len(own) / most), 2 if len(own) > 3 else 1)))
        for deal in zip_longest(*shares):
            groups.append([hand for own in deal if own for hand in _split(own, math.ceil(len(own) / cases))])
    return [groups[i] for i in random.permutation(len(groups))]


def _parties(everyone: Sequence[Hand], size: int, cases: int) -> Iterator[list[Hand]]:
    """As many people as fill a group: more than asked for, where each has few examples."""
    members: list[Hand] = []
    filled = 0
    for own in everyone:
        if filled + min(len(own), cases) > size:
            yield members
            members, filled = [], 0
        members.append(own)
        filled += min(len(own), cases)
    yield members


def _split(examples: Hand, parts: int) -> list[Hand]:
    size = math.ceil(len(examples) / parts)
    return [examples[first : first + size] for first in range(0, len(examples), size)]
