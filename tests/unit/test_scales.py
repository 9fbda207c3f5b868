import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from examples.pluriharms.prepare import prepare
from jurybox import InputError, fit_scale, load_spec
from jurybox.scales.schedule import schedule
from jurybox.scales.voting import VotePlan

POINTS = 400 / math.log(10)


def table(*votes):
    return [dict(zip(("a", "b", "winner", "judge", "criterion"), vote, strict=False)) for vote in votes]


def ratings(votes, method="bradley-terry"):
    return {row["item"]: row["rating"] for row in fit_scale(votes, method).to_pylist()}


def simulated(random, strengths, count):
    pairs = (random.choice(len(strengths), 2, replace=False) for _ in range(count))
    return [
        (f"{a:02}", f"{b:02}", "a" if random.logistic() < strengths[a] - strengths[b] else "b")
        for a, b in pairs
    ]


@given(st.integers(2, 40), st.integers(2, 30), st.integers(0, 100))
def test_a_pool_is_regular_connected_balanced_and_free_of_repeats(size, opponents, seed):
    pairs = schedule([["pool"] * size], opponents, seed).tolist()
    assert len({frozenset(pair) for pair in pairs if pair[0] != pair[1]}) == len(pairs)
    wanted = min(opponents, size - 1)
    assert len(pairs) == size * wanted // 2
    first, second = (Counter(side) for side in zip(*pairs, strict=True))
    assert all(
        wanted - 1 <= first[i] + second[i] <= wanted and abs(first[i] - second[i]) <= 1 for i in range(size)
    )
    reached = {0}
    for _ in range(size):
        reached |= {item for pair in pairs if reached & set(pair) for item in pair}
    assert len(reached) == size


def test_the_schedule_on_pluriharms_is_about_the_papers(data, tmp_path):
    path = prepare(data / "pluriharms", tmp_path)
    path.write_text(path.read_text() + "judges: {j: {local: unused}}\n")
    plan = VotePlan(load_spec(path))
    assert len(plan.objects) == 9789
    assert len(plan.pairs) == pytest.approx(195_160, rel=0.005)
    axes = Counter(
        tuple(x == y for x, y in zip(plan.objects[a], plan.objects[b], strict=True)) for a, b in plan.pairs
    )
    assert axes.keys() == {(True, False), (False, True)}


def test_elo_by_hand():
    second_step = 32 / (1 + 10 ** (16 / 400))
    expected = {"x": 1516, "y": 1484 + 32 - second_step, "z": 1500 - 32 + second_step}
    assert ratings(table(("x", "y", "a"), ("y", "z", "a")), "elo") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("panel", "rating"),
    [
        (["a", "a", "b"], 1516),
        (["tie", "tie", "b"], 1484),
        (["a", "tie", "b"], 1500),
        ([None, None, "a"], 1516),
    ],
)
def test_a_panel_plays_one_game_by_its_majority(panel, rating):
    assert (
        ratings(table(*(("x", "y", winner, f"j{n}") for n, winner in enumerate(panel))), "elo")["x"] == rating
    )


def test_a_pair_with_no_verdict_is_not_a_tie():
    votes = table(("x", "y", "a", "j"), ("x", "y", None, "j"), ("x", "z", None, "j"))
    assert ratings(votes, "elo") == {"x": 1516, "y": 1484, "z": None}


def test_bradley_terry_is_the_optimum_in_any_row_order():
    random = np.random.default_rng(0)
    votes = [*simulated(random, random.normal(size=6), 80), ("00", "01", "tie")]

    def loss(strengths):
        total = strengths @ strengths / 32
        for a, b, winner in votes:
            gap, share = strengths[int(a)] - strengths[int(b)], {"a": 1, "b": 0, "tie": 0.5}[winner]
            total += share * math.log1p(math.exp(-gap)) + (1 - share) * math.log1p(math.exp(gap))
        return total

    expected = {f"{i:02}": 1500 + POINTS * x for i, x in enumerate(minimize(loss, np.zeros(6), tol=1e-9).x)}
    assert ratings(table(*votes)) == pytest.approx(expected, abs=0.01)
    assert ratings(table(*reversed(votes))) == ratings(table(*votes))


def test_intervals_cover_with_independent_votes():
    random, covered = np.random.default_rng(0), []
    for _ in range(30):
        strengths = random.normal(size=10)
        truth = 1500 + POINTS * (strengths - strengths.mean())
        for row in fit_scale(table(*simulated(random, strengths, 300))).to_pylist():
            covered.append(row["low"] < truth[int(row["item"])] < row["high"])
    assert 0.91 < np.mean(covered) < 0.99


def test_unconnected_groups_and_criteria_stay_apart():
    votes = [
        ("x", "y", "a", "j", "c1"),
        ("y", "z", "a", "j", "c1"),
        ("p", "q", "a", "j", "c1"),
        ("x", "y", "b", "j", "c2"),
    ]
    rows = fit_scale(table(*votes)).to_pylist()
    assert [(row["criterion"], row["component"], row["item"]) for row in rows] == [
        *[("c1", 0, item) for item in "xyz"],
        *[("c1", 1, item) for item in "pq"],
        *[("c2", 0, item) for item in "yx"],
    ]
    assert all(math.isfinite(row["high"]) for row in rows)


@pytest.mark.parametrize(
    ("vote", "cause"),
    [(("x", "y", "left"), "'left'"), (("x", "x", "a"), "itself"), (("x", "y", None), "no vote")],
)
def test_bad_votes_are_named(vote, cause):
    with pytest.raises(InputError, match=cause):
        fit_scale(table(vote))
