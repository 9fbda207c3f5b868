"""A million simulated votes, from a data frame of names to ratings, beside evalica and arena-rank.

arena-rank pins its own NumPy, so run this where it is installed: `pip install arena-rank evalica -e .`
"""

import resource
import time

import evalica
import numpy as np
import pandas as pd

from benchmarks.timing import best_time
from jurybox import fit_scale
from tests.simulated_tables import POINTS, contest, personal

VOTES = 1_000_000


def frame(items: int, **settings: int) -> pd.DataFrame:
    pairs = VOTES // settings.get("judges", 1)
    votes = pd.DataFrame(contest(np.random.default_rng(0), items, pairs, **settings)[0])
    return votes.assign(a="item " + votes.a.astype(str), b="item " + votes.b.astype(str))


def compare(peer: str, votes: pd.DataFrame, seconds: float, log_odds: pd.Series) -> None:
    own, scale = best_time(lambda: fit_scale(votes))
    ratings = scale.to_pandas().set_index("item").rating
    gaps = (ratings - 1500 - POINTS * (log_odds - log_odds.mean())).abs()
    print(
        f"{len(ratings):,} items: {own:.2f} s with intervals, {peer} {seconds:.2f} s ({seconds / own:.1f}x)"
    )
    print(f"  ratings differ by {gaps.median():.2f} points at the median, and {gaps.max():.1f} at most")


def beside_evalica() -> None:
    votes = frame(10_000)
    winners = votes.winner.map({"a": evalica.Winner.X, "b": evalica.Winner.Y}).tolist()
    seconds, result = best_time(lambda: evalica.bradley_terry(votes.a, votes.b, winners), 2)
    compare("evalica", votes, seconds, np.log(result.scores))


def beside_arena_rank() -> None:
    from arena_rank.models.bradley_terry import BradleyTerry
    from arena_rank.utils.data_utils import PairDataset

    votes = frame(100).rename(columns={"a": "model_a", "b": "model_b"})
    votes["winner"] = "model_" + votes.winner

    def fit() -> pd.DataFrame:
        dataset = PairDataset.from_pandas(votes)
        return pd.DataFrame(
            BradleyTerry(n_competitors=len(dataset.competitors)).compute_ratings_and_cis(dataset)
        )

    seconds, result = best_time(fit, 4)  # Its first run compiles.
    compare("arena-rank", votes, seconds, result.set_index("competitors").ratings.astype(float) / POINTS)


def alone() -> None:
    for items, settings in ((10_000, {"judges": 5}), (100, {"judges": 5, "questions": 10_000})):
        votes = frame(items, **settings)
        print(f"{items:,} items, {settings}: {best_time(lambda: fit_scale(votes), 1)[0]:.2f} s")  # noqa: B023
    votes, start = personal(np.random.default_rng(0), 1000, 1000, votes=3)[0], time.perf_counter()
    rated = len(fit_scale(votes))
    seconds, memory = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{rated:,} objects, 3 million votes, 3 judges: {seconds:.0f} s, {memory:.1f} GB at the peak")


if __name__ == "__main__":
    alone()
    beside_arena_rank()
    beside_evalica()
