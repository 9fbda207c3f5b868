"""One judge's work on one docket in this run, and whether it may go on."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from jurybox.judging.board import NOT_SAMPLED, UNFINISHED
from jurybox.judging.exchange import Failure, Reply

_FAILURES_IN_A_ROW = 20
_SILENT_SENDS, _SILENT_SECONDS = 8, 150  # Longer than any minute's limit can last.
_USELESS_REPLIES = 1500


class Tally:
    def __init__(self, statuses: Counter[str], replies_reused: int) -> None:
        self.statuses, self.replies_reused = statuses, replies_reused
        self.replies_paid = self.input_tokens = self.cached_tokens = self.output_tokens = 0
        self.cost_usd: float | None = 0
        self.errors: Counter[str] = Counter()  # Sends that failed, whether or not a later one worked.
        self.maybe_paid = 0
        self.last_failure = self.stopped = self.activity = ""
        self.on_stop: list[Callable[[], None]] = []
        self._failures_in_a_row = self._silent_sends = 0
        self._silent_until = 0.0
        self._stopping = asyncio.Event()

    def continue_from(self, earlier: "Tally") -> None:
        """Take over the counts of an earlier round on the same docket."""
        for name in ("replies_reused", "replies_paid", "input_tokens", "cached_tokens", "output_tokens"):
            setattr(self, name, getattr(earlier, name))
        self.cost_usd, self.errors, self.maybe_paid = earlier.cost_usd, earlier.errors, earlier.maybe_paid

    def count(self, result: Reply | Failure) -> None:
        if isinstance(result, Reply):
            self.replies_paid += 1
            self.input_tokens += result.input_tokens
            self.cached_tokens += result.cached_tokens
            self.output_tokens += result.output_tokens
            self.cost_usd = (
                None if self.cost_usd is None or result.cost_usd is None else self.cost_usd + result.cost_usd
            )
            self._failures_in_a_row = self._silent_sends = 0
        elif result.kind != "not_sent":
            self.errors[result.kind] += 1
            self.maybe_paid += result.maybe_paid
            self.last_failure = result.cause or self.last_failure
            if result.kind == "fatal":
                self.stop(result.cause or "it failed, and gave no cause")
            elif result.kind in ("passing", "throttled"):
                self._count_silence(result)

    def settle(self, status: str, rows: int) -> None:
        self.statuses["not_asked"] -= rows
        self.statuses[status] += rows
        self.stop_if_useless()

    def stop_if_useless(self) -> None:
        if self.replies_paid >= _USELESS_REPLIES and not self.statuses["ok"]:
            self.stop(f"none of {self.replies_paid:,} replies gave a verdict. They are in the ledger.")

    def _count_silence(self, failure: Failure) -> None:
        now = asyncio.get_running_loop().time()
        if not self._silent_sends:
            self._silent_until = now + failure.retry_after + _SILENT_SECONDS
        self._silent_sends += 1
        if self._silent_sends >= _SILENT_SENDS and now > self._silent_until:
            self.stop(f"nothing but failures for minutes: {self.last_failure}")

    def give_up(self, failure: Failure) -> None:
        """Count a call that will not be sent again in this run."""
        self._failures_in_a_row += failure.kind in ("passing", "throttled") or (
            failure.kind == "rejected" and not self.has_replied()
        )
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            self.stop(f"{_FAILURES_IN_A_ROW} calls in a row failed: {self.last_failure}")

    def stop(self, cause: str) -> None:
        """Nothing more is sent; replies on their way are still saved."""
        self.stopped = self.stopped or cause
        self._stopping.set()
        for wake in self.on_stop:
            wake()

    def is_going(self) -> bool:
        return not self.stopped

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    def wanted(self) -> int:
        return self.statuses.total() - self.statuses[NOT_SAMPLED]

    def has_replied(self) -> bool:
        return bool(self.replies_paid or self.replies_reused)

    def calls_left(self) -> int:
        """Rejections are their calls' own fault only if they are few; else the judge's settings are."""
        rejected = self.statuses["rejected"]
        are_few = self.has_replied() and rejected <= max(_FAILURES_IN_A_ROW, self.wanted() / 10)
        return sum(self.statuses[status] for status in UNFINISHED) + (0 if are_few else rejected)

    def summary(self) -> dict[str, object]:
        live = ("on_stop", "activity")
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name not in live}
