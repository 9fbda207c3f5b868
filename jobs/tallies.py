"""Each judge's progress: done, rate, cost, errors and time left."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from jobs.progress import Progress
from jurybox.judging.board import Docket
from jurybox.judging.estimate import dollars
from jurybox.judging.tally import Tally

_REFRESH_SECONDS = 0.5
_RATE_OVER_REFRESHES = 60


@asynccontextmanager
async def show_tallies(
    progress: Progress, docket: Docket, tallies: Mapping[str, Tally]
) -> AsyncIterator[None]:
    recent = {judge: deque[tuple[float, int]](maxlen=_RATE_OVER_REFRESHES) for judge in tallies}

    def show() -> None:
        for judge, tally in tallies.items():
            now, done = time.monotonic(), tally.wanted() - tally.statuses["not_asked"]
            recent[judge].append((now, tally.replies_paid))
            since, paid_then = recent[judge][0]
            rate = 60 * (tally.replies_paid - paid_then) / (now - since or 1)
            progress.show(f"{docket.name} by {judge}", done, tally.wanted(), _note(tally, done, rate))

    async def keep_showing() -> None:
        while True:
            show()
            await asyncio.sleep(_REFRESH_SECONDS)

    showing = asyncio.create_task(keep_showing())
    try:
        yield
    finally:
        showing.cancel()
        show()


def _note(tally: Tally, done: int, rate: float) -> str:
    errors, missing = tally.errors.total(), done - tally.statuses["ok"]
    notes = [
        f"{rate:,.0f}/min" if rate else "",
        "price unknown" if tally.cost_usd is None else dollars(tally.cost_usd) if tally.cost_usd else "",
        f"{errors:,} errors" if errors else "",
        f"{missing:,} missing" if missing else "",
        f"stopped: {tally.stopped[:80]}" if tally.stopped else tally.activity,
    ]
    return ", ".join(filter(None, notes))
