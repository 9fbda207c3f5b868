"""One forward pass over the continuations of many prefixes, in transformers' own model code.

A pass takes the place of the model's cache and of its attention function. It reads each prefix's state where
it lies, so nothing is padded to another's length.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers
from torch.nn import functional
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from jurybox.language.attention import Attention

# Keys and values [head, position, width] with room behind them; or convolution inputs and a recurrent state.
LayerState = tuple[torch.Tensor, torch.Tensor]
_ATTENTION = "shared_prefixes"


class Span(NamedTuple):
    """The tokens of a pass that follow one prefix. They lie together, row after row."""

    past: dict[int, LayerState]  # By layer. Empty at the start of a text.
    start: int  # The prefix's length.
    sees: torch.Tensor  # [token, token]: which of its own tokens each one attends to.
    rows: int = 1


class Pass:
    def __init__(self, spans: Sequence[Span], capacity: int | None = None) -> None:
        """With a `capacity` in positions, the state after the only span is kept."""
        self._spans, self._capacity = spans, capacity
        self._attentions = [Attention(span.start, span.sees) for span in spans]
        self._kept: dict[int, LayerState] = {}
        self._in_place = not torch.is_grad_enabled()

    def run(
        self, model: Any, tokens: torch.Tensor, positions: torch.Tensor
    ) -> tuple[torch.Tensor, dict[int, LayerState]]:
        """The last hidden states, and what was kept."""
        model.config._attn_implementation = _ATTENTION
        is_hybrid = "linear_attention" in (getattr(model.config, "layer_types", None) or ())
        hidden = model.base_model(
            input_ids=tokens.to(model.device),
            position_ids=positions.to(model.device),
            # A ready mask keeps the model from building one.
            attention_mask=dict.fromkeys(model.config.layer_types) if is_hybrid else torch.empty(1, 1, 0, 0),
            cache=self if is_hybrid else None,
            use_cache=False,
            shared_pass=self,
        ).last_hidden_state
        kept, self._kept, self._capacity = self._kept, {}, None  # A recomputed layer keeps nothing.
        return hidden, kept

    def attend(self, layer: int, *inputs: torch.Tensor, scale: float) -> torch.Tensor:
        """From queries, keys and values [row, head, position, width]."""
        rows, heads, length, width = inputs[0].shape
        flat = [own.transpose(0, 1).flatten(1, 2) for own in inputs]
        first, outputs = 0, []
        for span, attention in zip(self._spans, self._attentions, strict=True):
            size = len(span.sees)
            queries, keys, values = (own[:, first : first + size] for own in flat)
            past = span.past.get(layer, (None, None))
            keys, values = self._joined(past[0], span.start, keys), self._joined(past[1], span.start, values)
            if self._capacity is not None:
                self._kept[layer] = keys, values
            outputs.append(
                attention(queries, keys[:, : span.start + size], values[:, : span.start + size], scale)
            )
            first += size
        return torch.cat(outputs).view(rows, length, heads, width)

    def _joined(self, past: torch.Tensor | None, start: int, new: torch.Tensor) -> torch.Tensor:
        """The past and then the new positions. They go into the past's spare room if that holds them."""
        end = start + new.shape[1]
        if self._in_place and past is None and self._capacity:
            past = new.new_empty(len(new), self._capacity, new.shape[2])
        if past is None:
            return new
        if not self._in_place or end > past.shape[1]:
            return torch.cat([past[:, :start], new], 1)
        past[:, start:end] = new
        return past

    def _states(self, layer: int, part: int) -> torch.Tensor | None:
        """Every row needs its own copy. They are made a layer at a time, and dropped after it."""
        if not self._spans[0].past:
            return None
        own = [(span.past[layer][part], span.rows) for span in self._spans]
        return torch.cat([state.expand(rows, *state.shape[1:]) for state, rows in own])

    # The rest is what a hybrid model's layers ask of a cache.

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> LayerState:
        return keys, values

    def get_conv_state(self, *_: Any, **__: Any) -> None:
        return None  # Or the layer would overwrite it for a single token.

    def update_conv_state(
        self, inputs: torch.Tensor, layer: int, conv_kernel_size: int, **_: Any
    ) -> torch.Tensor:
        past = self._states(layer, 0)
        whole = (
            functional.pad(inputs, (conv_kernel_size, 0)) if past is None else torch.cat([past, inputs], 2)
        )
        self._latest_inputs = None if self._capacity is None else whole[:, :, -conv_kernel_size:].clone()
        return whole

    def get_recurrent_state(self, layer: int, **_: Any) -> torch.Tensor | None:
        return self._states(layer, 1)

    def get_recurrent_states_to_keep(self, _: int) -> int:
        return 0

    def update_recurrent_state(self, state: torch.Tensor, layer: int) -> None:
        if self._latest_inputs is not None:
            self._kept[layer], self._latest_inputs = (self._latest_inputs, state), None


def _attention(module: Any, *inputs: Any, shared_pass: Pass | None = None, **options: Any) -> Any:
    if shared_pass is None:
        return sdpa_attention_forward(module, *inputs, **options)
    return shared_pass.attend(module.layer_idx, *inputs[:3], scale=options["scaling"]), None


transformers.AttentionInterface.register(_ATTENTION, _attention)
transformers.AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
