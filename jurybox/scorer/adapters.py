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

Weights = dict[str, torch.Tensor]


def attach(model: Any, rank: int, share_of_layers: float = 1, modules: Sequence[str] = ()) -> Any:
    """To the linear maps of the last layers of the language model. Gradients stop at the first of them.

    Only maps named in `modules` are adapted, unless the model has none of those names.
    """
    layers = [m for m in model.get_decoder().modules() if isinstance(m, GradientCheckpointingLayer)]
    adapted = {
        id(m) for layer in layers[-math.ceil(share_of_layers * len(layers)) :] for m in layer.modules()
    }
    names = [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and id(module) in adapted
    ]
    names = [name for name in names if name.rpartition(".")[2] in modules] or names
    is_transposed = any(isinstance(module, Conv1D) for module in model.modules())
    config = peft.LoraConfig(
        r=rank, lora_alpha=rank, target_modules=names or "all-linear", fan_in_fan_out=is_transposed
    )
    return peft.get_peft_model(model, config)


def snapshot(adapted: Any) -> Weights:
    weights = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}


def restore(adapted: Any, weights: Weights) -> None:
    peft.set_peft_model_state_dict(adapted, weights)


def merge(adapted: Any, weights: Weights) -> None:
    """Into the model that it was attached to."""
    restore(adapted, weights)
    adapted.merge_and_unload()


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
        target_modules=[name.removeprefix("base_model.model.").split(".lora_A.")[0] for name in downs],
        task_type="CAUSAL_LM",
        base_model_name_or_path=backbone,
        revision=revision,
    ).save_pretrained(str(folder))
    save_file(stacked, folder / "adapter_model.safetensors")
