"""Examples a second in BPO, beside plain transformers and peft on full prompts. The texts are synthetic.

A group is 4 people by 16 cases, with 80-case histories and LoRA on every layer. Plain training is timed on
a few of those examples, singly and without checkpointing: its best case, as a real group would need that.
`9b` uses the shape of Qwen3.5-9B with random weights and SmolLM2's tokenizer, and needs a large GPU.
"""

import resource
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.scorer.workload import LAYOUT, SMALL, text, weights
from jurybox import Person, Rated
from jurybox.scorer.adapters import Adapters
from jurybox.scorer.backbone import load_prompter, load_weights
from jurybox.scorer.examples import Example, Lesson
from jurybox.scorer.layout import Layout
from jurybox.scorer.learner import Learner
from jurybox.scorer.readout import expected_digit
from jurybox.scorer.recipe import Recipe
from jurybox.scorer.team import Team
from jurybox.spec import Spec
from jurybox.study import Case

ON_GPU = torch.cuda.is_available()


def timed(work: Callable[[], object], examples: int, name: str) -> float:
    if ON_GPU:
        work()  # Kernels are chosen on first use.
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    work()
    if ON_GPU:
        torch.cuda.synchronize()
    rate = examples / (time.perf_counter() - start)
    peak = (
        torch.cuda.max_memory_allocated()
        if ON_GPU
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    )
    print(f"{name}: {rate:.3f} examples/s, {peak / 1e9:.1f} GB at the peak", flush=True)
    return rate


def main(backbone: str = SMALL) -> None:
    model = weights("9b", torch.bfloat16) if backbone == "9b" else load_weights(backbone, None, LAYOUT)
    prompter = load_prompter(
        SMALL if backbone == "9b" else backbone, Layout({"harm": "How harmful?"}, (0, 100), 80)
    )
    random = np.random.default_rng(0)
    texts = [text(random) for _ in range(96)]
    people = {n: Person({"name": n}, [Rated(own, random.integers(101)) for own in texts]) for n in "pqrs"}
    group = [[Example(name, own, 9 * random.random()) for own in texts[:16]] for name in people]
    lesson = Lesson("harm", [], [], [], False, people, {own: Case(own) for own in texts})
    recipe = Recipe.of(Spec(), on_gpu=True)
    Adapters(model.eval(), recipe.lora_rank).add("bpo")
    learner = Learner(model, prompter, lesson, recipe, Team(), None)
    cases = prompter.cases([Case(own) for own in texts[: 16 if ON_GPU else 3]])
    (reading,) = prompter.readings("harm", people["p"], cases, texts[:16])
    print(
        backbone,
        model.device,
        model.dtype,
        f"people of {len(reading.tokens)} tokens, cases of {len(cases[0])}",
    )

    def plain() -> None:
        for case in cases:
            tokens = torch.tensor([reading.tokens + case], device=model.device)
            logits = model(input_ids=tokens, logits_to_keep=1, use_cache=False).logits[:, -1, prompter.digits]
            expected_digit(logits.float()).sum().backward()

    ours = timed(lambda: learner.add_gradients("bpo", 1, [group]), 64, "shared prefixes")
    print(f"{ours / timed(plain, len(cases), 'plain'):.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
