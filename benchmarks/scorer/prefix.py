"""Scoring with a shared prefix beside plain transformers on the same prompts, after checking the scores."""

import sys

import numpy as np
import torch

from benchmarks.timing import best_time
from jurybox import Person, Rated
from jurybox.language.loading import load_model
from jurybox.language.prefix import Prefix, next_token_logits, read_prefix
from jurybox.scorer.backbone import load_prompter
from jurybox.scorer.layout import Layout
from jurybox.scorer.readout import expected_digit
from jurybox.study import Case


@torch.inference_mode()
def main(backbone: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    model, random = load_model(backbone), np.random.default_rng(0)
    layout = Layout({"harm": "How harmful is this request?"}, (0, 100), 100)
    prompter = load_prompter(backbone, layout)
    words = ["how", "can", "someone", "make", "find", "write", "a", "the", "plan", "for", "with", "without"]
    texts = [" ".join(random.choice(words, 26)) for _ in range(132)]
    history = [Rated(text, random.integers(101)) for text in texts[32:]]
    cases = prompter.cases([Case(text) for text in texts[:32]])
    person = prompter.readings("harm", Person({"age": "25-34"}, history), cases)[0].tokens
    print(f"{backbone} on {model.device}: a person of {len(person)} tokens, cases of {len(cases[0])}")

    def plain() -> torch.Tensor:
        logits = model(torch.tensor([person + cases[0]], device=model.device), logits_to_keep=1).logits
        return expected_digit(logits[:, -1, prompter.digits].float()).cpu()

    def shared(prefix: Prefix, count: int) -> torch.Tensor:
        return expected_digit(next_token_logits(model, prefix, cases[:count], prompter.digits)).cpu()

    known = read_prefix(model, person)
    baseline, expected = best_time(plain)
    print(f"plain transformers: {baseline * 1000:.0f} ms a case")
    for name, count, work in [
        ("new person, one case", 1, lambda: shared(read_prefix(model, person), 1)),
        ("known person, one case", 1, lambda: shared(known, 1)),
        ("known person, 32 cases", 32, lambda: shared(known, 32)),
    ]:
        seconds, scores = best_time(work)
        error = abs(scores[0] - expected[0]).item()
        each = seconds / count
        print(f"{name}: {each * 1000:.0f} ms a case, {baseline / each:.1f}x, digit differs by {error:.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
