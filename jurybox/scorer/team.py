"""Training workers as one sum. A team is this process alone, or an initialised `torch.distributed` group."""

from collections.abc import Sequence

import torch
from torch import distributed


class Team:
    def __init__(self, group_workers: int = 1) -> None:
        together = distributed.is_initialized()
        self.rank, self.size = (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
        self.group_workers = group_workers
        self.crews = self.size // group_workers  # Each crew works on a comparison group of its own.
        self.crew, self.seat = divmod(self.rank, group_workers)

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def whole_group(self, own: torch.Tensor, most: int) -> torch.Tensor:
        """A crew's scores, from each member's own with zeros elsewhere. Gradients flow to the own alone.

        Every member then takes the whole group's loss, and their gradients add up to that loss's.
        """
        if self.group_workers == 1:
            return own
        everyone = own.new_zeros(self.crews, most)
        everyone[self.crew, : len(own)] = own.detach()
        return own + (self.sum(everyone)[self.crew, : len(own)] - own.detach())

    def sum_gradients(self, parameters: Sequence[torch.Tensor]) -> None:
        # Not DistributedDataParallel, which expects one forward pass for each backward pass.
        gradients = [torch.zeros_like(own) if own.grad is None else own.grad for own in parameters]
        total = self.sum(torch.cat([gradient.flatten() for gradient in gradients]))
        for own, part in zip(parameters, total.split([own.numel() for own in parameters]), strict=True):
            own.grad = part.view_as(own)
