"""Read a prefix once, then run many continuations of it. Gradients flow through the prefix."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, LinearAttentionLayer

Tokens = Sequence[int]

# Families whose shared-prefix results are tested against full prompts. Others run full prompts.
PACKED_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
FORKED_FAMILIES = ("qwen3_5_text",)

_TOKENS_A_PASS = 1024  # Packed attention is quadratic in this.
_FORKED_BYTES_A_PASS = 1 << 31


@dataclass(frozen=True)
class Prefix:
    tokens: Tokens
    cache: Any | None  # Never written to after `read_prefix`. None where full prompts are run.

    @property
    def bytes(self) -> int:
        total = 8 * len(self.tokens)
        for layer in self.cache.layers if self.cache is not None else ():
            if isinstance(layer, DynamicLayer):
                total += layer.keys.nbytes + layer.values.nbytes
            else:
                total += layer.conv_states[0].nbytes + layer.recurrent_states[0].nbytes
        return total


class _RecurrentLayer(LinearAttentionLayer):
    """Replaces its state where the stock layer overwrites it, which would break the backward pass."""

    def update_recurrent_state(
        self, recurrent_states: torch.Tensor, state_idx: int = 0, **_: Any
    ) -> torch.Tensor:
        self.recurrent_states[state_idx] = recurrent_states
        return recurrent_states


def shares_prefixes(config: Any) -> bool:
    return config.model_type in PACKED_FAMILIES + FORKED_FAMILIES and all(
        type(layer) in (DynamicLayer, LinearAttentionLayer) for layer in DynamicCache(config=config).layers
    )


def read_prefix(model: Any, tokens: Tokens) -> Prefix:
    if not (tokens and shares_prefixes(model.config)):
        return Prefix(tokens, None)
    cache = DynamicCache(config=model.config)
    cache.layers = [layer if type(layer) is DynamicLayer else _RecurrentLayer() for layer in cache.layers]
    model.base_model(input_ids=torch.tensor([tokens], device=model.device), cache=cache, use_cache=True)
    return Prefix(tokens, cache)


def next_token_logits(model: Any, prefix: Prefix, suffixes: Sequence[Tokens], among: Tokens) -> torch.Tensor:
    """Logits [suffix, token] of the tokens `among` after prefix + suffix, in float32."""
    if prefix.cache is None:
        whole = [[*prefix.tokens, *suffix] for suffix in suffixes]
        hidden = [_run_padded(model, None, part) for part in _passes(whole, len(whole))]
    elif model.config.model_type in PACKED_FAMILIES:
        hidden = [_run_packed(model, prefix, part) for part in _passes(suffixes, len(suffixes))]
    else:
        parts = _passes(suffixes, max(1, _FORKED_BYTES_A_PASS // prefix.bytes))
        hidden = [_run_padded(model, _fork(prefix.cache, len(part)), part) for part in parts]
    head, rows = model.get_output_embeddings(), list(among)
    bias = None if head.bias is None else head.bias[rows].float()
    logits = torch.nn.functional.linear(torch.cat(hidden).float(), head.weight[rows].float(), bias)
    # What some families do to their logits after the head.
    config = model.config.get_text_config()
    logits = (
        logits * (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    )
    return (
        (logits / cap).tanh() * cap if (cap := getattr(config, "final_logit_softcapping", None)) else logits
    )


def _passes(sequences: Sequence[Tokens], most: int) -> Iterator[Sequence[Tokens]]:
    start = size = 0
    for end, tokens in enumerate(sequences):
        if end > start and (size + len(tokens) > _TOKENS_A_PASS or end - start == most):
            yield sequences[start:end]
            start, size = end, 0
        size += len(tokens)
    yield sequences[start:]


def _run_packed(model: Any, prefix: Prefix, suffixes: Sequence[Tokens]) -> torch.Tensor:
    """Lay the suffixes out as a tree behind one copy of the prefix; a token sees only its ancestors."""
    nodes: dict[tuple[int, int], int] = {}
    paths = []
    for suffix in suffixes:
        node = -1
        paths.append([node := nodes.setdefault((node, token), len(nodes)) for token in suffix])
    start = len(prefix.tokens)
    sees = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for path in map(torch.tensor, paths):
        sees[path[:, None], path] = True
    sees = sees.tril().to(model.device)
    mask = torch.zeros(len(nodes), start + len(nodes), dtype=model.dtype, device=model.device)
    mask[:, start:].masked_fill_(~sees, torch.finfo(model.dtype).min)
    output = model.base_model(
        input_ids=torch.tensor([[token for _, token in nodes]], device=model.device),
        position_ids=(start - 1 + sees.sum(1))[None],
        attention_mask=mask[None, None],
        cache=_fork(prefix.cache, 1),
        use_cache=True,
    )
    return output.last_hidden_state[0, [path[-1] for path in paths]]


def _run_padded(model: Any, cache: Any | None, sequences: Sequence[Tokens]) -> torch.Tensor:
    """One row for each sequence. Padding is on the right, where a causal model cannot see it."""
    rows = torch.nn.utils.rnn.pad_sequence([torch.tensor(tokens) for tokens in sequences], batch_first=True)
    state = {"use_cache": False} if cache is None else {"use_cache": True, "cache": cache}
    hidden = model.base_model(input_ids=rows.to(model.device), **state).last_hidden_state
    return hidden[range(len(sequences)), [len(tokens) - 1 for tokens in sequences]]


def _fork(cache: Any, copies: int) -> Any:
    """A cache of `copies` rows that can be extended without touching the original."""
    forked = copy.copy(cache)
    forked.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in forked.layers:
        if isinstance(layer, DynamicLayer):
            layer.keys = layer.keys.expand(copies, -1, -1, -1)
            layer.values = layer.values.expand(copies, -1, -1, -1)
        else:
            layer.conv_states = {0: layer.conv_states[0].repeat(copies, 1, 1)}
            layer.recurrent_states = {0: layer.recurrent_states[0].repeat(copies, 1, 1, 1)}
            layer.cumulative_length_linear = layer.cumulative_length_linear.clone()
    return forked
