"""What `fill` and `vote` share: the ledger, the budget, a fleet started on need, and progress."""

import asyncio
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cluster.session import Session
from jobs.extras import require_extra
from jobs.progress import Progress, console
from jurybox.errors import InputError, WorkLeft
from jurybox.folder import Summary
from jurybox.judging.budget import Budget
from jurybox.judging.collecting import Collector, Docket, Tally
from jurybox.judging.estimate import estimate
from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.judging.ledger import Ledger
from jurybox.judging.verdicts import Verdict
from jurybox.spec import Price, Spec

if TYPE_CHECKING:
    from actors.fleet import Fleet


class Judging:
    def __init__(
        self, spec: Spec, judges: Sequence[str], folder: Path, session: Session, spent_usd: float
    ) -> None:
        """`spent_usd` is what other stages have used of the same budget."""
        self._spec, self._session, self._spent_usd = spec, session, spent_usd
        self._judges = list(dict.fromkeys(judges))
        self._ledger = Ledger(folder)
        self._fleet: Fleet | None = None
        self._starting: asyncio.Task[None] | None = None
        self._cleanup = ExitStack()
        for judge in self._judges:
            require_extra("models" if spec.judges[judge].local else "judges", f"judges.{judge}")

    def __enter__(self) -> Self:
        prices = self._prices(self._judges) if self._spec.budget_usd is not None else {}
        if unpriced := [judge for judge, price in prices.items() if price is None]:
            raise InputError(
                f"budget_usd cannot hold, as the price of judges.{unpriced[0]} is not known. Give it "
                "`price: {input: ..., output: ...}` in dollars for a million tokens."
            )
        self._cleanup.enter_context(self._ledger)
        self._loop = self._cleanup.enter_context(asyncio.Runner())
        left = (self._spec.budget_usd or 0) - self._spent_usd - self._ledger.spent_usd
        budget = Budget(left, {judge: price for judge, price in prices.items() if price})
        self._collector = Collector(self._spec, self._ledger, self._ask, budget)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def collect(self, docket: Docket) -> dict[str, list[Verdict]]:
        self._docket = docket
        with Progress() as progress:

            def show(judge: str, tally: Tally) -> None:
                done = tally.statuses.total()
                missing = done - tally.statuses["ok"]
                notes = [
                    f"${tally.cost_usd:.2f}" if tally.cost_usd else "",
                    f"{missing} missing" if missing else "",
                ]
                progress.show(f"{docket.name} by {judge}", done, docket.size, ", ".join(filter(None, notes)))

            try:
                return self._loop.run(self._collector.collect(docket, show))
            finally:
                _on_interrupt(signal.default_int_handler)

    def estimate(self, docket: Docket) -> Summary:
        estimates = {}
        for judge, price in self._prices(docket.judges).items():
            provider = self._spec.providers.get(self._spec.judges[judge].provider or "")
            needs = estimate(self._spec, self._ledger, docket, judge)
            print(f"{docket.name} by {judge}: {needs.describe(price, provider.rpm if provider else None)}")
            estimates[judge] = needs._asdict()
        return estimates

    def summary(self) -> Summary:
        work = [
            {
                "work": name,
                "judge": judge,
                **{k: v for k, v in vars(tally).items() if k != "failures_in_a_row"},
            }
            for (name, judge), tally in self._collector.tallies.items()
        ]
        return {
            "complete": not self._obstacles(),
            "spent_usd": self._ledger.spent_usd,
            "unpriced_replies": self._ledger.unpriced_replies,
            "judges": work,
        }

    def require_complete(self) -> None:
        if obstacles := self._obstacles():
            raise WorkLeft("\n".join([*obstacles, "Every reply received is saved."]))

    def _obstacles(self) -> list[str]:
        obstacles = []
        for (name, judge), tally in self._collector.tallies.items():
            if left := tally.calls_left():
                cause = tally.stopped or self._collector.stopped or tally.last_failure
                obstacles.append(f"{left:,} {name} by {judge} are left: {cause}")
        return obstacles

    async def _ask(self, request: Request) -> Reply | Failure:
        self._starting = self._starting or asyncio.create_task(self._start_fleet())
        await self._starting
        assert self._fleet
        if not self._collector.stopped and signal.getsignal(signal.SIGTERM) != self._wind_down:
            _on_interrupt(self._wind_down)
        return await self._fleet.ask(request)

    async def _start_fleet(self) -> None:
        console.print(f"Starting the judges: {', '.join(self._judges)}")
        hardware = self._session.connect()
        from actors.fleet import Fleet

        self._fleet = Fleet(self._spec, self._judges, self._docket.size, hardware)
        self._cleanup.callback(self._fleet.close)
        await self._fleet.ready()

    def _wind_down(self, *_: object) -> None:
        """Calls already sent are paid for, so the first interrupt waits for their replies."""

        def stop() -> None:
            assert self._fleet
            self._collector.stopped = "interrupted."
            self._fleet.stop_sending()
            console.print("Waiting for the replies on their way. Interrupt again to give them up.")

        _on_interrupt(signal.default_int_handler)
        self._loop.get_loop().call_soon_threadsafe(stop)

    def _prices(self, judges: Iterable[str]) -> dict[str, Price | None]:
        prices = {}
        for name in judges:
            judge = self._spec.judges[name]
            prices[name] = Price(input=0, output=0) if judge.local else judge.price
            if prices[name] is None:
                from jurybox.judging.providers import price_of  # Importing litellm takes seconds.

                prices[name] = price_of(judge)
        return prices


def _on_interrupt(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
