"""MultiwayPAM beside the every-swap reference on HANNA, then on large planted tensors."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import best_time
from cluster.session import Session
from jurybox import multiway_pam
from jurybox.tables import Table
from jurybox.tensor.scores import score_tensors
from tests.every_swap import every_swap_pam


def planted(shape: tuple[int, ...]) -> np.ndarray:
    random = np.random.default_rng(0)
    labels = [random.integers(5, size=size) for size in shape]
    return random.uniform(-3, 3, (5, 5, 5))[np.ix_(*labels)] + random.normal(size=shape)


def hanna(path: Path) -> None:
    (tensor,) = score_tensors(Table.read(path, []), ["item", "answerer", "evaluator"], "score")
    seconds, (_, _, rmse) = best_time(lambda: every_swap_pam(tensor.values, (5, 5, 5)), 1)
    print(f"HANNA, every swap: {seconds:.3f} s, RMSE-M {rmse:.4f}")
    for method in ("paper", "pam", "tbm"):
        seconds, fit = best_time(partial(multiway_pam, tensor.values, (5, 5, 5), method=method))
        print(f"HANNA, {method}: {seconds:.3f} s, RMSE-M {fit.rmse_m:.4f}, RMSE-C {fit.rmse_c:.4f}")


def large(session: Session) -> None:
    tasks = session.connect().cpus
    from cluster.tasks import TaskMap

    for shape in [(2000, 200, 100), (10_000, 20, 10), (30_000, 20, 10)]:
        one_start = partial(multiway_pam, planted(shape), (5, 5, 5), method="paper")
        alone, fit = best_time(one_start, 1)
        spread, same = best_time(partial(one_start, map_parts=TaskMap(), parts=tasks), 1)
        assert all(map(np.array_equal, fit.labels + fit.medoids, same.labels + same.medoids))
        print(f"{shape}, one start: {alone:.1f} s in process, {spread:.1f} s on {tasks} Ray tasks")


if __name__ == "__main__":
    scores = Path(os.environ.get("JURYBOX_DATA", "../shared/data"), "hanna", "scores.parquet")
    hanna(scores) if scores.exists() else print(f"Skipping HANNA: {scores} is absent")
    with Session() as session:
        large(session)
