"""The caller's end of one judges actor."""

import asyncio
from collections.abc import Awaitable
from itertools import count
from typing import Any

from jurybox.judging.exchange import Failure, Reply, Request

_GATHER_SECONDS = 0.004  # Between Ray calls, so that under load each carries many judge calls.


class Relay:
    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self.cpu_seconds = 0.0
        self.replies = 0
        self.waiting: dict[int, asyncio.Future[Reply | Failure]] = {}
        self._numbers = count()
        self._unsent: list[tuple[int, Request]] = []
        self._has_unsent = asyncio.Event()

    def ask(self, request: Request) -> Awaitable[Reply | Failure]:
        number = next(self._numbers)
        self.waiting[number] = answer = asyncio.get_running_loop().create_future()
        self._unsent.append((number, request))
        self._has_unsent.set()
        return answer

    async def run(self) -> None:
        """Until the actor is lost or this is cancelled. Calls that it held then fail, to be retried."""
        directions = [asyncio.create_task(self._send()), asyncio.create_task(self._receive())]
        try:
            await asyncio.gather(*directions)
        finally:
            for direction in directions:
                direction.cancel()
            unsent = {number for number, _ in self._unsent}
            for number in list(self.waiting):
                self._answer(
                    number, Failure("passing", "its Ray actor was lost", maybe_paid=number not in unsent)
                )

    async def _send(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            calls, self._unsent = self._unsent, []
            await self.actor.submit.remote(calls)
            await asyncio.sleep(_GATHER_SECONDS)

    async def _receive(self) -> None:
        while True:
            results, self.cpu_seconds = await self.actor.results.remote()
            self.replies += len(results)
            for number, result in results:
                self._answer(number, result)
            await asyncio.sleep(_GATHER_SECONDS)

    def _answer(self, number: int, result: Reply | Failure) -> None:
        if not (answer := self.waiting.pop(number)).cancelled():
            answer.set_result(result)
