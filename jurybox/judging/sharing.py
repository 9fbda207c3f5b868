"""Dividing one provider account between the jobs that use it. Each leases a share, and paces itself."""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable
from functools import reduce
from typing import NamedTuple

from jurybox.judging.exchange import Limits
from jurybox.spec import Judge, Provider, Spec

LEASE_SECONDS = 5


class Share(NamedTuple):
    seats: int  # Calls in flight.
    pace: float  # The fraction of the limits.
    limits: Limits


class Claim(NamedTuple):
    job: str
    has_work: bool
    concurrency: int
    holding: Share  # What the job may be using now, and the limits that it knows of.


Lease = Callable[[Claim], Awaitable[Share]]


class Account:
    def __init__(self) -> None:
        self._claims: dict[str, tuple[float, Claim]] = {}

    async def lease(self, claim: Claim) -> Share:
        """An equal share, as far as the others have given theirs up, of the lowest limit that any knows."""
        now = asyncio.get_running_loop().time()
        self._claims = {
            job: (at, other)
            for job, (at, other) in self._claims.items()
            if job != claim.job and now - at < 2 * LEASE_SECONDS and (other.has_work or other.holding.seats)
        }
        others, held = [other for _, other in self._claims.values()], claim.holding
        limits = reduce(Limits.within, (other.holding.limits for other in others), held.limits)
        share = Share(0, 0, limits)
        if claim.has_work:
            concurrency = min(other.concurrency for other in (claim, *others))
            working = 1 + sum(other.has_work for other in others)
            seats = min(math.ceil(concurrency / working), concurrency - sum(o.holding.seats for o in others))
            pace = min(1 / working, 1 - sum(other.holding.pace for other in others))
            share = Share(max(seats, 0), pace if pace > 1e-6 else 0, limits)
        # Until its next claim, the job may be using the old share or the new.
        at_most = held._replace(seats=max(held.seats, share.seats), pace=max(held.pace, share.pace))
        self._claims[claim.job] = now, claim._replace(holding=at_most)
        return share


def account_name(spec: Spec, name: str) -> str:
    """Providers of different jobs are one account if they have the same server and the same key variable."""

    def account(name: str) -> tuple[str, str | None]:
        provider = spec.providers[name]
        if provider.api_base:
            return provider.api_base.rstrip("/"), provider.api_key_env
        judges = spec.by_provider(spec.judges).get(name, {})
        routes = " ".join(sorted({_route(*judge, provider) for judge in judges.items()}))
        return routes, provider.api_key_env or f"{routes.upper()}_API_KEY"

    # A spec that lists an account twice means separate quotas, as for models with limits of their own.
    is_split = [*map(account, spec.providers)].count(account(name)) > 1
    return hashlib.sha256(repr((account(name), is_split and name)).encode()).hexdigest()[:16]


def _route(name: str, judge: Judge, provider: Provider) -> str:
    route, is_named, _ = str(judge.model).partition("/")
    if is_named:
        return route
    from jurybox.judging.catalogue import route_of  # Importing litellm takes seconds.

    return route_of(name, judge, provider)[1]
