"""Sending within a quota, and the one layer that retries."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from jurybox.judging.exchange import Ask, Failure, Reply, Request

SENDS = 6
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 300


class Paced:
    def __init__(
        self,
        send: Ask,
        reserve: Callable[[int], Awaitable[bool]],
        settle: Callable[[int, float], Awaitable[None]],
    ) -> None:
        self._send, self._reserve, self._settle = send, reserve, settle
        self._stopped: dict[str, Failure] = {}

    async def ask(self, request: Request) -> Reply | Failure:
        reserved = request.likely_input_tokens() + request.max_tokens
        for sent in range(1, SENDS + 1):
            if request.judge in self._stopped:
                return self._stopped[request.judge]
            if not await self._reserve(reserved):
                return Failure("not_sent", "the provider's quota was closed")
            result = self._stopped.get(request.judge) or await self._send(request)
            if isinstance(result, Reply):
                await self._settle(reserved - result.input_tokens - result.output_tokens, 0)
                return result
            if result.retry_after > _LONGEST_PAUSE_SECONDS:
                result = Failure("fatal", f"asked to wait {result.retry_after:.0f} s: {result.cause}")
            if result.kind == "fatal":
                self._stopped[request.judge] = result
            await self._settle(reserved, result.retry_after)
            if result.kind != "passing" or sent == SENDS:
                break
            await asyncio.sleep(_FIRST_BACKOFF_SECONDS * 2 ** (sent - 1) * random.uniform(0.5, 1))
        return result
