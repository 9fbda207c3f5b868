"""One actor for each provider account, found by name, so that every job on a cluster draws on one quota."""

import asyncio
from typing import Any

import ray

from cluster.placement import node_by_node
from jurybox.judging.sharing import Account, Claim, Share

_AccountActor = ray.remote(num_cpus=0, enable_task_events=False)(Account)


class SharedAccount:
    """The actor ends with the job that made it. Another makes it again, and claims restore its state."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._actor: Any = None

    async def lease(self, claim: Claim) -> Share:
        while True:
            try:
                self._actor = self._actor or await asyncio.to_thread(self._find)
                return await self._actor.lease.remote(claim)
            except (ray.exceptions.RayError, ValueError):  # ValueError: it died while it was looked up.
                self._actor = None
                await asyncio.sleep(0.1)

    def _find(self) -> Any:
        # Beside the driver, as losing that node ends the job anyway.
        named = {"name": f"quota-{self._name}", "namespace": "jurybox", "get_if_exists": True}
        return _AccountActor.options(**named, **node_by_node(1)[0]).remote()
