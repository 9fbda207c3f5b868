"""Loading a language model and its tokenizer."""

from typing import Any

import torch
import transformers

from jurybox.errors import InputError

transformers.logging.disable_progress_bar()
_NARROWEST_IN_BF16 = 256


def load_model(
    name: str, kind: Any = transformers.AutoModelForCausalLM, bf16: bool | None = None, **options: Any
) -> Any:
    """On a GPU where there is one; by default in bfloat16 there, else in float32."""
    on_gpu = torch.cuda.is_available()
    dtype = torch.bfloat16 if (on_gpu if bf16 is None else bf16) else torch.float32
    return load(kind, name, dtype=dtype, **options).to("cuda" if on_gpu else "cpu").eval()


def gains_from_bf16(config: Any) -> bool:
    """On this CPU. A narrow model's time goes on other things than products."""
    is_wide = getattr(config.get_text_config(), "hidden_size", 0) >= _NARROWEST_IN_BF16
    return is_wide and bool(torch.cpu._is_avx512_bf16_supported())


def load_tokenizer(name: str) -> Any:
    return load(transformers.AutoTokenizer, name)


def context_length(config: Any) -> int:
    return getattr(config.get_text_config(), "max_position_embeddings", None) or 1 << 20


def load(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {name!r}: {str(error)[:600]}") from error
