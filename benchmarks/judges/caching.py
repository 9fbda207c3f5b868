"""How much of `vote`'s prompts on PluriHarms a provider's prefix cache could hold.

The cache is simulated by OpenAI's stated rule: from 1,024 tokens on, in steps of 128, at four bytes a token.
It keeps the last 500 prompts' starts.
"""

import random
import tempfile
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path

import yaml

from benchmarks.data import data_folder
from examples.pluriharms.prepare import prepare
from jurybox import load_spec
from jurybox.scales.voting import Ballot, VotePlan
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


def pluriharms_study(folder: Path, url: str, judges: str, history: int) -> Path:
    path = prepare(data_folder("pluriharms"), folder)
    settings = api_judges(url, *judges) | yaml.safe_load(path.read_text()) | {"history": history}
    settings["vote"] = {"method": "paper", "every_vote": True}
    path.write_text(yaml.safe_dump(settings))
    return path


def measure(history: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = pluriharms_study(Path(folder), "http://127.0.0.1:1", "j", history)
        docket = Ballot(plan := VotePlan(load_spec(path)), plan.panels).docket()
    rows = list(range(docket.size))
    shares = []
    for order in (rows, random.Random(0).sample(rows, len(rows))):
        shares.append(cached_share(r.system + r.user for r in (docket.request("j", row) for row in order)))
    print(f"history {history}: {shares[0]:.0%} of the input cached, {shares[1]:.0%} if shuffled")


if __name__ == "__main__":
    measure(16)
    measure(98)
