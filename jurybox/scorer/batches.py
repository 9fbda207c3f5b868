"""Batches of a few people by a few cases, so that both axes are compared and prefixes are shared."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from jurybox.scorer.examples import Example

Batch = list[list[Example]]  # One list for each person.


def by_person(examples: Sequence[Example]) -> Batch:
    lists = defaultdict(list)
    for example in examples:
        lists[example.person].append(example)
    return list(lists.values())


def epoch_batches(
    examples: Sequence[Example], people: int, cases: int, random: np.random.Generator
) -> list[Batch]:
    """Every example once. A batch's people meet their cases in one order, so they mostly share them."""
    everyone = by_person(examples)
    everyone = [everyone[i] for i in random.permutation(len(everyone))]
    batches = []
    for start in range(0, len(everyone), people):
        group = everyone[start : start + people]
        turn: dict[tuple[str, ...], float] = defaultdict(random.random)
        hands = []
        for own in group:
            own = sorted(own, key=lambda e: (turn[e.component,], turn[e.component, e.case]))
            # Scored cases leave the history, so at least two hands keep some of it to show.
            size = math.ceil(len(own) / max(math.ceil(len(own) / cases), 2 if len(own) > 3 else 1))
            hands.append([own[first : first + size] for first in range(0, len(own), size)])
        batches += [list(filter(None, deal)) for deal in zip_longest(*hands)]
    return [batches[i] for i in random.permutation(len(batches))]
