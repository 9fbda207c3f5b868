"""Each evaluator against the others on the same answers. Only known cells are used, never predictions."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jurybox.audit.estimates import FEWEST_QUESTIONS, Claim, Estimate, mean_of, slope
from jurybox.audit.views import View, known_mean, some_of
from jurybox.tensor.blocks import Blocks
from jurybox.tensor.tbm import fit_tbm

BIASES = ("leniency", "spread", "self-preference", "affinity", "length")
_MEMBERS_NAMED = 4


def leniency_and_spread(view: View) -> Iterator[Claim]:
    offsets = against_others(view.values)[0]
    deviations = view.values - known_mean(view.values - offsets, (0, 1, 2)) - offsets
    # The second term has mean 0. It carries the error of the centre, which matters on skewed scores.
    distances = np.abs(deviations) - known_mean(np.sign(deviations), (0, 1)) * deviations
    for kind, cells in (("leniency", view.values), ("spread", distances)):
        offsets, gaps = against_others(cells)
        estimates = [mean_of(gaps[..., e])._replace(value=offset) for e, offset in enumerate(offsets)]
        yield from _from_typical(kind, view.evaluators, estimates)


def self_preference(view: View, judges: Mapping[str, str]) -> Iterator[Claim]:
    """An evaluator answers too if an answerer has its name, its judge's or its persona's."""
    answerers = {name.casefold(): place for place, name in enumerate(view.answerers)}
    is_own = np.zeros(view.values.shape[1:], bool)
    for e, name in enumerate(view.evaluators):
        judge = judges.get(name, name)
        for alias in {name, judge, name.removeprefix(f"{judge}/")}:
            if alias.casefold() in answerers:
                is_own[answerers[alias.casefold()], e] = True
    if is_own.any():
        favour = _Favour(view.values, trusted=~is_own)
        for a, e in np.argwhere(is_own).tolist():
            estimate = favour.of([e], np.arange(len(is_own)) == a, ~is_own[:, e])
            yield Claim("self-preference", view.evaluators[e], estimate, view.answerers[a])


def affinity(view: View, counts: Sequence[int], seed: int) -> Iterator[Claim]:
    """Clusters fit their own data, so they are found on half of the questions and tested on the rest."""
    counts = [min(max(count, 2), size) for count, size in zip(counts, view.values.shape[1:], strict=True)]
    if min(counts) < 2 or len(view.questions) < 2 * FEWEST_QUESTIONS:
        return
    finding, testing = np.array_split(np.random.default_rng(seed).permutation(len(view.questions)), 2)
    means = known_mean(view.values[finding], 0)
    blocks = Blocks(means, np.nan_to_num(means, nan=float(np.nanmean(means))))
    answerers, evaluators = map(_groups, fit_tbm(blocks, counts, seed, starts=3).labels)
    favour, shrink = _Favour(view.values[testing]), 1 - 1 / len(view.evaluators)
    for judging in evaluators:
        for judged in answerers:
            theirs, others = (favour.of(side, judged, ~judged) for side in (judging, ~judging))
            names = _named(view.evaluators, judging), _named(view.answerers, judged)
            yield Claim("affinity", names[0], theirs.minus(others).times(shrink), names[1])


def length_bias(view: View, doublings: np.ndarray) -> Iterator[Claim]:
    """Slopes on the doubling of an answer's length [question, answerer], between answers to one question."""
    gaps = against_others(view.values)[1]
    # A gap from the others' mean is wider than one from everyone's, the more so the fewer they are.
    shrinks = 1 - known_mean(
        np.where(np.isnan(gaps), np.nan, 1 / (~np.isnan(gaps)).sum(2, keepdims=True).clip(1)), (0, 1)
    )
    slopes = [slope(doublings, gaps[..., e], within=1) for e in range(len(view.evaluators))]
    shrunk = [own._replace(value=own.value * shrink) for own, shrink in zip(slopes, shrinks, strict=True)]
    yield from _from_typical("length", view.evaluators, shrunk)


def against_others(values: np.ndarray, trusted: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each evaluator's offset, and each cell's gap from the other evaluators' mean once offsets are gone."""
    counted = ~np.isnan(values) & trusted
    known, cells = counted.reshape(-1, values.shape[2]).astype(float), np.where(counted, values, 0)
    shares = known / known.sum(1, keepdims=True).clip(1)
    # The least-squares offsets beside one effect for each answer, whichever cells are known.
    flat = cells.reshape(known.shape)
    system = np.diag(known.sum(0)) - shares.T @ known
    offsets = np.linalg.lstsq(system, flat.sum(0) - shares.T @ flat.sum(1), 1e-9)[0]
    cells -= offsets * counted
    others = counted.sum(2, keepdims=True) - counted
    consensus = (cells.sum(2, keepdims=True) - cells) / np.where(others, others, np.nan)
    return offsets, values - offsets - consensus


class _Favour:
    """What evaluators add to some answerers, beyond what a wider scale would add to the better ones."""

    def __init__(self, values: np.ndarray, trusted: np.ndarray | bool = True) -> None:
        offsets, self._gaps = against_others(values, trusted)
        self._means = known_mean(values - offsets, 2)
        self._quality = known_mean(np.where(trusted, values - offsets, np.nan), (0, 2))

    def of(self, evaluators: np.ndarray | list[int], answerers: np.ndarray, rest: np.ndarray) -> Estimate:
        gaps = self._gaps[..., evaluators]
        favour = mean_of(gaps[:, answerers]).minus(mean_of(gaps[:, rest]))
        # Among each answerer's own answers, where no favour can show.
        stretch = slope(self._means, known_mean(gaps, 2), within=0)
        better_by = float(known_mean(self._quality[answerers], 0) - known_mean(self._quality[rest], 0))
        is_known = stretch.questions >= FEWEST_QUESTIONS and np.isfinite(better_by)
        return favour.minus(stretch.times(better_by)) if is_known else favour


def _from_typical(kind: str, names: Sequence[str], estimates: Sequence[Estimate]) -> Iterator[Claim]:
    """Against the median evaluator, so that one biased judge does not make the rest look biased too."""
    usable = {name: own for name, own in zip(names, estimates, strict=True) if own.is_usable()}
    values, errors = [own.value for own in usable.values()], [own.error() for own in usable.values()]
    for name, own in usable.items() if len(usable) > 1 else ():
        typical = float(np.median(values)) if len(values) > 2 else sum(values) - own.value
        # The median is no surer than the typical evaluator, and a small error may be luck.
        yield Claim(kind, name, own._replace(value=own.value - typical, least_error=float(np.median(errors))))


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    """Of two clusters only the smaller, as each is the other's contrast."""
    groups = [labels == cluster for cluster in range(labels.max() + 1)]
    return groups if len(groups) > 2 else [min(groups, key=lambda group: (group.sum(), group.argmax()))]


def _named(names: Sequence[str], members: np.ndarray) -> str:
    return some_of([names[place] for place in np.flatnonzero(members).tolist()], _MEMBERS_NAMED)
