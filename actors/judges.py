"""The actor that calls judges. Calls and replies travel in batches, as Ray calls are dear."""

import asyncio
import time
from collections.abc import Callable, Mapping

import ray

from jurybox.judging.exchange import Ask, Failure, Reply, Request
from jurybox.spec import Judge, Provider

Results = list[tuple[int, Reply | Failure]]


def api_judges(provider: Provider, judges: Mapping[str, Judge]) -> Ask:
    from jurybox.judging.providers import ApiJudges

    return ApiJudges(provider, judges).ask


def local_judges(models: Mapping[str, str]) -> Ask:
    """The local models that share one device."""
    from jurybox.judging.local import LocalModel

    loaded, turn = {name: LocalModel(name) for name in set(models.values())}, asyncio.Lock()
    return lambda request: loaded[models[request.judge]].ask(request, turn)


class _Judges:
    async def start(self, make: Callable[[], Ask]) -> None:
        """Not in `__init__`, whose errors would not reach the caller intact."""
        self._ask = make()
        self._running: set[asyncio.Task[None]] = set()
        self._results: Results = []
        self._has_results = asyncio.Event()

    async def submit(self, calls: list[tuple[int, Request]]) -> None:
        for call in calls:
            task = asyncio.create_task(self._answer(*call))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def results(self) -> tuple[Results, float]:
        """Waits for at least one. Also gives the CPU seconds used so far."""
        await self._has_results.wait()
        self._has_results.clear()
        results, self._results = self._results, []
        return results, time.process_time()

    async def _answer(self, number: int, request: Request) -> None:
        try:
            result = await self._ask(request)
        except Exception as error:  # The caller must not wait for ever. The text might hold a key.
            result = Failure("fatal", f"its Ray actor raised {type(error).__name__}", maybe_paid=True)
        self._results.append((number, result))
        self._has_results.set()


JudgesActor = ray.remote(num_cpus=0, enable_task_events=False)(_Judges)
