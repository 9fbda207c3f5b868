"""`jurybox fill` against a simulated loopback provider that takes 50 ms a call."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import best_time
from tests.provider import Provider, planted
from tests.studies import api_judges, fill_study


def measure(calls: int, **limits: float) -> None:
    with Provider() as provider, tempfile.TemporaryDirectory() as folder:
        provider.respond = lambda body: time.sleep(0.05) or planted(body)
        spec = api_judges(provider.url, "one", "two", **limits) | {"range": [0, 10_000]}
        command = [sys.executable, "-m", "jobs", "fill", fill_study(Path(folder), spec, calls // 20, 10)]

        def fill() -> None:
            subprocess.run([*command, "--out", folder], check=True, capture_output=True)

        (first, _), (again, _) = best_time(fill, 1), best_time(fill, 1)
    times = np.sort([seen.at for seen in provider.seen])
    busiest = (np.searchsorted(times, times + 1) - np.arange(len(times))).max()
    rate = 60 * (len(times) - 1) / np.ptp(times)
    print(
        f"{limits or 'no limit'}: {len(times)} calls in {first:.1f} s, {rate:.0f} "
        f"a minute while sending, {busiest} in the busiest second; a rerun takes {again:.1f} s"
    )


if __name__ == "__main__":
    measure(2000, rpm=3000)
    measure(4000)
