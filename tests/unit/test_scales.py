import math
from functools import partial

import choix
import evalica
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jurybox import InputError, fit_scale
from jurybox.agreement import pairs_within
from jurybox.scales.bradley_terry import PLAIN_SPREAD, BradleyTerry
from jurybox.scales.fit import Method, fit_scales
from jurybox.scales.judges import judges_table
from jurybox.scales.votes import read_votes
from jurybox.tables import Table
from tests.simulated_tables import POINTS, answers, contest, coverage, personal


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


def test_the_plain_fit_agrees_with_choix():
    random = np.random.default_rng(0)
    votes = simulated(random, random.normal(size=12), 600)
    won = [(int(a), int(b)) if winner == "a" else (int(b), int(a)) for a, b, winner in votes]
    ours = [rating for _, rating in sorted(ratings(table(*votes)).items())]
    same_prior = choix.opt_pairwise(12, won, alpha=1 / (2 * PLAIN_SPREAD**2), tol=1e-9)
    assert ours == pytest.approx(1500 + POINTS * same_prior, abs=0.01)
    assert ours == pytest.approx(1500 + POINTS * choix.ilsr_pairwise(12, won), abs=2)


def test_elo_agrees_with_evalica():
    random = np.random.default_rng(0)
    votes = [(a, b, random.choice([w, "tie"])) for a, b, w in simulated(random, random.normal(size=8), 300)]
    a, b, winners = zip(*votes, strict=True)
    known = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    theirs = evalica.elo(a, b, [known[winner] for winner in winners], initial=1500, k=32)
    assert ratings(table(*votes), "elo") == pytest.approx(theirs.scores.to_dict())


@pytest.mark.parametrize(
    "simulate", [partial(contest, judges=3, questions=9, shared=0.5, ties=0.3, soft=True), personal, answers]
)
def test_the_order_of_rows_changes_nothing(simulate):
    votes = pa.table(simulate(random := np.random.default_rng(0))[0])
    assert fit_scale(votes.take(random.permutation(len(votes)))) == fit_scale(votes)


@pytest.mark.parametrize("judge", [(), ("j",)])
@pytest.mark.parametrize("repeats", [1, 500])
def test_items_that_never_win_or_never_lose_are_finite_and_in_order(judge, repeats):
    games = [("x", "y", "a"), ("z", "y", "b"), ("y", "x", "b"), ("y", "z", "a")]
    votes = [row | {"question": n} for n in range(repeats) for row in table(*(own + judge for own in games))]
    rows = fit_scale(votes).to_pylist()
    assert [row["item"] for row in rows] == ["x", "y", "z"]
    assert all(-5000 < row["low"] < row["rating"] < row["high"] < 8000 for row in rows)


@pytest.mark.parametrize(
    ("simulate", "repeats", "settings"),
    [
        (contest, 25, {}),
        (contest, 25, {"judges": 5, "shared": 0.8}),
        (contest, 25, {"judges": 3, "shared": 0.7, "questions": 20, "ties": 0.3}),
        (personal, 1, {"people": 50, "cases": 50}),
        (answers, 25, {"answerers": True, "questions": 15}),
    ],
)
def test_intervals_cover(simulate, repeats, settings):
    assert 0.91 < coverage(simulate, repeats, **settings) < 0.985


@pytest.mark.parametrize(
    "settings", [{"items": 3}, {"items": 6}, {"items": 150}, {"questions": 30, "shared": 0.5}]
)
@pytest.mark.parametrize("named", [False, True])
def test_five_copies_of_the_votes_do_not_shrink_intervals(settings, named):
    def width(copies):
        whole = {name: np.tile(column, copies) for name, column in votes.items()}
        scale = fit_scale(whole | ({"judge": np.repeat(range(copies), len(votes["a"]))} if named else {}))
        return np.nanmean(scale["high"].to_numpy() - scale["low"].to_numpy())

    votes, _ = contest(np.random.default_rng(1), **settings)
    assert width(5) > 0.95 * width(1)


def test_variances_without_a_square_matrix_match_the_inverse(monkeypatch):
    votes = personal(np.random.default_rng(0))[0], answers(np.random.default_rng(0))[0]

    def widths():
        scales = fit_scale(votes[0]), fit_scale(votes[1], answerers=True)
        return [scale["high"].to_numpy() - scale["low"].to_numpy() for scale in scales]

    exact = widths()
    monkeypatch.setattr("jurybox.scales.logistic._MOST_INVERTED", 0)
    drawn, solved = np.divide(widths()[0], exact[0]), widths()[1]
    assert abs(drawn.mean() - 1) < 0.02 and drawn.std() < 0.05
    assert solved == pytest.approx(exact[1], rel=0.001)


def test_sharpness_and_bias_are_recovered():
    votes, _ = personal(np.random.default_rng(0), votes=30)
    model = BradleyTerry(read_votes(Table.of(votes, ())).votes)
    assert model.sharpness == pytest.approx([0.5, 1, 1.5], abs=0.08)
    assert model.biases == pytest.approx([-0.5, 0.25, 1], abs=0.1)


def test_soft_votes_are_used_where_they_are_given():
    votes = {"a": ["x", "x", "w"], "b": ["y", "z", "x"], "winner": ["a"] * 3, "chance_a": [0.99, 0.55, None]}
    assert list(ratings(votes)) == ["w", "x", "z", "y"]
    with pytest.raises(InputError, match=r"row 2.*55 is not a probability"):
        fit_scale(votes | {"chance_a": [1, 55, 0]})


def test_chatbot_arenas_tables_are_read_as_they_are():
    labels = ["model_a", "model_b", "tie", "tie (bothbad)", "both_bad", "model_a", "model_a"]
    sides = list("xyzxyzx"), list("yzxzxyx")
    arena = {"model_a": sides[0], "model_b": sides[1], "question_id": list("1122334")}
    ours = {"a": sides[0][:6], "b": sides[1][:6], "question": list("112233")}
    flags = {f"winner_{name}": [int(own == name) for own in labels] for name in ("model_a", "model_b")}
    flags["winner_tie"] = [0, 0, 1, 1, 1, 0, 0]
    expected = fit_scale(ours | {"winner": ["a", "b", "tie", "tie", "tie", "a"]})
    assert fit_scale(arena | {"winner": labels}) == fit_scale(arena | flags) == expected


def test_the_judges_of_prd_have_their_published_habits(data):
    votes = Table.read(data / "prd_vicuna80" / "votes.parquet", ())
    (scale,) = fit_scales(votes.keep(np.array(votes.texts("judge_kind")) == "llm"), Method())
    judges = judges_table(scale, None).sort_by("judge").to_pydict()
    assert judges["first_rate"] == pytest.approx([0.783, 0.332, 0.396, 0.530, 0.394], abs=0.0006)
    assert judges["consistency"] == pytest.approx([0.369, 0.549, 0.691, 0.689, 0.374], abs=0.0006)
    assert np.argmax(judges["position_bias"]) == 0 and np.argmin(judges["sharpness"]) == 4


def test_judges_figures_by_hand():
    votes = table(
        *[("x", "y", "a", "j"), ("y", "x", "b", "j"), ("x", "y", "b", "k"), ("y", "x", "tie", "k")],
        *[("x", "z", "a", "j"), ("z", "x", "b", "k"), ("y", "z", None, "k"), ("y", "z", None, "mute")],
    )
    judges = judges_table(fit_scales(Table.of(votes, ()), Method())[0], None).to_pydict()
    assert (judges["votes"], judges["missing"]) == ([3, 3, 0], [0, 1, 1])
    assert judges["tie_rate"] == [0, 1 / 3, None]
    assert judges["consistency"] == [1, 0, None]
    assert judges["agreement_with_others"] == [0.5, 0.5, None]
    assert judges["sharpness"][2] is judges["cost_usd"][0] is None


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=14))
def test_pairs_are_counted_as_by_listing_them(rows):
    pairs = [(x, y) for x in rows for y in rows if x[1] > y[1] and x[2] == y[2]]
    expected = len(pairs), sum(np.sign(x[0] - y[0]) for x, y in pairs)
    assert pairs_within(*np.array(rows).reshape(-1, 3).T) == expected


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


@pytest.mark.parametrize("judge", [(), ("j",)])
@pytest.mark.parametrize("others", [[], ["z"]])
def test_more_wins_never_lower_a_rating_or_blur_it(judge, others):
    def top(losses):
        games = [("x", "y", "a")] * (501 - losses) + [("y", "x", "b")] * 500 + [("x", "y", "b")] * losses
        games += [
            own for z in others for own in [("y", z, "a"), (z, "y", "b"), ("x", z, "a"), (z, "x", "b")] * 99
        ]
        return fit_scale(table(*(own + judge for own in games))).to_pylist()[0]

    rows = [top(losses) for losses in (200, 50, 5, 0)]
    assert [row["rating"] for row in rows] == sorted(row["rating"] for row in rows)
    assert min(row["low"] for row in rows) > 1550


@pytest.mark.parametrize("votes", [2, 10, 40])
def test_a_judge_that_never_contradicts_itself_gives_a_scale_of_sane_size(votes):
    table, truth = personal(np.random.default_rng(0), people=3, cases=20, votes=votes, judges=1)
    scale = fit_scale(table | {"winner": np.where(truth[table["a"]] > truth[table["b"]], "a", "b")})
    assert scale["low"].to_numpy().min() > -5000 and scale["high"].to_numpy().max() < 8000
