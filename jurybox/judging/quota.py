"""One provider account's limits. Calls are spaced evenly, as providers may count second by second."""

import asyncio
from contextlib import suppress

from jurybox.spec import Provider

_CATCH_UP_SECONDS = 0.01  # Timers wake late; without this the lateness would add up and waste quota.


class Quota:
    def __init__(self, provider: Provider) -> None:
        self._seconds_a_request = 60 / provider.rpm if provider.rpm else 0
        self._seconds_a_token = 60 / provider.tpm if provider.tpm else 0
        self._next_request = self._next_token = 0.0
        self._seats = asyncio.Semaphore(provider.concurrency)
        self._line = asyncio.Lock()
        self._changed = asyncio.Event()
        self._closed = False

    async def reserve(self, tokens: int) -> bool:
        """Wait until a call may be sent. False once closed; after True, `settle` must follow."""
        await self._seats.acquire()
        async with self._line:
            while not self._closed and (wait := max(self._next_request, self._next_token) - _now()) > 0:
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), wait)
            if self._closed:
                self._seats.release()
                return False
            earliest = _now() - _CATCH_UP_SECONDS
            self._next_request = max(self._next_request, earliest) + self._seconds_a_request
            self._next_token = max(self._next_token, earliest) + tokens * self._seconds_a_token
            return True

    async def settle(self, unused_tokens: int, pause: float) -> None:
        """Give back what a call did not use, and hold every judge for as long as the provider asked."""
        self._next_token -= unused_tokens * self._seconds_a_token
        if pause:
            self._next_request = max(self._next_request, _now() + pause)
        self._seats.release()
        self._changed.set()

    async def close(self) -> None:
        self._closed = True
        self._seats.release()  # A lost actor never gives its seats back; this one passes down the line.
        self._changed.set()


def _now() -> float:
    return asyncio.get_running_loop().time()
