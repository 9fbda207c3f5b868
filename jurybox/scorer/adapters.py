"""LoRA adapters: a fresh one for each stage, saved together as one."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors.torch import save_file
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from jurybox.scorer.saved import WEIGHTS, adapted_map

Weights = dict[str, torch.Tensor]


class Adapters:
    """A model's adapters, of which only the newest trains.

    Earlier ones stay beside the weights, which equals merging them. In bfloat16 a merge would round most of a
    small adapter away.
    """

    def __init__(
        self, model: Any, rank: int, share_of_layers: float = 1, modules: Sequence[str] = ()
    ) -> None:
        """On the linear maps of the language model's last layers: all, or those in `modules`."""
        layers = [m for m in model.get_decoder().modules() if isinstance(m, GradientCheckpointingLayer)]
        last = {
            id(m) for layer in layers[-math.ceil(share_of_layers * len(layers)) :] for m in layer.modules()
        }
        maps = {
            n: m
            for n, m in model.named_modules()
            if isinstance(m, torch.nn.Linear | Conv1D) and id(m) in last
        }
        names = [name for name in maps if name.rpartition(".")[2] in modules] or list(maps)
        is_transposed = any(isinstance(module, Conv1D) for module in maps.values())
        self._config = peft.LoraConfig(
            r=rank, lora_alpha=rank, target_modules=names or "all-linear", fan_in_fan_out=is_transposed
        )
        self.kinds = sorted({name.rpartition(".")[2] for name in maps})
        self._model, self._names = model, list[str]()

    def add(self, name: str) -> list[torch.Tensor]:
        """Returns the parameters to train."""
        if self._names:
            self._adapted.add_adapter(name, self._config)
        else:
            self._adapted: Any = peft.get_peft_model(self._model, self._config, name)
        self._names.append(name)
        self._adapted.base_model.set_adapter(self._names)
        for key, parameter in self._model.named_parameters():
            parameter.requires_grad = "lora_" in key and f".{name}." in key
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
        return [parameter for parameter in self._model.parameters() if parameter.requires_grad]

    def snapshot(self) -> Weights:
        weights = peft.get_peft_model_state_dict(
            self._adapted, adapter_name=self._names[-1], save_embedding_layers=False
        )
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}

    def restore(self, weights: Weights) -> None:
        peft.set_peft_model_state_dict(self._adapted, weights, self._names[-1])


def save_stacked(stages: Sequence[Weights], backbone: str, revision: str | None, folder: Path) -> None:
    """B1 A1 + B2 A2 = [B1 B2] [A1; A2], so the stages make one plain adapter of the untouched backbone."""
    stacked = {
        name: torch.cat([weights[name] for weights in stages], dim=0 if ".lora_A." in name else 1)
        for name in stages[0]
    }
    downs = {name: tensor for name, tensor in stacked.items() if ".lora_A." in name}
    rank = len(next(iter(downs.values())))
    peft.LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=[adapted_map(name) for name in downs],
        task_type="CAUSAL_LM",
        base_model_name_or_path=backbone,
        revision=revision,
    ).save_pretrained(str(folder))
    save_file(stacked, folder / WEIGHTS)
