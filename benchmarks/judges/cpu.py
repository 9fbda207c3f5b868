"""CPU time a call, over all of a command's processes, beside plain litellm."""

import sys
import tempfile
from pathlib import Path

from benchmarks.judges.watching import SECONDS_A_CALL, rate_a_minute, study, watch
from tests.provider import Provider


def measure(label: str, calls: int, concurrency: int, **limits: float | str) -> None:
    with Provider(SECONDS_A_CALL, keeps_bodies=False) as provider, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.judges.plain_litellm", provider.url, calls, concurrency]
        if label != "plain litellm":
            command = study(Path(folder), provider, calls, concurrency=concurrency, **limits)
        samples = watch(command, provider)
    first, *_, last = [sample for sample in samples if 0 < sample.calls < calls]
    sending = (last.cpu_seconds - first.cpu_seconds) / (last.calls - first.calls)
    print(
        f"{label}, {calls:,} calls, {concurrency} at once{' ' + str(limits) if limits else ''}: "
        f"{1000 * sending:.2f} ms a call while sending, "
        f"{1000 * samples[-1].cpu_seconds / calls:.2f} with start-up; "
        f"{rate_a_minute(provider):,.0f} a minute; {samples[-1].seconds:.1f} s",
        flush=True,
    )


if __name__ == "__main__":
    measure("plain litellm", 8000, 32)
    measure("one process", 8000, 32)
    measure("one process", 100_000, 256)
    measure("one process", 1000, 32, rpm=3000)
    measure("on Ray", 20_000, 32, actors=1)
    measure("on Ray", 100_000, 256, actors=1)
    measure("on Ray", 1000, 32, rpm=3000, actors=1)
    measure("one process", 3000, 32, model="anthropic/claude-haiku-4-5")
    measure("one process", 3000, 32, model="gemini/gemini-2.5-flash")
