"""HANNA from a share of its cells, drawn at random or chosen as `fill` does, with its scores as replies."""

import numpy as np

from benchmarks.medoids import hanna
from jurybox.judging.board import NOT_SAMPLED
from jurybox.judging.verdicts import Verdict, Verdicts
from jurybox.spec import Fill
from jurybox.tensor.completion import complete, held_out_rmse
from jurybox.tensor.sampling import Sampler

SEEDS = range(5)


def guided(tensor: np.ndarray, seed: int, **limits: float) -> np.ndarray:
    scores, codes = np.unique(tensor.ravel(), return_inverse=True)
    distinct = [Verdict(NOT_SAMPLED), *(Verdict("ok", score) for score in scores)]
    rows, asked = np.arange(tensor.size).reshape(1, *tensor.shape), np.zeros(tensor.size, bool)
    sampler = Sampler(Fill(questions="-", answers="-", **limits), rows, ["all"], seed)
    while sampler.extend({"all": Verdicts((codes + 1) * asked, distinct)}):
        asked[sampler.sampled()["all"]] = True
    return asked.reshape(tensor.shape)


def report(label: str, masks: list[np.ndarray]) -> None:
    figures = []
    for known in masks:
        partial = np.where(known, tensor, np.nan)
        squares = (complete(partial).values - tensor) ** 2
        rest, whole = (squares[cells].mean() ** 0.5 for cells in (is_test & ~known, is_test))
        figures.append((known.mean(), rest, whole, held_out_rmse(partial, 0)))
    (share, rest, whole, stated), worst = np.mean(figures, 0), np.max(figures, 0)[1]
    print(f"{label}: {share:.0%} known; RMSE {rest:.3f} on the rest (at worst {worst:.3f}),", end=" ")
    print(f"{whole:.3f} on all cells; `medoids` would state {stated:.3f}", flush=True)


if __name__ == "__main__":
    tensor = hanna()
    # The model's and the sampler's settings were chosen on these cells, so they are left out of every error.
    draws = np.random.default_rng(100).random(tensor.shape)
    is_test = (draws < 0.2) | (draws >= 0.25)
    for share in (0.2, 0.1):
        report("random", [np.random.default_rng(seed).random(tensor.shape) < share for seed in SEEDS])
        report("guided", [guided(tensor, seed, share=share) for seed in SEEDS])
    report("until RMSE 0.58", [guided(tensor, seed, target_rmse=0.58) for seed in SEEDS])
