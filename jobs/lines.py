"""Reaching a job's judges: from this process where the work is small, else through Ray actors."""

from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager

from cluster.session import Session
from jobs.progress import console
from jurybox.judging.collecting import Line
from jurybox.judging.quota import Quota
from jurybox.spec import Spec

_CALLS_WORTH_RAY = 10_000  # One process sends as many in about the time that Ray takes to start.


@asynccontextmanager
async def open_lines(
    spec: Spec, judges: Collection[str], calls: int, session: Session
) -> AsyncIterator[dict[str, Line]]:
    """Raises what keeps any judge from starting, before any call is paid for."""
    console.print(f"Starting the judges: {', '.join(judges)}")
    providers = spec.by_provider(judges)
    needs_actors = any(spec.judges[j].local for j in judges) or any(
        spec.providers[p].actors for p in providers
    )
    async with AsyncExitStack() as stack:
        if session.is_private and calls < _CALLS_WORTH_RAY and not needs_actors:
            from jurybox.judging.providers import ApiJudges

            lines: dict[str, Line] = {}
            for name, own in providers.items():
                api = ApiJudges(spec.providers[name], own)
                stack.push_async_callback(api.close)
                lines |= dict.fromkeys(own, Line(api.ask, Quota(spec.providers[name])))
            yield lines
        else:
            from actors.fleet import Fleet

            fleet = Fleet(spec, judges, session)
            stack.push_async_callback(fleet.close)
            await fleet.start()
            yield fleet.lines
