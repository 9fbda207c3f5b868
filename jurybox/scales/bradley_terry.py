"""A Bradley-Terry fit of single votes. A weak prior keeps items that never win or never lose finite."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit

from jurybox.scales.votes import Votes

PRIOR_PRECISION = 1 / 4**2  # Strengths are log-odds, so this leaves room for odds of thousands to one.
MOST_ITEMS_WITH_ERRORS = 3000  # In one component, since errors take a square matrix.


def bradley_terry(votes: Votes, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Strengths in log-odds, and their standard errors about their component's mean. A tie is half a win."""
    count, cast = len(votes.items), ~np.isnan(votes.share_of_a)
    pairs, pair = np.unique(votes.a[cast] * count + votes.b[cast], return_inverse=True)
    games, wins = np.bincount(pair), np.bincount(pair, votes.share_of_a[cast])
    ends = np.stack(np.divmod(pairs, count), 1).ravel()
    gaps = sparse.csr_array(
        (np.tile([1.0, -1.0], len(pairs)), ends, np.arange(0, len(ends) + 1, 2)), (len(pairs), count)
    )

    def loss(strengths: np.ndarray) -> float:
        gap = gaps @ strengths
        return games @ np.logaddexp(0, gap) - wins @ gap + PRIOR_PRECISION * strengths @ strengths / 2

    strengths = np.zeros(count)
    for _ in range(100):  # Newton's method; it takes about eight steps.
        chance = expit(gaps @ strengths)
        slope = gaps.T @ (games * chance - wins) + PRIOR_PRECISION * strengths
        curvature = gaps.T @ (gaps * (games * chance * (1 - chance))[:, None])
        curvature = (curvature + PRIOR_PRECISION * sparse.eye_array(count)).tocsr()
        step, _ = cg(curvature, slope, rtol=1e-8, M=sparse.diags_array(1 / curvature.diagonal()))
        before = loss(strengths)
        while loss(strengths - step) > before + 1e-12 * abs(before):
            step /= 2
        strengths -= step
        if np.abs(step).max() < 1e-7:
            break
    return strengths, _standard_errors(curvature, components)


def _standard_errors(curvature: sparse.csr_array, components: np.ndarray) -> np.ndarray:
    errors = np.full(len(components), np.nan)
    order = np.argsort(components, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(components[order])) + 1):
        if 1 < len(members) <= MOST_ITEMS_WITH_ERRORS:
            variances = np.linalg.inv(curvature[members][:, members].toarray()).diagonal()
            # Votes say nothing about the mean, so its variance is the prior's and is taken out.
            errors[members] = np.sqrt(variances - 1 / (PRIOR_PRECISION * len(members)))
    return errors
