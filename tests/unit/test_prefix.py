"""The shared prefix against each model's own forward pass on full prompts, in float32."""

from contextlib import nullcontext

import pytest
import torch

from jurybox.language.prefix import next_token_logits, read_prefix
from jurybox.language.recomputing import recomputing
from tests.tiny_models import tiny_model

AMONG = list(range(20, 30))
PREFIX = torch.randint(2, 512, (70,), generator=torch.Generator().manual_seed(0)).tolist()
SUFFIXES = [[5, 6, 7, 8], [9], [5, 6, 10, 11, 12], [5, 6], [5, 6, 7, 8], list(range(100, 170))]


def full_prompts(model, suffixes):
    return torch.stack([model(torch.tensor([PREFIX + suffix])).logits[0, -1, AMONG] for suffix in suffixes])


@pytest.mark.parametrize(
    ("family", "changes", "is_shared"),
    [
        ("llama", {}, True),
        ("qwen2", {}, True),
        ("qwen3", {}, True),
        ("qwen3_5_text", {}, True),
        ("mistral", {"sliding_window": None}, True),
        ("mistral", {"sliding_window": 16}, False),
        ("gpt2", {}, False),
        ("gemma2", {"final_logit_softcapping": 2.0}, False),
        ("granite", {"logits_scaling": 4.0}, False),
        ("cohere", {}, False),
    ],
)
@pytest.mark.parametrize("recompute", [False, True])
def test_scores_and_gradients_equal_full_prompts(family, changes, is_shared, recompute):
    model = tiny_model(family, **changes)
    with recomputing(model) if recompute else nullcontext():
        prefix = read_prefix(model, PREFIX)
        shared = next_token_logits(model, prefix, SUFFIXES, AMONG)
    assert (prefix.cache is not None) == is_shared
    full = full_prompts(model, SUFFIXES)
    torch.testing.assert_close(shared, full, atol=2e-5, rtol=0)
    gradients = [
        torch.autograd.grad(logits.square().mean(), list(model.parameters())) for logits in (shared, full)
    ]
    torch.testing.assert_close(*gradients, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
@torch.inference_mode()
def test_a_prefix_is_unchanged_by_use_and_many_cases_take_several_passes(family):
    model = tiny_model(family)
    prefix = read_prefix(model, PREFIX)
    many = [list(range(start, start + 150)) for start in range(2, 11)]
    for suffixes in ([[9]], many, SUFFIXES, [[9]]):
        shared = next_token_logits(model, prefix, suffixes, AMONG)
        torch.testing.assert_close(shared, full_prompts(model, suffixes), atol=5e-5, rtol=0)


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
def test_recomputing_keeps_few_activations(family):
    def kept(context):
        sizes = []
        with (
            torch.autograd.graph.saved_tensors_hooks(lambda own: sizes.append(own.nbytes), lambda _: None),
            context,
        ):
            next_token_logits(model, read_prefix(model, PREFIX), SUFFIXES, AMONG)
        return sum(sizes)

    model = tiny_model(family)
    assert kept(recomputing(model)) < kept(nullcontext()) / 5
