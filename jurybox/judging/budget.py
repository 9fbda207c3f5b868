"""The spending cap. A call is sent only if the most that it can cost still fits."""

import asyncio
from collections.abc import Awaitable, Callable

OVER_BUDGET = "the next call could go over budget_usd; raise it to go on"
_CEILING_STEPS = 1000


class Budget:
    def __init__(self, left_usd: float) -> None:
        self._left = left_usd
        self._holds = 0
        self._settled = asyncio.Event()

    def fits(self, most: float) -> bool:
        return not most or most <= self._left + 1e-12

    async def wait_for_room(self, most: float, is_wanted: Callable[[], bool]) -> bool:
        """Calls in flight mostly cost less than was held for them. False if it can never fit."""
        while self._holds and is_wanted() and not self.fits(most):
            self._settled.clear()
            await self._settled.wait()
        return self.fits(most)

    def hold(self, most: float) -> None:
        self._left -= most
        self._holds += bool(most)

    def adopt(self, most: float) -> None:
        """Take over a hold that an earlier run made, and that is already counted."""
        self._holds += bool(most)

    def settle(self, most: float, cost: float) -> None:
        self._left += most - cost
        self._holds -= bool(most)
        self.wake()

    def wake(self) -> None:
        self._settled.set()


class Ceiling:
    """Records, before calls go out, the most that they can cost. So a killed run's calls still count."""

    def __init__(self, left_usd: float, record: Callable[[float], Awaitable[bool]]) -> None:
        self._left, self._record = left_usd, record
        self._recorded = self._most = 0.0
        self._raising = asyncio.Lock()

    async def cover(self, most: float) -> bool:
        """False if it could not be recorded. Either way `settle` must follow."""
        self._most += most
        if most and self._most > self._recorded:
            async with self._raising:
                if self._most > self._recorded:
                    ceiling = self._most + max(self._left, 0) / _CEILING_STEPS
                    if not await self._record(ceiling):
                        return False
                    self._recorded = ceiling
        return True

    def settle(self, most: float, cost: float) -> None:
        self._most += cost - most

    async def close(self) -> None:
        """Lowers the record to what was spent, or may have been."""
        if self._recorded:
            await self._record(self._most)
