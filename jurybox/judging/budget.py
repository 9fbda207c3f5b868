"""The spending cap. A call is sent only if the most that it can cost still fits."""

import asyncio
from collections.abc import Mapping

from jurybox.judging.exchange import Request
from jurybox.spec import Price


class Budget:
    def __init__(self, left_usd: float, prices: Mapping[str, Price]) -> None:
        self._left, self._prices = left_usd, prices
        self._held: list[float] = []
        self._settled = asyncio.Event()

    async def hold(self, request: Request) -> bool:
        """Waits for calls in flight, which mostly cost less than was held. False if it cannot fit."""
        most = self._most(request)
        while most and most + sum(self._held) > self._left:
            if not any(self._held):
                return False
            self._settled.clear()
            await self._settled.wait()
        self._held.append(most)
        return True

    def settle(self, request: Request, cost_usd: float) -> None:
        self._held.remove(self._most(request))
        self._left -= cost_usd
        self._settled.set()

    def _most(self, request: Request) -> float:
        price = self._prices.get(request.judge)
        return price.of(request.most_input_tokens(), request.max_tokens) if price else 0
