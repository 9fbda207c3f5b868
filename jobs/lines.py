"""Reaching a job's judges: from this process where the work is small, else through Ray actors."""

import math
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from cluster.session import Session
from jobs.progress import console
from jurybox.judging.collecting import Line
from jurybox.judging.quota import Quota
from jurybox.spec import Spec

_SECONDS_WORTH_RAY = 30  # Of CPU time.
_QUICKEST_CALL_SECONDS = 0.2
_DIRECT_CPU_SECONDS, _TRANSLATED_CPU_SECONDS = 0.0004, 0.006


@asynccontextmanager
async def open_lines(
    spec: Spec, calls: Mapping[str, int], session: Session
) -> AsyncIterator[dict[str, Line]]:
    """Raises what keeps any judge from starting, before any call is paid for."""
    console.print(f"Starting the judges: {', '.join(calls)}")
    async with AsyncExitStack() as stack:
        if session.is_private and not _needs_actors(spec, calls):
            from jurybox.judging.providers import ApiJudges

            lines: dict[str, Line] = {}
            for name, own in spec.by_provider(calls).items():
                api = ApiJudges(spec.providers[name], own)
                stack.push_async_callback(api.close)
                lines |= dict.fromkeys(own, Line(api.ask, Quota(spec.providers[name])))
            yield lines
        else:
            from actors.fleet import Fleet

            fleet = Fleet(spec, calls, session)
            stack.push_async_callback(fleet.close)
            await fleet.start()
            yield fleet.lines


def _needs_actors(spec: Spec, calls: Mapping[str, int]) -> bool:
    """On one machine, API judges gain from actors only if their limits allow more than a core's work."""
    providers = spec.by_provider(calls)
    if any(spec.judges[judge].local for judge in calls) or any(spec.providers[p].actors for p in providers):
        return True
    cores = seconds = 0.0
    for name, own in providers.items():
        provider = spec.providers[name]
        is_direct = all(str(judge.model).startswith("openai/") for judge in own.values())
        a_call = _DIRECT_CPU_SECONDS if is_direct else _TRANSLATED_CPU_SECONDS
        cores += a_call * min((provider.rpm or math.inf) / 60, provider.concurrency / _QUICKEST_CALL_SECONDS)
        seconds += a_call * sum(calls[judge] for judge in own)
    return cores > 1 and seconds > _SECONDS_WORTH_RAY and (os.cpu_count() or 1) > 2
