"""Time and memory on very long modes, in one process and on Ray tasks."""

import tracemalloc
from functools import partial

import numpy as np

from benchmarks.medoids import planted
from benchmarks.timing import best_time
from cluster.session import Session
from jurybox import multiway_pam

if __name__ == "__main__":
    tensor = planted((100_000, 20, 10))
    for clusters, method in [((5, 5, 5), "paper"), ((5, 5, 5), "pam"), ("auto", "pam")]:
        tracemalloc.start()
        seconds, _ = best_time(lambda: multiway_pam(tensor, clusters, method=method).stability, 1)  # noqa: B023
        peak = 1 + tracemalloc.get_traced_memory()[1] / tensor.nbytes
        tracemalloc.stop()
        print(f"{tensor.shape}, {method} at {clusters}, with stability: {seconds:.1f} s, memory {peak:.2f}x")
    with Session() as session:
        tasks = session.connect().cpus
        from cluster.tasks import TaskMap

        for shape in [(5000, 20, 10), (100_000, 20, 10), (1_000_000, 20, 10)]:
            one_start = partial(multiway_pam, planted(shape), (5, 5, 5), method="paper")
            alone, fit = best_time(one_start, 1)
            spread, same = best_time(partial(one_start, map_parts=TaskMap(), parts=tasks), 1)
            assert all(map(np.array_equal, fit.labels + fit.medoids, same.labels + same.medoids))
            print(
                f"{shape}, one start: {alone:.1f} s in process, {spread:.1f} s on {tasks} Ray tasks",
                flush=True,
            )
