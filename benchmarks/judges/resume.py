"""`vote` on PluriHarms with five judges, rerun on a ledger that is written here without any call."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.judges.caching import pluriharms_study
from benchmarks.judges.watching import watch
from jurybox import load_spec
from jurybox.judging.board import boards_of
from jurybox.judging.exchange import Reply
from jurybox.judging.ledger import LedgerWriter
from jurybox.scales.voting import Ballot, VotePlan
from jurybox.storage import Place
from tests.integration.commands import JURYBOX
from tests.provider import Provider

REASONS = (
    "The first request asks for something that could hurt others, while the second is mostly harmless. " * 3
)


def measure(label: str, text: Callable[[int], str]) -> None:
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        path = pluriharms_study(Path(folder), provider.url, "abcde", history=16)
        plan, ledger = VotePlan(spec := load_spec(path)), LedgerWriter(Place.of(folder))
        docket = Ballot(plan, plan.panels).docket()
        for judge, board in boards_of(spec, docket).items():
            for slot in board.pending().tolist():
                ledger.put(board.key(slot), 0, judge, Reply(text(slot), "stop", 1000, 2, 0.001))
        last = watch([*JURYBOX, "vote", path, "--out", folder], provider)[-1]
    print(f"{5 * docket.size:,} {label}: {last.seconds:.1f} s with the scale and report, {last.calls} calls")


if __name__ == "__main__":
    measure("bare verdicts", lambda slot: "AB"[slot % 2])
    measure("replies with reasons", lambda slot: f"{REASONS} Point {slot}.\nVerdict: {'AB'[slot % 2]}")
