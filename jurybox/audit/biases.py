"""Each evaluator against the others on the same answers. Only known cells are used, never predictions."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jurybox.audit.estimates import EVERYONE, FEWEST_QUESTIONS, Claim, Estimate, mean_of, ratio
from jurybox.audit.views import View, known_mean
from jurybox.tensor.blocks import Blocks
from jurybox.tensor.tbm import fit_tbm

BIASES = (
    "leniency",
    "spread",
    "self-preference",
    "affinity",
    "length",
    "shared length",
    "length over people",
)
_MEMBERS_NAMED = 4


def leniency_and_spread(view: View) -> Iterator[Claim]:
    effects = _against_others(view.values)[0]
    centres = known_mean(view.values - effects, (0, 1, 2)) + effects
    for kind, cells in (("leniency", view.values), ("spread", np.abs(view.values - centres))):
        effects, gaps = _against_others(cells)
        estimates = [mean_of(gaps[..., e])._replace(value=effect) for e, effect in enumerate(effects)]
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
        gaps = _against_others(view.values, trusted=~is_own)[1]
        for a, e in zip(*np.nonzero(is_own), strict=True):
            estimate = mean_of(gaps[:, a, e]).minus(mean_of(gaps[:, ~is_own[:, e], e]))
            yield Claim("self-preference", view.evaluators[e], estimate, view.answerers[a])


def affinity(view: View, counts: Sequence[int], seed: int) -> Iterator[Claim]:
    """Clusters fit their own data, so they are found on half of the questions and tested on the rest."""
    counts = [min(max(count, 2), size) for count, size in zip(counts, view.values.shape[1:], strict=True)]
    if min(counts) < 2 or len(view.questions) < 2 * FEWEST_QUESTIONS:
        return
    finding, testing = np.array_split(np.random.default_rng(seed).permutation(len(view.questions)), 2)
    means = known_mean(view.values[finding], 0)
    if np.isnan(means).all():
        return
    blocks = Blocks(means, np.nan_to_num(means, nan=float(np.nanmean(means))))
    answerers, evaluators = fit_tbm(blocks, counts, seed, starts=3).labels
    gaps, shrink = _against_others(view.values[testing])[1], 1 - 1 / len(view.evaluators)
    for h in range(counts[1]):
        sides = gaps[..., evaluators == h], gaps[..., evaluators != h]
        for g in range(counts[0]):
            theirs, others = (
                mean_of(side[:, answerers == g]).minus(mean_of(side[:, answerers != g])) for side in sides
            )
            names = _named(view.evaluators, evaluators == h), _named(view.answerers, answerers == g)
            yield Claim("affinity", names[0], theirs.minus(others).times(shrink), names[1])


def length_bias(view: View, lengths: np.ndarray, human: np.ndarray | None) -> Iterator[Claim]:
    """Slopes on the doubling of an answer's length [question, answerer], between answers to one question."""
    doublings = np.log2(lengths)
    effects, gaps = _against_others(view.values)
    slopes = (_slope(doublings, gaps[..., e]) for e in range(len(effects)))
    own = [slope._replace(value=slope.value * (1 - 1 / len(effects))) for slope in slopes]
    yield from _from_typical("length", view.evaluators, own)
    panel = known_mean(view.values - effects, 2)
    # Among one answerer's answers, or a good answerer who writes much would pass for a bias.
    yield Claim(
        "shared length",
        EVERYONE,
        _slope(doublings - known_mean(doublings, 0), panel - known_mean(panel, 0)),
    )
    if human is not None:
        yield Claim("length over people", EVERYONE, _slope(doublings, panel - human))


def _slope(x: np.ndarray, y: np.ndarray) -> Estimate:
    x = np.where(np.isnan(y), np.nan, x)
    x = (x - known_mean(x, 1)[:, None]).round(9)
    return ratio(np.nansum(x * y, 1), np.nansum(x * x, 1))


def _against_others(values: np.ndarray, trusted: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each evaluator's offset, and each cell's gap from the other evaluators' mean once offsets are gone."""
    counted = ~np.isnan(values) & trusted
    known, cells = counted.reshape(-1, values.shape[2]).astype(float), np.where(counted, values, 0)
    shares = known / known.sum(1, keepdims=True).clip(1)
    # The least-squares offsets beside one effect for each answer, whichever cells are known.
    flat = cells.reshape(known.shape)
    effects = np.linalg.lstsq(
        np.diag(known.sum(0)) - shares.T @ known, flat.sum(0) - shares.T @ flat.sum(1), 1e-9
    )[0]
    cells -= effects * counted
    others = counted.sum(2, keepdims=True) - counted
    consensus = (cells.sum(2, keepdims=True) - cells) / np.where(others, others, np.nan)
    return effects, values - effects - consensus


def _from_typical(kind: str, names: Sequence[str], estimates: Sequence[Estimate]) -> Iterator[Claim]:
    """Against the median evaluator, so that one biased judge does not make the rest look biased too."""
    values = [estimate.value for estimate in estimates if estimate.questions]
    for name, estimate in zip(names, estimates, strict=True):
        if len(values) > 1:
            typical = float(np.median(values)) if len(values) > 2 else sum(values) - estimate.value
            yield Claim(kind, name, estimate._replace(value=estimate.value - typical))


def _named(names: Sequence[str], members: np.ndarray) -> str:
    own = [names[place] for place in np.flatnonzero(members).tolist()]
    more = len(own) - _MEMBERS_NAMED
    return ", ".join(own[:_MEMBERS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
