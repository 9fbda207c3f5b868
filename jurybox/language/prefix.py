"""Read a prefix once, then run many continuations of it. Gradients flow through the prefix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, LinearAttentionLayer

from jurybox.language.passes import LayerState, Pass, Span

Tokens = Sequence[int]

# Families whose shared-prefix results are tested against full prompts. Others run full prompts.
PACKED_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
FORKED_FAMILIES = ("qwen3_5_text",)

_TOKENS_A_SPAN = 1024  # Attention among one prefix's continuations is quadratic in this.
_PADDED_TOKENS_A_PASS = 8192
_SPARE_SHARE = 16  # Behind a prefix is room for a few cases, so that one case never copies it.


@dataclass(frozen=True, eq=False)
class Prefix:
    """Only one pass at a time may use it, as passes write to its spare room."""

    tokens: Tokens
    read: int = 0  # How many of the tokens the layers have seen.
    layers: dict[int, LayerState] = field(default_factory=dict)  # Empty where full prompts are run.

    @property
    def is_whole(self) -> bool:
        return self.read == len(self.tokens)

    @property
    def bytes(self) -> int:
        return 40 * len(self.tokens) + sum(own.nbytes for state in self.layers.values() for own in state)


Continued = tuple[Prefix, Sequence[Tokens]]


def shares_prefixes(config: Any) -> bool:
    return config.model_type in PACKED_FAMILIES + FORKED_FAMILIES and all(
        type(layer) in (DynamicLayer, LinearAttentionLayer) for layer in DynamicCache(config=config).layers
    )


def read_prefix(model: Any, tokens: Tokens) -> Prefix:
    return read_on(model, Prefix(tokens), len(tokens))


def read_on(model: Any, prefix: Prefix, most: int) -> Prefix:
    """The prefix with up to `most` more of its tokens read."""
    whole, start = len(prefix.tokens), prefix.read
    if not (whole and shares_prefixes(model.config)):
        return Prefix(prefix.tokens, whole)
    tokens = torch.tensor([prefix.tokens[start : start + most]])
    size = tokens.shape[1]
    span = Span(prefix.layers, start, torch.ones(size, size, dtype=torch.bool, device=model.device).tril())
    _, layers = Pass([span], whole + whole // _SPARE_SHARE).run(
        model, tokens, start + torch.arange(size)[None]
    )
    return Prefix(prefix.tokens, start + size, layers)


def next_token_logits(model: Any, continued: Sequence[Continued], among: Tokens) -> torch.Tensor:
    """Logits [suffix, token] of the tokens `among` after each prefix and each of its suffixes, in float32."""
    if not all(prefix.layers for prefix, _ in continued):
        whole = [[*prefix.tokens, *suffix] for prefix, suffixes in continued for suffix in suffixes]
        hidden = torch.cat([_run_whole(model, part) for part in _parts(whole)])
    else:
        parts = [(prefix, part) for prefix, suffixes in continued for part in _parts(suffixes)]
        hidden = (_run_packed if model.config.model_type in PACKED_FAMILIES else _run_forked)(model, parts)
    head, rows = model.get_output_embeddings(), list(among)
    bias = None if head.bias is None else head.bias[rows].float()
    logits = torch.nn.functional.linear(hidden.float(), head.weight[rows].float(), bias)
    # What some families do to their logits after the head.
    config = model.config.get_text_config()
    logits = (
        logits * (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    )
    return (
        (logits / cap).tanh() * cap if (cap := getattr(config, "final_logit_softcapping", None)) else logits
    )


def _parts(sequences: Sequence[Tokens]) -> Iterator[Sequence[Tokens]]:
    start = size = 0
    for end, tokens in enumerate(sequences):
        if end > start and size + len(tokens) > _TOKENS_A_SPAN:
            yield sequences[start:end]
            start, size = end, 0
        size += len(tokens)
    yield sequences[start:]


def _run_packed(model: Any, parts: Sequence[Continued]) -> torch.Tensor:
    """All in one row. Each prefix's suffixes form a tree, in which a token sees only its ancestors."""
    spans, tokens, ends = [], list[int](), []
    for prefix, suffixes in parts:
        nodes: dict[tuple[int, int], int] = {}
        paths = []
        for suffix in suffixes:
            node = -1
            paths.append([node := nodes.setdefault((node, token), len(nodes)) for token in suffix])
        sees = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
        for path in map(torch.tensor, paths):
            sees[path[:, None], path] = True
        spans.append(Span(prefix.layers, prefix.read, sees.tril()))
        ends += [len(tokens) + path[-1] for path in paths]
        tokens += [token for _, token in nodes]
    positions = torch.cat([span.start - 1 + span.sees.sum(1) for span in spans])
    return Pass(spans).run(model, torch.tensor([tokens]), positions[None])[0][0, ends]


def _run_forked(model: Any, parts: Sequence[Continued]) -> torch.Tensor:
    """A row for each suffix, since a mask cannot part recurrent states. Rows of a like length go together."""
    rows = [(number, suffix) for number, (_, suffixes) in enumerate(parts) for suffix in suffixes]
    passes: list[list[int]] = []
    width = 0
    for row in sorted(range(len(rows)), key=lambda row: -len(rows[row][1])):
        if (
            not passes
            or width > 2 * max(len(rows[row][1]), 64)
            or width * len(passes[-1]) >= _PADDED_TOKENS_A_PASS
        ):
            passes.append([])
            width = len(rows[row][1])
        passes[-1].append(row)
    hidden = []
    for own in passes:
        own.sort()
        tokens, spans = _padded([rows[row][1] for row in own]), []
        causal = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).tril()
        for number, group in groupby(rows[row][0] for row in own):
            prefix, count = parts[number][0], len(list(group))
            spans.append(Span(prefix.layers, prefix.read, torch.block_diag(*[causal] * count), count))
        starts = torch.tensor([span.start for span in spans for _ in range(span.rows)])
        states, _ = Pass(spans).run(model, tokens, starts[:, None] + torch.arange(tokens.shape[1]))
        hidden.append(states[range(len(own)), [len(rows[row][1]) - 1 for row in own]])
    return torch.cat(hidden)[torch.tensor([row for own in passes for row in own]).argsort()]


def _run_whole(model: Any, prompts: Sequence[Tokens]) -> torch.Tensor:
    hidden = model.base_model(input_ids=_padded(prompts).to(model.device), use_cache=False).last_hidden_state
    return hidden[range(len(prompts)), [len(tokens) - 1 for tokens in prompts]]


def _padded(sequences: Sequence[Tokens]) -> torch.Tensor:
    """On the right, where a causal model cannot see it."""
    return pad_sequence([torch.tensor(tokens) for tokens in sequences], batch_first=True)
