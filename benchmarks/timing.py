"""Timing shared by the benchmarks."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def best_time(work: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The shortest of a few runs, in seconds, and the last run's result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result
