"""Checking that the other nodes see a run folder."""

import secrets
import time
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.hardware import Hardware
from jurybox.errors import InputError
from jurybox.storage import Place

_LAG_SECONDS = 3  # A network file system may show a new file late.


@ray.remote(num_cpus=0)
def _sees(marker: Place) -> bool:
    deadline = time.monotonic() + _LAG_SECONDS
    try:
        while not marker.exists():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
    except OSError:
        return False
    return True


def require_shared(folder: Place, hardware: Hardware, *, wakes: bool) -> None:
    """Asks every node that is up. If that is only this one and it `wakes`, the autoscaler adds one to ask."""
    here = ray.get_runtime_context().get_node_id()
    others: dict[str, dict[str, Any]] = {
        node["NodeManagerAddress"] + f" ({node['NodeID'][-6:]})": {
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        }
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    }
    if wakes and not others and (request := hardware.beyond_this_node()):
        others["that was just added"] = request
    if not others:
        return
    (marker := folder / f".seen-{secrets.token_hex(8)}").write(b".")
    try:
        for name, pending in [(name, _sees.options(**own).remote(marker)) for name, own in others.items()]:
            try:
                is_seen = ray.get(pending)
            except ray.exceptions.RayError:  # The node has gone.
                continue
            if not is_seen:
                raise InputError(
                    f"The node {name} cannot see {folder}. Give --out a path on storage that every node "
                    "mounts, or an s3:// address that every node can read."
                )
    finally:
        marker.delete()
