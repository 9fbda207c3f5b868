"""A million calls, of which a tenth fail: memory along the way, the scores, and the time to resume."""

import sys
import tempfile
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.judges.watching import SECONDS_A_CALL, study, watch
from tests.provider import Provider

if __name__ == "__main__":
    calls = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with (
        Provider(SECONDS_A_CALL, faults=0.1, keeps_bodies=False) as provider,
        tempfile.TemporaryDirectory() as folder,
    ):
        command = study(Path(folder), provider, calls, concurrency=256, actors=1)
        samples = watch(command, provider, every=1)
        scores = pq.read_table(Path(folder, "scores.parquet"))
        answerer, question = (
            pc.utf8_slice_codeunits(scores[n], 1).cast("int64") for n in ("answerer", "question")
        )
        right = pc.sum(pc.equal(scores["score"], pc.add(pc.multiply(answerer, 10), question))).as_py()
        print(
            f"{len(provider.times):,} paid, {provider.faulted:,} faults, "
            f"{right:,} right scores, {samples[-1].seconds:.0f} s"
        )
        along = [
            next(s for s in samples if s.calls >= share * calls).megabytes
            for share in (0.1, 0.3, 0.5, 0.7, 0.9)
        ]
        print("MB of all processes at 10, 30, 50, 70 and 90%:", *map(round, along), flush=True)
        print(
            f"peak {max(s.megabytes for s in samples):.0f} MB; "
            f"{1000 * samples[-1].cpu_seconds / calls:.2f} ms of CPU a call"
        )
        samples = watch(command, provider)
        print(
            f"a rerun with all saved: {samples[-1].seconds:.1f} s, {max(s.megabytes for s in samples):.0f} MB"
        )
        samples = watch(study(Path(folder), provider, calls + 20_000, concurrency=256), provider)
        first = next(sample for sample in samples if sample.calls > samples[0].calls)
        print(f"with 20,000 left: the first call after {first.seconds:.1f} s; {len(provider.times):,} paid")
