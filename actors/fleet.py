"""The library's `ask` over Ray actors."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import ray

from actors.judges import ApiActor, LocalActor
from actors.quota import QuotaActor
from cluster.session import Hardware
from cluster.tasks import users_cause
from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.spec import Spec

_CALLS_AN_ACTOR = 5000  # Enough to repay the seconds that importing litellm takes.
_SEATS_AN_ACTOR = 16


class Fleet:
    def __init__(self, spec: Spec, judges: Sequence[str], calls_a_judge: int, hardware: Hardware) -> None:
        self._actors: list[Any] = []
        self._spec = spec
        self._quotas: dict[str | None, Any] = {}
        self._routes: dict[str, Iterator[Any]] = {}
        self._starts: list[Any] = []
        for name, provider in spec.providers.items():
            if own := {judge: spec.judges[judge] for judge in judges if spec.judges[judge].provider == name}:
                by_work = math.ceil(calls_a_judge * len(own) / _CALLS_AN_ACTOR)
                count = min(
                    by_work, math.ceil(provider.concurrency / _SEATS_AN_ACTOR), max(hardware.cpus - 1, 1)
                )
                self._quotas[name] = quota = QuotaActor.remote(provider)
                self._add([ApiActor.remote() for _ in range(count)], list(own), provider, own, quota)
        local = {judge: model for judge in judges if (model := spec.judges[judge].local)}
        models = list(dict.fromkeys(local.values()))
        devices = min(len(models), hardware.gpus or 1)
        for device in range(devices):
            hosted = {judge: model for judge, model in local.items() if model in models[device::devices]}
            self._add([LocalActor.options(**hardware.one_device()).remote()], list(hosted), hosted)

    async def ready(self) -> None:
        """Raises what keeps any judge from starting, before any call is paid for."""
        try:
            await asyncio.gather(*self._starts)
        except ray.exceptions.RayTaskError as error:
            raise users_cause(error) from None

    async def ask(self, request: Request) -> Reply | Failure:
        try:
            return await next(self._routes[request.judge]).ask.remote(request)
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError) as error:
            if quota := self._quotas.get(self._spec.judges[request.judge].provider):
                quota.close.remote()  # Its seats are gone, and the other actors would wait for them.
            return Failure("fatal", f"its Ray actor was lost ({type(error).__name__})")

    def stop_sending(self) -> None:
        for quota in self._quotas.values():
            quota.close.remote()

    def close(self) -> None:
        for actor in [*self._actors, *self._quotas.values()]:
            ray.kill(actor)

    def _add(self, actors: list[Any], judges: list[str], *settings: object) -> None:
        self._actors += actors
        self._starts += [actor.start.remote(*settings) for actor in actors]
        self._routes |= dict.fromkeys(judges, cycle(actors))
