"""Agreement with PluriHarms' training ratings against calls. The five judges are simulated.

With --command, the tenth is also run through `jurybox vote` against a loopback server that plays them.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks.judges.caching import pluriharms_study
from benchmarks.judges.watching import watch
from jurybox import load_spec
from jurybox.agreement import pairwise_agreement
from jurybox.scales.adaptive import Planner
from jurybox.scales.calls import Calls
from jurybox.scales.elo import panel_verdicts
from jurybox.scales.fit import Method
from jurybox.scales.schedule import is_open
from jurybox.scales.voting import VotePlan
from jurybox.spec import Elo, Vote
from tests.integration.commands import JURYBOX, summary
from tests.provider import Provider, completion
from tests.provider.judges import turns
from tests.simulated_voters import Voters, play, votes_of

PAPER_CALLS = 975_800
STEPS = (32, 64, 96, 128, 192, 256, 384)
SEEDS = 3


def measure(plan: VotePlan, ratings: np.ndarray, seed: int, odd: list[str]) -> dict[str, tuple[float, float]]:
    """Each method's calls and agreement."""
    field, voters = plan.objects.field, Voters(ratings, plan.objects.case, seed, odd)

    def agreement(values: np.ndarray) -> float:
        return pairwise_agreement(values, ratings, np.zeros(len(ratings))) or 0

    pairs = np.stack(plan.panels[:2], 1)[::5]
    panels = Calls.of(np.repeat(pairs, voters.judges, 0), np.tile(np.arange(voters.judges), len(pairs)), 0)
    games = panel_verdicts(votes_of(field, panels, shares := voters(panels)))
    elo = [agreement(Method("elo", Elo(step=step)).played(len(ratings), games).values) for step in STEPS]
    shares = shares.reshape(1, len(pairs), -1)
    needed = sum(is_open(shares[:, :, :turn], voters.judges - turn).sum() for turn in range(voters.judges))
    figures = {
        "majority Elo": (panels.size, elo[0]),
        "with its best step": (panels.size, max(elo)),
        "skipping settled judges": (needed, max(elo)),
    }
    budgets = {f"adaptive, 1/{part}": PAPER_CALLS // part for part in (40, 20, 10)} | {"its default": None}
    for name, most in budgets.items():
        calls, shares = play(Planner(field, Vote(max_calls=most), [2] * voters.judges, seed), voters)
        figures[name] = calls.size, agreement(Method().rough_ratings(votes_of(field, calls, shares)).values)
    if odd:
        figures["of which the odd judges"] = np.count_nonzero(calls.judge >= 5), 0
    return figures | {"the five judges' mean view": (0, agreement(voters.seen.mean(0)))}


def pluriharms(folder: Path, url: str) -> tuple[Path, VotePlan, np.ndarray]:
    """The spec, its plan and each object's rating from 0 to 1."""
    plan = VotePlan(load_spec(path := pluriharms_study(folder, url, "abcde", history=16)))
    rated = {(own.person, own.case): own.score / 100 for own in plan.study.ratings}
    return path, plan, np.array([rated[own] for own in plan.objects.pairs])


def through_the_command(folder: Path) -> None:
    with Provider(keeps_bodies=False) as provider:
        vote_twice(*pluriharms(folder, provider.url), provider)


def vote_twice(path: Path, plan: VotePlan, ratings: np.ndarray, provider: Provider) -> None:
    """The server knows a person by a profile field that is added for it, and a case by its text."""
    voters, place = (
        Voters(ratings, plan.objects.case, 0),
        {own: n for n, own in enumerate(plan.objects.pairs)},
    )
    cases = {case.text: name for name, case in plan.study.cases.items()}

    def respond(body: dict) -> object:
        user = turns(body)[1]
        people = re.findall(r"tag: (\w+)", user)
        texts = re.findall(r'^Case(?: [AB])?: """ ?(.*?) ?"""$', user, re.MULTILINE | re.DOTALL)
        pair = np.array([[place[people[side], cases[texts[side]]] for side in (0, -1)]])
        share = voters(Calls.of(pair, np.array(["abcde".index(body["model"])]), 0))[0]
        return completion({1: "A", 0: "B", 0.5: "tie"}[share])

    provider.respond = respond
    path.with_name("people.csv").write_text("id,tag\n" + "".join(f"{p},{p}\n" for p in plan.study.profiles))
    path.write_text(
        yaml.safe_dump(yaml.safe_load(path.read_text()) | {"vote": {"max_calls": PAPER_CALLS // 10}})
    )
    for run in ("first run", "rerun"):
        start, before = time.perf_counter(), len(provider.times)
        watch([*JURYBOX, "vote", path, "--out", path.parent / "out"], provider)
        own = summary(path.parent / "out")
        print(f"{run}: {len(provider.times) - before:,} calls, {time.perf_counter() - start:.0f} s")
    print(own["rounds"], "rounds;", own["scales"][0]["agreement"], own["scales"][0]["quality"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if "--command" in sys.argv:
            through_the_command(Path(folder))
            sys.exit()
        _, plan, ratings = pluriharms(Path(folder), "http://127.0.0.1:1")
        for odd in ([], ["random"], ["first"]):
            runs = [measure(plan, ratings, seed, odd) for seed in range(SEEDS)]
            print("Five simulated judges", *(f"and one that votes {kind}" for kind in odd))
            for name in runs[0]:
                calls, agreements = np.array([run[name] for run in runs]).T
                figures = [f"{calls.mean():,.0f} calls"] * bool(calls.any())
                figures += [f"{agreements.mean():.2%} {agreements.round(4)}"] * bool(agreements.any())
                print(f"  {name}: {', '.join(figures)}")
