"""Lines to judges over Ray actors."""

import asyncio
from collections.abc import Collection
from functools import partial

from actors.judges import api_judges, local_judges
from actors.pool import Pool
from actors.quota import SharedAccount
from cluster.placement import node_by_node
from cluster.session import Session
from jurybox.judging.collecting import Line
from jurybox.judging.quota import Quota
from jurybox.judging.sharing import account_name
from jurybox.spec import Provider, Spec

_LOCAL = Provider(concurrency=64)
_MOST_ACTORS = 32


class Fleet:
    def __init__(self, spec: Spec, judges: Collection[str], session: Session) -> None:
        hardware = session.connect()
        self.lines: dict[str, Line] = {}
        self._pools: list[Pool] = []
        for name, own in spec.by_provider(judges).items():
            provider = spec.providers[name]
            most = min(hardware.cpus - 1 if session.is_private else _MOST_ACTORS, provider.concurrency)
            make, first = partial(api_judges, provider, own), node_by_node(provider.actors or 1)
            self._pools.append(pool := Pool(make, first, provider.actors or most))
            lease = None if session.is_private else SharedAccount(account_name(spec, name)).lease
            self.lines |= dict.fromkeys(own, Line(pool.ask, Quota(provider, lease)))
        local = {judge: model for judge in judges if (model := spec.judges[judge].local)}
        models = list(dict.fromkeys(local.values()))
        hardware = session.devices() if local else hardware
        devices = min(len(models), hardware.gpus or 1)
        for device in range(devices):
            hosted = {judge: model for judge, model in local.items() if model in models[device::devices]}
            self._pools.append(pool := Pool(partial(local_judges, hosted), [hardware.one_device()]))
            self.lines |= {judge: Line(pool.ask, Quota(_LOCAL)) for judge in hosted}

    async def start(self) -> None:
        await asyncio.gather(*(pool.start() for pool in self._pools))

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self._pools))
