"""Sending one judge's calls within the quota and the budget. This is the one layer that retries."""

import random
from dataclasses import dataclass

from jurybox.judging.board import PAID_TRIES
from jurybox.judging.budget import OVER_BUDGET, Budget, Ceiling
from jurybox.judging.exchange import Ask, Failure, Reply, Request
from jurybox.judging.prices import Tariff
from jurybox.judging.quota import Quota
from jurybox.judging.tally import Tally

SENDS = 9
SENDS_BEFORE_ANY_REPLY = 6  # A wrong address should show within seconds.
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.25, 10
_LONGEST_PAUSE_SECONDS = 300
_NOT_SENT = Failure("not_sent")


def backoff_seconds(failures: int, failure: Failure) -> float:
    longest = min(_FIRST_BACKOFF_SECONDS * 2 ** max(failures - 1, 0), _LONGEST_BACKOFF_SECONDS)
    return failure.retry_after + longest * random.uniform(0.5, 1)


@dataclass
class Sender:
    ask: Ask
    quota: Quota
    budget: Budget
    ceiling: Ceiling
    tariff: Tariff | None  # None where there is no budget to hold.
    tally: Tally

    async def send(self, request: Request) -> Reply | Failure:
        """A reply must be saved before the caller next waits, as its seat is already free."""
        tally, failures, maybe_paid = self.tally, 0, 0
        while True:
            replies_before = tally.replies_paid
            result = await self._send_once(request)
            tally.count(result)
            if isinstance(result, Reply):
                return result
            # While others get through, a 429 says nothing against this call.
            failures += result.kind != "throttled" or tally.replies_paid == replies_before
            allowed = SENDS if tally.replies_paid or result.kind == "throttled" else SENDS_BEFORE_ANY_REPLY
            maybe_paid += result.maybe_paid
            allowed_paid = PAID_TRIES * (2 if tally.replies_paid else 1)
            if (
                result.kind not in ("passing", "throttled")
                or failures >= allowed
                or maybe_paid >= allowed_paid
            ):
                tally.give_up(result)
                return result
            await tally.sleep(backoff_seconds(failures, result))
            if tally.stopped:
                return result

    async def _send_once(self, request: Request) -> Reply | Failure:
        tokens = request.likely_input_tokens() + request.max_tokens
        if not await self.quota.reserve(tokens, self.tally.is_going):
            return _NOT_SENT
        result = await (self._pay(request, self.tariff.most(request)) if self.tariff else self._ask(request))
        self.quota.settle(request.judge, tokens, result)
        return result

    async def _pay(self, request: Request, most: float) -> Reply | Failure:
        if not await self.budget.wait_for_room(most, self.tally.is_going):
            self.tally.stop(OVER_BUDGET)
            return _NOT_SENT
        self.budget.hold(most)
        is_covered = await self.ceiling.cover(most)
        result = await self._ask(request) if is_covered and self.tally.is_going() else _NOT_SENT
        cost = (result.cost_usd or 0) if isinstance(result, Reply) else most * result.maybe_paid
        self.budget.settle(most, cost)
        self.ceiling.settle(most, cost)
        return result

    async def _ask(self, request: Request) -> Reply | Failure:
        try:
            request = request.loaded()
        except OSError as error:
            return Failure("fatal", str(error))
        result = await self.ask(request)
        if isinstance(result, Failure) and result.retry_after > _LONGEST_PAUSE_SECONDS:
            return Failure("fatal", f"asked to wait {result.retry_after:.0f} s: {result.cause}")
        return result
