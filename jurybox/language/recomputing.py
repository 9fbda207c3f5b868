"""Activation checkpointing that works through a cache, which transformers' own drops."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer


@contextmanager
def recomputing(decoder: torch.nn.Module) -> Iterator[None]:
    """Passes made within keep only each layer's input, and compute the rest again for the backward pass."""
    layers = [module for module in decoder.modules() if isinstance(module, GradientCheckpointingLayer)]
    for index, layer in enumerate(layers):
        layer.forward = partial(_forward, layer.forward, index)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _forward(forward: Callable[..., Any], index: int, *inputs: Any, **options: Any) -> Any:
    if (cache := options.pop("cache", None)) is None:
        return checkpoint(partial(forward, **options), *inputs, use_reentrant=False)
    # A layer writes to its cache, so each run of it starts from a copy of the state that the first one found.
    before, blank, count = cache.layers[index], copy.copy(cache), len(cache.layers)
    blank.layers, after, is_replay = [], [], False

    def run(*inputs: Any) -> Any:
        own = copy.copy(blank)
        own.layers = [_copied(before)] * count
        if not is_replay:
            after.append(own.layers[0])
        return forward(*inputs, cache=own, **options)

    output = checkpoint(run, *inputs, use_reentrant=False)
    cache.layers[index], is_replay = after.pop(), True
    return output


def _copied(layer: Any) -> Any:
    """Keys and values are only ever replaced, but recurrent layers change their states in place."""
    own = copy.copy(layer)
    for name, value in vars(layer).items():
        if isinstance(value, dict):
            setattr(own, name, {k: v.clone() if torch.is_tensor(v) else v for k, v in value.items()})
        elif torch.is_tensor(value) and not value.ndim:
            setattr(own, name, value.clone())
    return own
