"""The nodes that are up, and what fits on them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Resources = Mapping[str, float]


class Hardware(NamedTuple):
    nodes: Sequence[Resources]

    @property
    def cpus(self) -> int:
        return int(sum(node.get("CPU", 0) for node in self.nodes))

    @property
    def gpus(self) -> int:
        return int(sum(node.get("GPU", 0) for node in self.nodes))

    @property
    def cpus_a_node(self) -> int:
        """Of the largest node."""
        return int(max(node.get("CPU", 0) for node in self.nodes))

    def one_device(self, sharers: int = 1) -> dict[str, float]:
        """What a copy of a model asks for: a GPU where there are any, else its share of a node's cores."""
        if self.gpus:
            return {"num_gpus": 1}
        return {"num_cpus": self.cpus_a_node // sharers or 100 * self.cpus_a_node // sharers / 100}

    def holds(self, each: Resources, count: int) -> bool:
        fits = (
            min(int(node.get(name, 0) / need + 1e-6) for name, need in each.items()) for node in self.nodes
        )
        return sum(fits) >= count
