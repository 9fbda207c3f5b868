"""LoRA adapters: a fresh one for each stage, saved together as one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors.torch import save_file

Weights = dict[str, torch.Tensor]


def attach(model: Any, rank: int) -> Any:
    config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear", task_type="CAUSAL_LM")
    return peft.get_peft_model(model, config)


def snapshot(adapted: Any) -> Weights:
    weights = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}


def merge(adapted: Any, weights: Weights) -> Any:
    peft.set_peft_model_state_dict(adapted, weights)
    return adapted.merge_and_unload()


def save_stacked(stages: Sequence[Weights], backbone: str, folder: Path) -> None:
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
    ).save_pretrained(str(folder))
    save_file(stacked, folder / "adapter_model.safetensors")
