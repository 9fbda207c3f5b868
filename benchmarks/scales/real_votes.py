"""Agreement with people's labels against calls, replaying real judges' recorded votes.

The majority methods stop asking once a majority is settled, and Elo's step is the best of five on the labels
themselves, so both are as strong as they can be. A pair that a method cannot order counts half.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import data_folder
from jurybox.agreement import pairwise_agreement
from jurybox.scales.adaptive import Planner
from jurybox.scales.bradley_terry import BradleyTerry
from jurybox.scales.calls import Calls, Field
from jurybox.scales.elo import panel_verdicts
from jurybox.scales.fit import Method, Ratings
from jurybox.scales.matching import Matcher
from jurybox.scales.quality import agreement_with_votes
from jurybox.scales.schedule import is_open
from jurybox.scales.votes import Votes, components_of
from jurybox.spec import Elo, Vote
from tests.simulated_voters import play, votes_of

SEEDS = 10
STEPS = (8, 16, 32, 64, 128)
SHARES = {"a": 1.0, "b": 0.0, "tie": 0.5}


@dataclass(frozen=True)
class Recorded:
    field: Field
    pairs: np.ndarray  # [pair, 2], as they were shown.
    shares: np.ndarray  # [pair, judge]
    human: Votes
    orders: int

    @property
    def prices(self) -> np.ndarray:
        return np.ones(self.shares.shape[1])

    def rows(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """-1 for a pair that was never shown this way round."""
        places = np.full((len(self.field.looks),) * 2, -1, np.int16)
        places[*self.pairs.T] = np.arange(len(self.pairs))
        return places[a, b]

    def __call__(self, calls: Calls) -> np.ndarray:
        rows = self.rows(calls.a, calls.b)
        assert (rows >= 0).all()
        return self.shares[rows, calls.judge]


def planner_for(data: Recorded, calls: int, seed: int) -> Planner:
    class RecordedOnly(Matcher):
        """Where few pairs have votes, those are the candidates."""

        def opening(self, is_new: np.ndarray) -> Calls:
            pairs = self._candidates(np.empty(0))
            first_of_each = np.unique(pairs, return_index=True)[1][is_new[np.unique(pairs)]] // 2
            return self._with_judges(pairs[np.unique(first_of_each)])[0]

        def _candidates(self, places: np.ndarray) -> np.ndarray:
            return self._random.permutation(data.pairs)[: len(places) // 2 or None]

        def _with_judges(self, pairs: np.ndarray) -> tuple[Calls, np.ndarray]:
            chosen, worth = super()._with_judges(pairs)
            return chosen._replace(a=pairs[:, 0], b=pairs[:, 1]), worth

    class Replaying(Planner):
        matcher = Matcher if data.orders == 2 else RecordedOnly

    return Replaying(data.field, Vote(max_calls=calls, reliability=1), [data.orders] * len(data.prices), seed)


def panels(data: Recorded, calls: int, seed: int) -> Votes:
    """Pairs in random order, each once before any comes again the other way round."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(data.pairs))
    is_first = np.isin(
        np.arange(len(order)), np.unique(np.sort(data.pairs[order]), return_index=True, axis=0)[1]
    )
    order, judges = np.r_[order[is_first], order[~is_first]], len(data.prices)
    turns = random.permutation(judges)
    shares = data.shares[order][:, turns]
    asked = np.stack([is_open(shares[None, :, :turn], judges - turn) for turn in range(judges)], 1)
    pair, turn = (own[:calls] for own in np.nonzero(asked))
    return votes_of(data.field, Calls.of(data.pairs[order[pair]], turns[turn], 0), shares[pair, turn])


def scales(data: Recorded, calls: int, seed: int) -> dict[str, Sequence[float]]:
    """Agreement of answers' and of answerers' ratings with people's votes, and with their order of all."""
    of_item = data.field.parts["answerer"]
    people = replace(data.human, a=of_item[data.human.a], b=of_item[data.human.b], items=of_item.max() + 1)
    wanted = BradleyTerry(people).ratings

    def figures(answers: Ratings, answerers: Ratings) -> Sequence[float]:
        in_order = pairwise_agreement(answerers.values, wanted, np.zeros(len(wanted))) or 0
        return agreement_with_votes(answers, data.human), agreement_with_votes(answerers, people), in_order

    def fitted(votes: Votes) -> Sequence[float]:
        model, groups = BradleyTerry(votes), components_of(len(wanted), of_item[votes.a], of_item[votes.b])
        return figures(Ratings(model.ratings, model.components), Ratings(model.answerers(groups)[0], groups))

    def played(elo: Method) -> Sequence[float]:
        answerers = elo.played(len(wanted), games._replace(a=of_item[games.a], b=of_item[games.b]))
        return figures(elo.played(votes.items, games), answerers)

    games = panel_verdicts(votes := panels(data, calls, seed))
    adaptive = votes_of(data.field, *play(planner_for(data, calls, seed), data))
    ours = {"our fit of those votes": fitted(votes), "adaptive": fitted(adaptive)}
    return {f"majority Elo {step}": played(Method("elo", Elo(step=step))) for step in STEPS} | ours


def verdicts(data: Recorded, calls: int, seed: int, size: int) -> dict[str, Sequence[float]]:
    """With a random panel of the judges. The majority asks each judge in one order before any in both."""
    random, pairs = np.random.default_rng(seed), len(data.human)
    data = replace(data, shares=data.shares[:, random.choice(len(data.prices), size, replace=False)])
    judges = np.tile(random.permuted(np.tile(np.arange(size), (pairs, 1)), axis=1), 2)
    swaps = (np.arange(size) + random.integers(2, size=(pairs, 1))) % 2
    rows = 2 * np.arange(pairs)[:, None] + np.hstack([swaps, 1 - swaps])
    shares = data.shares[rows, judges]
    for_first_output = np.where(rows % 2, 1 - shares, shares)
    for panel in range(1, 2 * size + 1, 2):  # The smallest odd panel that uses the calls up.
        asked = np.stack([is_open(for_first_output[None, :, :turn], panel - turn) for turn in range(panel)])
        if asked.sum() >= calls:
            break
    turn, pair = (own[:calls] for own in np.nonzero(asked))
    leads = np.bincount(pair, np.nan_to_num(for_first_output[pair, turn] - 0.5), pairs)
    majority = Ratings(np.stack([leads, 0 * leads], 1).ravel(), data.field.axes[0])
    same = Calls.of(data.pairs[rows[pair, turn]], judges[pair, turn], 0)
    ours = {
        "our fit of those votes": (same, shares[pair, turn]),
        "adaptive": play(planner_for(data, calls, seed), data),
    }
    return {"majority": [agreement_with_votes(majority, data.human)]} | {
        name: [agreement_with_votes(Method().rough_ratings(votes_of(data.field, *own)), data.human)]
        for name, own in ours.items()
    }


def answers(name: str, question: str, orders: int) -> Recorded:
    table = pq.read_table(data_folder(name) / "votes.parquet")
    column = lambda own: np.array(table[own].to_pylist())  # noqa: E731
    models = np.unique([column("a"), column("b")], return_inverse=True)[1].reshape(2, -1)
    questions = np.unique(column(question), return_inverse=True)[1]
    items, ends = np.unique(questions * 1000 + models, return_inverse=True)
    (a, b), shares = ends.reshape(2, -1), np.array([SHARES[own] for own in column("winner")])
    is_llm = column("judge_kind") == "llm"
    pairs, pair = np.unique(np.stack([a, b], 1)[is_llm], axis=0, return_inverse=True)
    judge = np.unique(column("judge")[is_llm], return_inverse=True)[1]
    recorded = np.full((len(pairs), judge.max() + 1), np.nan)
    recorded[pair, judge] = shares[is_llm]
    field = Field([items // 1000], items, {"answerer": items % 1000})
    return Recorded(field, pairs, recorded, Votes(len(items), a, b, shares, shares).take(~is_llm), orders)


def llmbar() -> Recorded:
    table: pa.Table = pq.read_table(data_folder("llmbar") / "votes.parquet")
    pair = np.unique(table["pair"].to_pylist(), return_inverse=True)[1]
    setups = np.stack([table["judge"].to_pylist(), table["strategy"].to_pylist()], 1)
    judge = np.unique(setups, axis=0, return_inverse=True)[1]
    swapped, items = np.array(table["swapped"].to_pylist()), np.arange(2 * pair.max() + 2)
    first_output = 2 - np.array(table["winner"].to_pylist(), float)
    shares, gold = np.full((len(items), judge.max() + 1), np.nan), np.zeros(pair.max() + 1)
    shares[2 * pair + swapped, judge] = np.where(swapped, 1 - first_output, first_output)
    gold[pair] = 2 - np.array(table["gold"].to_pylist(), float)
    human = Votes(len(items), items[::2], items[1::2], gold, gold)
    return Recorded(Field([items // 2], items, {}), np.stack([items, items ^ 1], 1), shares, human, 2)


def curve(measure: Callable[[int, int], dict[str, Sequence[float]]], budgets: Sequence[int]) -> Iterator[str]:
    for calls in budgets:
        runs = [measure(calls, seed) for seed in range(SEEDS)]
        best: dict[str, np.ndarray] = {}
        for name in runs[0]:
            mean, kind = 100 * np.mean([run[name] for run in runs], 0), name.rstrip(" 0123456789")
            best[kind] = np.maximum(best.get(kind, 0), mean)
        yield f"{calls:>6,}  " + "; ".join(
            f"{n} {' / '.join(f'{x:.1f}' for x in own)}" for n, own in best.items()
        )


if __name__ == "__main__":
    prd, llmfao, gold = answers("prd_vicuna80", "question", 2), answers("llmfao", "prompt", 1), llmbar()
    curves = {
        "prd_vicuna80": curve(lambda *own: scales(prd, *own), [400, 800, 1600, 3200, 6000]),
        "llmfao": curve(lambda *own: scales(llmfao, *own), [800, 1600, 2400, 3200, 4278]),
        "llmbar, 5 judges": curve(lambda *own: verdicts(gold, *own, 5), [419, 838, 1257, 2095]),
        "llmbar, 46 judges": curve(lambda *own: verdicts(gold, *own, 46), [419, 838, 1257, 2095, 4190, 8380]),
    }
    for title, lines in curves.items():
        print(title, *lines, sep="\n", flush=True)
