"""How much of `vote`'s prompts on PluriHarms a provider's prefix cache could hold, and the time to plan them.

The cache is simulated by OpenAI's stated rule: from 1,024 tokens on, in steps of 128, at four bytes a token.
It keeps the last 500 prompts' starts.
"""

import os
import random
import tempfile
import time
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path

import yaml

from examples.pluriharms.prepare import prepare
from jurybox import load_spec
from jurybox.judging.board import Board
from jurybox.scales.voting import VotePlan
from tests.studies import api_judges

LEAST, STEP, KEPT = 4096, 512, 500


def cached_share(prompts: Iterable[str]) -> float:
    cache: OrderedDict[int, int] = OrderedDict()
    cached = total = 0
    for number, prompt in enumerate(prompts):
        starts = {hash(prompt[:end]): end for end in range(LEAST, len(prompt), STEP)}
        cached += max((end for start, end in starts.items() if start in cache), default=0)
        total += len(prompt)
        for start in starts:
            cache[start] = number
            cache.move_to_end(start)
        while cache and next(iter(cache.values())) < number - KEPT:
            cache.popitem(last=False)
    return cached / total


def measure(history: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = prepare(Path(os.environ.get("JURYBOX_DATA", "../shared/data"), "pluriharms"), Path(folder))
        settings = (
            api_judges("http://127.0.0.1:1", "j") | yaml.safe_load(path.read_text()) | {"history": history}
        )
        path.write_text(yaml.safe_dump(settings))
        docket = VotePlan(spec := load_spec(path)).docket()
    start = time.perf_counter()
    Board(spec, docket, "j")
    seconds, rows = time.perf_counter() - start, list(range(docket.size))
    shares = []
    for order in (rows, random.Random(0).sample(rows, len(rows))):
        shares.append(cached_share(r.system + r.user for r in (docket.request("j", row) for row in order)))
    print(
        f"history {history}, {docket.size:,} calls: {shares[0]:.0%} of the input cached, {shares[1]:.0%} if "
        f"shuffled; {1e6 * seconds / docket.size:.0f} microseconds to make and key a call"
    )


if __name__ == "__main__":
    measure(16)
    measure(98)
