"""Running a command while adding up the CPU time and memory of all its processes."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from tests.integration.commands import JURYBOX, started
from tests.provider import Provider
from tests.studies import api_judges, fill_study

SECONDS_A_CALL = 0.05


class Sample(NamedTuple):
    seconds: float
    calls: int
    cpu_seconds: float
    megabytes: float


def study(
    folder: Path, provider: Provider, calls: int, model: str = "openai/own", **limits: float
) -> list[object]:
    """The command for two judges and a hundred answerers."""
    url = provider.root if model.startswith("anthropic") else provider.url
    judges = {name: {"provider": "lab", "model": model} for name in ("one", "two")}
    spec = api_judges(url, **limits) | {"judges": judges, "range": [0, 10**6]}
    return [*JURYBOX, "fill", fill_study(folder, spec, calls // 200, 100), "--out", folder]


def watch(command: list[object], provider: Provider, every: float = 0.25, **variables: str) -> list[Sample]:
    samples, cpu, start = [], {}, time.monotonic()
    with started(*command, quiet=True, **variables) as process:
        while process.poll() is None:
            resident = 0
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(process.pid)
                for member in (root, *root.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        cpu[member.pid] = sum(member.cpu_times()[:2])
                        resident += member.memory_info().rss
            samples.append(
                Sample(time.monotonic() - start, len(provider.times), sum(cpu.values()), resident / 1e6)
            )
            time.sleep(every)
        assert process.returncode == 0, f"exit status {process.returncode}: {command}"
    return samples


def rate_a_minute(provider: Provider) -> float:
    return 60 * (len(provider.times) - 1) / np.ptp(provider.times)
