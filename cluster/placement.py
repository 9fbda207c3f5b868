"""Placing actors that mostly wait, and so ask for no core."""

from itertools import cycle, islice
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_TOKEN = {"memory": 1 << 20}  # Ray places an actor that asks for nothing at random.


def node_by_node(count: int) -> list[dict[str, Any]]:
    """Actor options, starting with this process's node. An actor whose node is gone goes elsewhere."""
    here = ray.get_runtime_context().get_node_id()
    nodes = [here, *(node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != here)]
    chosen = islice(cycle(nodes), count)
    return [
        {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=True), **_TOKEN} for node in chosen
    ]
