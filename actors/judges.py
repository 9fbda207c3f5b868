"""The actors that call judges. They are set up in `start`, whose errors reach the caller intact."""

import asyncio
from collections.abc import Mapping
from typing import Any

import ray

from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.judging.pacing import Paced
from jurybox.spec import Judge, Provider


class _Api:
    async def start(self, provider: Provider, judges: Mapping[str, Judge], quota: Any) -> None:
        from jurybox.judging.providers import ApiJudges

        self._paced = Paced(ApiJudges(provider, judges).ask, quota.reserve.remote, quota.settle.remote)

    async def ask(self, request: Request) -> Reply | Failure:
        return await self._paced.ask(request)


class _Local:
    """The local models that share one device."""

    async def start(self, models: Mapping[str, str]) -> None:
        from jurybox.judging.local import LocalModel

        loaded = {name: LocalModel(name) for name in set(models.values())}
        self._models = {judge: loaded[name] for judge, name in models.items()}
        self._turn = asyncio.Lock()

    async def ask(self, request: Request) -> Reply | Failure:
        return await self._models[request.judge].ask(request, self._turn)


# The caller bounds the calls in flight, so the actors set no real cap of their own.
ApiActor = ray.remote(num_cpus=0, max_concurrency=1_000_000, scheduling_strategy="SPREAD")(_Api)
LocalActor = ray.remote(max_concurrency=1_000_000)(_Local)
