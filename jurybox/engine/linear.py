"""A backbone's linear maps as scoring wants them: with adapters merged or switched, and packed for a CPU."""

import platform
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.functional import linear
from transformers.pytorch_utils import Conv1D

Update = tuple[torch.Tensor, torch.Tensor]  # LoRA's A and B.
_TYPICAL_TOKENS = 64


def merge(layer: Any, update: Update, random: torch.Generator) -> None:
    change = update[1].to(layer.weight.device) @ update[0].to(layer.weight.device)
    exact = layer.weight.float() + (change.T if isinstance(layer, Conv1D) else change)
    if layer.weight.dtype == torch.bfloat16:
        # The nearest bfloat16 is mostly the old weight. Rounding at random keeps the change on average.
        noise = torch.randint(1 << 16, exact.shape, generator=random, dtype=torch.int32, device=exact.device)
        exact = ((exact.contiguous().view(torch.int32) + noise) & -(1 << 16)).view(torch.float32)
    layer.weight.data = exact.to(layer.weight.dtype)


class Switched(torch.nn.Module):
    """Adds the update of whichever adapter `switch.adapter` names."""

    def __init__(self, base: Any, updates: dict[int, Update], switch: SimpleNamespace, like: Any) -> None:
        super().__init__()
        self.base, self._switch = base, switch
        self._updates = {n: [half.to(like.device, like.dtype) for half in own] for n, own in updates.items()}

    @property
    def weight(self) -> torch.Tensor:
        return self.base.weight

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if (update := self._updates.get(self._switch.adapter)) is None:
            return self.base(inputs)
        return self.base(inputs) + linear(linear(inputs.to(update[0].dtype), update[0]), update[1])


class Packed(torch.nn.Module):
    """Weights in oneDNN's own layout, which it would otherwise make anew for every product."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_TOKENS)
        self._bias = None if layer.bias is None else layer.bias.detach()

    @staticmethod
    def suits(model: Any) -> bool:
        is_x86 = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()
        return (
            is_x86
            and model.device.type == "cpu"
            and (model.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = inputs.to(self._weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
