"""Sentence embeddings: a transformers encoder's states, averaged over the tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel

from jurybox.language.loading import load_model, load_tokenizer

_BATCH, _MOST_TOKENS = 64, 256


@torch.inference_mode()
def embed(texts: Sequence[str], name: str) -> np.ndarray:
    tokenizer, model = load_tokenizer(name), load_model(name, AutoModel)
    order, parts = np.argsort([len(text) for text in texts]), []  # Like lengths need little padding.
    for start in range(0, len(texts), _BATCH):
        own = [texts[row] for row in order[start : start + _BATCH]]
        batch = tokenizer(own, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
        mask = batch.to(model.device)["attention_mask"][..., None]
        parts.append(((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)).float().cpu().numpy())
    return np.concatenate(parts)[np.argsort(order)]
