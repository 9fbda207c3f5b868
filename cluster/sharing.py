"""Checking that the other nodes see a run folder."""

import secrets
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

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


def require_shared(folder: Place) -> None:
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    if not others:
        return
    (marker := folder / f".seen-{secrets.token_hex(8)}").write(b".")
    try:
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in others]
        asked = [_sees.options(scheduling_strategy=place).remote(marker) for place in places]
        for node, pending in zip(others, asked, strict=True):
            try:
                is_seen = ray.get(pending)
            except ray.exceptions.RayError:  # The node has gone.
                continue
            if not is_seen:
                raise InputError(
                    f"The node {node['NodeManagerAddress']} cannot see {folder}. Give --out a path "
                    "on storage that every node mounts, or an s3:// address that every node can read."
                )
    finally:
        marker.delete()
