"""Loading a language model and its tokenizer."""

from typing import Any

import torch
import transformers

from jurybox.errors import InputError

transformers.logging.disable_progress_bar()


def load_model(name: str, kind: Any = transformers.AutoModelForCausalLM) -> Any:
    """On a GPU in bfloat16 where there is one, else in float32."""
    on_gpu = torch.cuda.is_available()
    model = _load(kind, name, dtype=torch.bfloat16 if on_gpu else torch.float32)
    return model.to("cuda" if on_gpu else "cpu").eval()


def load_tokenizer(name: str) -> Any:
    return _load(transformers.AutoTokenizer, name)


def context_length(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1 << 20


def _load(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {name!r}: {error}") from error
