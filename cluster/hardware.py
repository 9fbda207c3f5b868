"""What a cluster has, and what its autoscaler may add."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from jurybox.errors import InputError

Resources = Mapping[str, float]
_MOST_CPUS_WOKEN = 64


@dataclass(frozen=True)
class Hardware:
    nodes: Sequence[Resources]  # Those that are up.
    groups: Sequence[tuple[Resources, float]] = ()  # Kinds of node, and how many of each there may be.

    @classmethod
    def of_cluster(cls) -> Self:
        import ray
        from ray._private.state import state

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        config = state.get_cluster_config()
        groups = [
            (dict(own.resources), math.inf if own.max_count < 0 else own.max_count)
            for own in (config.node_group_configs if config else ())
        ]
        return cls(nodes, [group for group in groups if group[1]])

    @property
    def cpus(self) -> int:
        return self._up("CPU") or self.cpus_a_node

    @property
    def most_cpus(self) -> int:
        """With every node that has no GPU added, within reason."""
        grown = sum(
            shape["CPU"] * most for shape, most in self.groups if shape.get("CPU") and not shape.get("GPU")
        )
        return int(max(self.cpus, min(grown, _MOST_CPUS_WOKEN)))

    @property
    def gpus(self) -> int:
        """Those that are up; or if there are none, what one new node would bring."""
        return self._up("GPU") or int(max((shape.get("GPU", 0) for shape, _ in self.groups), default=0))

    @property
    def cpus_a_node(self) -> int:
        """Of the largest node without a GPU, so that work on CPUs wakes none."""
        shapes = [*self.nodes, *(shape for shape, _ in self.groups)]
        plain = [shape for shape in shapes if shape.get("CPU") and not shape.get("GPU")]
        return max(int(shape.get("CPU", 1)) for shape in plain or shapes) or 1

    def one_device(self, sharers: int = 1) -> dict[str, float]:
        """What a copy of a model asks for: a GPU where there can be any, else its share of a node's cores."""
        return {"num_gpus": 1} if self.gpus else {"num_cpus": self.cpus_a_node // sharers or 1 / sharers}

    def beyond_this_node(self) -> dict[str, float]:
        """The cheapest request that only a new node can meet, if there is any."""
        for name, option in (("CPU", "num_cpus"), ("GPU", "num_gpus")):
            here = max(node.get(name, 0) for node in self.nodes)
            if any(shape.get(name, 0) >= here + 1 for shape, _ in self.groups):
                return {option: here + 1}
        return {}

    def require_room(self, request: Resources, count: int, setting: str) -> None:
        """Ray would wait for ever. `request` is in an actor's options."""
        need = {name.removeprefix("num_")[:3].upper(): amount for name, amount in request.items()}

        def fits(shape: Resources) -> int:
            return min(int(shape.get(name, 0) / amount + 1e-6) for name, amount in need.items())

        head = sum(fits(node) for node in self.nodes if "node:__internal_head__" in node)
        grown = head + sum(fits(shape) * most for shape, most in self.groups if fits(shape))
        if count > (room := max(sum(map(fits, self.nodes)), grown)):
            each = " and ".join(f"{amount:g} {name}" for name, amount in need.items())
            raise InputError(
                f"{setting} asks for {count} with {each} each, but there can be room for only {room:g}."
            )

    def _up(self, name: str) -> int:
        return int(sum(node.get(name, 0) for node in self.nodes))
