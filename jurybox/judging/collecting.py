"""Getting a verdict for every call: from the ledger where it is there, else by asking and saving."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jurybox.judging.budget import Budget
from jurybox.judging.exchange import Ask, Failure, Reply, Request
from jurybox.judging.ledger import Ledger, request_key
from jurybox.judging.prompts import Call
from jurybox.judging.verdicts import Verdict
from jurybox.spec import Spec

PAID_TRIES = 3
UNFINISHED = ("failed", "not_asked")  # The statuses that leave a job incomplete.
_STATUS_OF = {"passing": "failed", "fatal": "failed", "not_sent": "not_asked"}
_FAILURES_IN_A_ROW = 20
_LOCAL_CALLS_IN_FLIGHT = 64


class Docket(NamedTuple):
    """The same `size` calls for each judge, made on demand so that prompts never pile up in memory."""

    name: str
    judges: Sequence[str]
    size: int
    call: Callable[[str, int], Call]


@dataclass
class Tally:
    """One judge's work in this run."""

    statuses: Counter[str] = field(default_factory=Counter)
    replies_paid: int = 0
    replies_reused: int = 0
    cost_usd: float | None = 0
    last_failure: str = ""
    stopped: str = ""
    failures_in_a_row: int = 0

    def has_replied(self) -> bool:
        return bool(self.replies_paid or self.replies_reused)

    def calls_left(self) -> int:
        """A rejection is the call's own fault only if the judge has taken others; else its settings are."""
        unfinished = UNFINISHED if self.has_replied() else (*UNFINISHED, "rejected")
        return sum(self.statuses[status] for status in unfinished)


class Collector:
    def __init__(self, spec: Spec, ledger: Ledger, ask: Ask, budget: Budget) -> None:
        self._spec, self._ledger, self._ask, self._budget = spec, ledger, ask, budget
        self._in_flight: dict[str, asyncio.Task[Reply | Failure]] = {}
        self.tallies: dict[tuple[str, str], Tally] = {}
        self.stopped = ""  # Once set, nothing more is sent; replies on their way are still saved.

    async def collect(
        self, docket: Docket, on_verdict: Callable[[str, Tally], None]
    ) -> dict[str, list[Verdict]]:
        verdicts = {judge: [Verdict("not_asked")] * docket.size for judge in docket.judges}

        async def work(judge: str, rows: Iterator[int], tally: Tally) -> None:
            for row in rows:
                verdicts[judge][row] = verdict = await self._decide(docket.call(judge, row), tally)
                tally.statuses[verdict.status] += 1
                on_verdict(judge, tally)
                if row % 256 == 0:
                    await asyncio.sleep(0)  # A long run of saved replies must not starve the other judges.

        workers = []
        for judge in verdicts:  # Each has its own workers, so a slow one holds up no other.
            rows, tally = iter(range(docket.size)), self.tallies.setdefault((docket.name, judge), Tally())
            provider = self._spec.judges[judge].provider
            width = self._spec.providers[provider].concurrency if provider else _LOCAL_CALLS_IN_FLIGHT
            workers += [work(judge, rows, tally) for _ in range(min(width, docket.size))]
        await asyncio.gather(*workers)
        return verdicts

    async def _decide(self, call: Call, tally: Tally) -> Verdict:
        request, verdict = call.request, Verdict("not_asked")
        for attempt in range(PAID_TRIES):
            result = await self._reply(request, attempt, tally)
            if isinstance(result, Failure):
                status = _STATUS_OF.get(result.kind, result.kind)
                # A provider that refuses the larger cap of a retry leaves the reply truncated.
                return verdict if attempt and status not in UNFINISHED else Verdict(status)
            verdict = call.read(result)
            if verdict.status == "truncated":
                request = replace(request, max_tokens=request.max_tokens * 4)
            elif verdict.status != "invalid":
                break
        return verdict

    async def _reply(self, request: Request, attempt: int, tally: Tally) -> Reply | Failure:
        key = request_key(self._spec, request, attempt)
        if saved := self._ledger.get(key):
            tally.replies_reused += 1
            return saved
        if key in self._in_flight:  # Two rows with the same text share one call.
            return await self._in_flight[key]
        if self.stopped or tally.stopped:
            return Failure("not_sent")
        self._in_flight[key] = asyncio.create_task(self._buy(key, request, tally))
        try:
            return await self._in_flight[key]
        finally:
            del self._in_flight[key]

    async def _buy(self, key: str, request: Request, tally: Tally) -> Reply | Failure:
        if not await self._budget.hold(request):
            tally.stopped = "the next call could go over budget_usd; raise it to go on"
            return Failure("not_sent")
        result = Failure("not_sent") if self.stopped or tally.stopped else await self._ask(request)
        self._budget.settle(request, (result.cost_usd or 0) if isinstance(result, Reply) else 0)
        if isinstance(result, Failure):
            _count_failure(result, tally)
            return result
        tally.replies_paid += 1
        tally.failures_in_a_row = 0
        tally.cost_usd = (
            None if tally.cost_usd is None or result.cost_usd is None else tally.cost_usd + result.cost_usd
        )
        try:
            self._ledger.put(key, request.judge, result)
        except OSError as error:
            self.stopped = f"Cannot save replies to {self._ledger.path}: {error}."
        return result


def _count_failure(failure: Failure, tally: Tally) -> None:
    tally.last_failure = failure.cause or tally.last_failure
    tally.failures_in_a_row += failure.kind == "passing" or (
        failure.kind == "rejected" and not tally.has_replied()
    )
    if failure.kind == "fatal":
        tally.stopped = failure.cause or "it failed, and gave no cause"
    elif tally.failures_in_a_row >= _FAILURES_IN_A_ROW and not tally.stopped:
        tally.stopped = f"{_FAILURES_IN_A_ROW} calls in a row failed: {tally.last_failure}"
