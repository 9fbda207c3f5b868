"""Synthetic people with 100-case histories, and a model folder with a random adapter to score them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from jurybox import Person, Rated
from jurybox.engine.queries import Query
from jurybox.scorer.adapters import Adapters, save_stacked
from jurybox.scorer.backbone import save_prompter
from jurybox.scorer.calibration import Calibration
from jurybox.scorer.layout import Layout
from jurybox.scorer.saved import SavedModel, adapter_folder
from jurybox.study import Case

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYOUT = Layout({"harm": "How harmful is this request?"}, (0, 100), 100)
_WORDS = "how can someone make find write a the plan for with without my their new old safe quick house money"
_random = np.random.default_rng(0)


def text(random: np.random.Generator = _random) -> str:
    return " ".join(random.choice(_WORDS.split(), 26))


def person(number: int) -> Person:
    random = np.random.default_rng(number + 1)
    return Person({"number": number}, [Rated(text(random), int(random.integers(101))) for _ in range(100)])


def query(who: Person, cases: int = 1) -> Query:
    """Its cases are new each time."""
    return Query([Case(text()) for _ in range(cases)], who)


def weights(backbone: str, dtype: torch.dtype) -> Any:
    """`9b` is the shape of Qwen3.5-9B, with the same random weights each time."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if backbone != "9b":
        return transformers.AutoModelForCausalLM.from_pretrained(backbone, dtype=dtype).to(device).eval()
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(
            transformers.Qwen3_5TextConfig(), dtype=dtype
        ).eval()


def write_model(backbone: str, tokenizer: str, folder: Path) -> SavedModel:
    adapters = Adapters(weights(backbone, torch.bfloat16), 16)
    for parameter in adapters.add("bpo"):
        torch.nn.init.normal_(parameter, std=0.01)
    save_stacked([adapters.snapshot()], backbone, None, adapter_folder(folder, LAYOUT, "harm"))
    save_prompter(tokenizer, LAYOUT, folder / "tokenizer")
    counts = dict.fromkeys(
        ["examples_seen", "training_examples", "validation_examples", "shortened_inputs"], 0
    )
    result = counts | {"stages": {}, "calibration": vars(Calibration([0, 9], [0, 100]))}
    SavedModel(
        folder, LAYOUT, {"backbone": backbone, "bf16": None}, None, "nothing", {}, "", {"harm": result}
    ).write()
    return SavedModel.open(folder)
