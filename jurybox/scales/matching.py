"""Choosing one round's pairs, their sides and their judges."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy.special import expit

from jurybox.scales.bradley_terry import BradleyTerry
from jurybox.scales.calls import Calls, Field

_KEPT = 0.5  # Of the neighbours found in one pass.
_JITTER = 1.0  # In standard errors.
_SECOND_ORDER = 0.2  # What a judge's vote on a pair is worth, once it has seen the other order.
_FRUITLESS_PASSES = 24
_BRIDGE = 4


class Matcher:
    def __init__(
        self,
        field: Field,
        earlier: Calls,
        shares: np.ndarray,
        orders: np.ndarray,
        random: np.random.Generator,
        number: int,
    ) -> None:
        self._field, self._shares, self._orders = field, shares, orders
        self._random, self._number, self._count = random, number, len(field.looks)
        self._axes = [axis for axis in field.axes if np.bincount(axis).max() > 1]
        self._asked = np.empty(0, np.int64)  # Sorted keys of all calls, this round's too.
        self._firsts = np.zeros(self._count)  # How much more often each object was shown first than second.
        self._note(earlier)

    def opening(self, is_new: np.ndarray) -> Calls:
        """A path through each pool's new objects that ends at an old one, so that all are connected."""
        paths = [np.empty((0, 2), int)]
        for axis in self._axes:
            order = np.lexsort((self._random.random(self._count), ~is_new, axis))
            pairs = self._comparable(axis, np.stack([order[:-1], order[1:]], 1))
            pairs = pairs[is_new[pairs[:, 0]]]
            is_turned = self._random.random(axis.max() + 1)[axis[pairs[:, :1]]] < 0.5
            pairs = np.where(is_turned, pairs[:, ::-1], pairs)
            # The first axis goes pool by pool, so that a budget which ends within it leaves whole pools.
            paths.append(self._random.permutation(pairs) if len(paths) > 1 else pairs)
        pairs = np.concatenate(paths)
        turns = (self._random.permutation(len(pairs)) + 0.5) / max(len(pairs), 1)
        return Calls.of(pairs, np.searchsorted(self._shares.cumsum(), turns), self._number)

    def informative(
        self, models: Sequence[BradleyTerry], is_open: np.ndarray, hope: np.ndarray, size: int
    ) -> Calls:
        """Up to `size` calls with an open object each. `hope` is the chance that an object gets a verdict.

        Each pass pairs neighbours in rating within every pool, and keeps the pairs that would tell most.
        """
        ratings = np.array([model.ratings for model in models])
        variances = np.array([model.rough_variances for model in models])
        components, chosen, fruitless = models[0].components, [], 0
        for turn in count():
            if size <= 0 or fruitless == _FRUITLESS_PASSES:
                break
            leading = (turn + self._number) % len(models)
            # Where neighbours have had every judge, farther objects are tried.
            jitter = _JITTER * 1.5**fruitless * np.sqrt(variances[leading])
            pairs = self._candidates(ratings[leading] + jitter * self._random.normal(size=self._count))
            pairs = pairs[is_open[pairs].any(1) & hope[pairs].all(1)]
            calls, worth = self._with_judges(pairs)
            doubts = variances[:, calls.a] + variances[:, calls.b]
            chances = expit((ratings[:, calls.a] - ratings[:, calls.b]) / np.sqrt(1 + np.pi / 8 * doubts))
            information = chances * (1 - chances)
            gains = np.log1p(information * doubts).sum(0) * worth * hope[calls.a] * hope[calls.b]
            gains *= np.where(components[calls.a] != components[calls.b], _BRIDGE, 1)
            wanted = min(size, max(int(_KEPT * len(pairs) / len(self._axes)), 1))
            best = np.argsort(-gains.astype(np.float32), kind="stable")[:wanted]
            best = best[gains[best] > 0]
            fruitless = fruitless + 1 if len(best) < wanted / 2 else max(fruitless - 1, 0)
            chosen.append(calls.take(best))
            self._note(chosen[-1])
            size -= len(best)
            for own, told in zip(variances, information[:, best], strict=True):
                own /= 1 + own * np.bincount(np.r_[calls.a[best], calls.b[best]], np.tile(told, 2), len(own))
        return Calls.none().joined(*chosen)

    def _candidates(self, places: np.ndarray) -> np.ndarray:
        """Neighbours in `places`, each object at most once on each axis."""
        by_place, pairs = np.argsort(places), []
        for axis in self._axes:
            order = by_place[np.argsort(axis[by_place], kind="stable")]
            sizes = np.bincount(axis)
            shifts = np.cumsum(sizes) - sizes + self._random.integers(2, size=len(sizes)) * (sizes > 2)
            seats = np.flatnonzero((np.arange(self._count - 1) - shifts[axis[order[:-1]]]) % 2 == 0)
            pairs.append(self._comparable(axis, np.stack([order[seats], order[seats + 1]], 1)))
        return np.concatenate(pairs)

    def _comparable(self, axis: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        pools, looks = axis[pairs], self._field.looks[pairs]
        return pairs[(pools[:, 0] == pools[:, 1]) & (looks[:, 0] != looks[:, 1])]

    def _with_judges(self, pairs: np.ndarray) -> tuple[Calls, np.ndarray]:
        """Calls that were not made before, and their worth beside a first call on a pair."""
        leads = self._firsts[pairs] + self._random.random(pairs.shape) / 2
        pairs = np.where(leads[:, :1] > leads[:, 1:], pairs[:, ::-1], pairs)
        judges = self._random.choice(len(self._shares), len(pairs), p=self._shares)
        starts = self._keys(pairs[:, 0], pairs[:, 1], 0) // 2 * 2
        bounds = np.searchsorted(self._asked, [starts, starts + 2 * len(self._shares)])
        again, worth = np.flatnonzero(bounds[1] > bounds[0]), np.ones(len(pairs))
        if len(again):
            keys = self._keys(pairs[again, :1], pairs[again, 1:], np.arange(len(self._shares)))
            as_shown, swapped = self._was_asked(keys), self._was_asked(keys ^ 1)
            seen = as_shown.astype(int) + swapped
            left = self._shares * np.where(seen == 0, 1, _SECOND_ORDER) * (seen < self._orders)
            judges[again] = np.argmax(left / self._random.exponential(size=left.shape), 1)
            worth[again] = left.max(1) / self._shares.max() / np.sqrt(1 + seen.sum(1))
            turned = again[as_shown[np.arange(len(again)), judges[again]]]
            pairs[turned] = pairs[turned, ::-1]
        return Calls.of(pairs, judges, self._number), worth

    def _was_asked(self, keys: np.ndarray) -> np.ndarray:
        return self._asked[np.searchsorted(self._asked, keys).clip(max=len(self._asked) - 1)] == keys

    def _keys(self, a: np.ndarray, b: np.ndarray, judge: np.ndarray | int) -> np.ndarray:
        pair = np.minimum(a, b).astype(np.int64) * self._count + np.maximum(a, b)
        return (pair * len(self._shares) + judge) * 2 + (a > b)

    def _note(self, calls: Calls) -> None:
        keys = np.sort(self._keys(calls.a, calls.b, calls.judge))
        self._asked = np.insert(self._asked, np.searchsorted(self._asked, keys), keys)
        self._firsts += np.bincount(calls.a, minlength=self._count) - np.bincount(
            calls.b, minlength=self._count
        )
