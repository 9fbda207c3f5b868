"""The engine beside plain transformers on the same prompts and precision, on a GPU if there is one. No Ray.

Scores are first checked against full prompts. Times run from texts to scores; plain transformers gets its
adapter merged and computes only the last position's logits.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import peft
import torch

from benchmarks.scorer.workload import LAYOUT, SMALL, person, query, weights, write_model
from jurybox.engine.engine import Engine
from jurybox.engine.queries import Answer, Precision, Query
from jurybox.scorer.saved import adapter_folder

ON_GPU = torch.cuda.is_available()


def seconds(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    times = []
    for own in inputs:
        start = time.perf_counter()
        work(own)
        times.append(time.perf_counter() - start)
    return median(times)


@torch.inference_mode()
def main(backbone: str, tokenizer: str | None, precision: Precision | None, compiled: bool, mix: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        saved = write_model(backbone, tokenizer or (SMALL if backbone == "9b" else backbone), Path(folder))
        load = partial(Engine, [saved], precision=precision, compiled=compiled)
        if backbone == "9b":
            with patch("jurybox.engine.lanes.load_weights", lambda *_: weights("9b", torch.bfloat16)):
                engine = load(cache_bytes=24 << 30)  # The plain model needs room too.
        else:
            engine = load()
        lane, adapter = engine.lanes["harm"], adapter_folder(saved.folder, LAYOUT, "harm")
        unmerged = peft.PeftModel.from_pretrained(
            weights(backbone, torch.bfloat16 if ON_GPU else torch.float32), adapter
        )

    def prompt(own: Query) -> torch.Tensor:
        whole = lane.prompter.whole_text("harm", own.person, own.cases[0].text)
        return torch.tensor(lane.prompter.encode([whole]), device=lane.model.device)

    def plain(model: Any, own: Query) -> float:
        logits = model(input_ids=prompt(own), logits_to_keep=1, use_cache=False).logits[
            0, -1, lane.prompter.digits
        ]
        return float(logits.float().softmax(0).cpu() @ torch.linspace(0, 100, 10))

    def generate(tokens: int, own: Query) -> None:
        merged.generate(
            prompt(own), min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False, pad_token_id=0
        ).cpu()

    def one(own: Query) -> Answer:
        return engine.answer([own])[0]

    known = [person(10_000 + number) for number in range(32 if ON_GPU else 4)]
    checks = [query(who) for who in known[:4]]
    exact = np.array([plain(unmerged, own) for own in checks])
    merged = unmerged.merge_and_unload().to(lane.model.dtype)
    size = prompt(checks[0]).shape[1]
    error = np.abs([answer.scores[0, 0] for answer in engine.answer(checks)] - exact).max()
    print(f"{backbone} on {lane.model.device} in {lane.model.dtype}, prompts of {size} tokens")
    print(
        f"error of 100 against unmerged full prompts: {error:.2g}; plain transformers':",
        end=" ",
    )
    print(f"{np.abs([plain(merged, own) for own in checks] - exact).max():.2g}")
    assert error < (0.01 if lane.model.dtype == torch.float32 else 2), "the scores are wrong"

    def show(name: str, each: float, note: str = "") -> None:
        print(
            f"{name}: {each * 1000:,.1f} ms a case, {1 / each:,.2f} a second, {baseline / each:.2f}x {note}",
            flush=True,
        )

    engine.answer([query(who, 8) for who in known])
    show("plain transformers", baseline := seconds(partial(plain, merged), checks[:3]))
    show("known person, one case", seconds(one, [query(known[n % len(known)]) for n in range(40)]))
    for cases in (1, 32):
        rounds = [
            [query(who, cases) for who in known for _ in range(8 if cases == 1 else 1)] for _ in range(3)
        ]
        each = seconds(engine.answer, rounds) / (len(rounds[0]) * cases)
        show(f"{len(known)} known people at once, {cases} in a request", each)
    show("new person", seconds(one, [query(person(20_000 + number)) for number in range(3)]))
    for budget in (0, 256):
        show(
            f"generating after {budget} tokens of thinking",
            seconds(partial(generate, budget + 1), checks[:1]),
        )
    if mix:
        chances = 1 / np.arange(1, 10_001) ** 1.2
        drawn = np.random.default_rng(0).choice(10_000, mix, p=chances / chances.sum())
        queries, start = [query(person(number)) for number in drawn.tolist()], time.perf_counter()
        answers = [own for first in range(0, mix, 8) for own in engine.answer(queries[first : first + 8])]
        note = f"{np.mean([own.was_known for own in answers]):.0%} hits from a cold start, {engine.figures()}"
        show(
            f"{mix} requests of 10,000 people (Zipf 1.2), 8 at once",
            (time.perf_counter() - start) / mix,
            note,
        )
    if ON_GPU:
        print(f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB at the peak, with the plain model")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbone", nargs="?", default=SMALL, help="a name, a folder, or 9b for that shape")
    parser.add_argument("--tokenizer", help="for 9b; by default SmolLM2's")
    parser.add_argument("--precision", choices=["float32", "bfloat16"])
    parser.add_argument("--compile", dest="compiled", action="store_true")
    parser.add_argument("--mix", type=int, default=2000 if ON_GPU else 96, help="requests of the skewed mix")
    main(**vars(parser.parse_args()))
