"""`jurybox score` on a million pairs through Ray Data, interrupted once, with a tiny random backbone."""

import signal
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks.scorer.workload import write_model
from tests.integration.commands import JURYBOX, started
from tests.integration.nodes import start_cluster
from tests.studies import write_study
from tests.tiny_models import save_tiny

with tempfile.TemporaryDirectory() as scratch, start_cluster() as cluster:
    folder = Path(scratch)
    backbone = save_tiny("llama", folder / "backbone")
    write_model(backbone, backbone, folder / "model")
    spec = write_study(
        folder,
        {"cases": "cases.csv", "people": "people.csv"},
        cases=[("id", "text"), *((n, n) for n in range(1000))],
        people=[("id", "mood"), *((n, n) for n in range(1000))],
    )
    for name, most_seconds in [("interrupted", 45), ("resumed", 3600), ("rerun", 3600)]:
        start, peak = time.monotonic(), 0
        with started(*JURYBOX, "score", folder, spec, "--out", folder / "out", **cluster.variables) as job:
            while job.poll() is None and time.monotonic() < start + most_seconds:
                peak = max(peak, psutil.Process(job.pid).memory_info().rss)
                time.sleep(0.2)
            job.send_signal(signal.SIGINT)
            print(
                f"{name}: status {job.wait()} after {time.monotonic() - start:.0f} s, {peak >> 20} MB",
                flush=True,
            )
    scores = pq.read_table(folder / "out/predictions.parquet")["score"].to_numpy()
    print(f"{((scores >= 0) & (scores <= 100)).sum():,} scores")
