"""The actor that calls judges. Calls and replies travel in batches, as Ray calls are dear."""

import asyncio
import time
from collections.abc import Callable, Mapping

import ray

from jurybox.judging.exchange import Ask, Failure, Reply, Request
from jurybox.spec import Judge, Provider

Result = tuple[int, Reply | Failure]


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
        self._results: asyncio.Queue[Result] = asyncio.Queue()
        self._exchanges = 0

    async def exchange(self, calls: list[tuple[int, Request]]) -> tuple[list[Result], float]:
        """Starts these calls, and waits for any call's result. Also gives the CPU seconds used so far."""
        for call in calls:
            task = asyncio.create_task(self._answer(*call))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        if self._exchanges >= len(self._running) + self._results.qsize():
            return [], time.process_time()  # Enough are waiting already, and more would pile up.
        self._exchanges += 1
        results = [await self._results.get()]
        self._exchanges -= 1
        results += [self._results.get_nowait() for _ in range(self._results.qsize())]
        return results, time.process_time()

    async def _answer(self, number: int, request: Request) -> None:
        try:
            result = await self._ask(request)
        except Exception as error:  # The caller must not wait for ever. The text might hold a key.
            result = Failure("fatal", f"its Ray actor raised {type(error).__name__}", maybe_paid=True)
        self._results.put_nowait((number, result))


# The caller bounds the calls in flight, so the actor sets no real cap of its own.
JudgesActor = ray.remote(num_cpus=0, max_concurrency=1_000_000, enable_task_events=False)(_Judges)
