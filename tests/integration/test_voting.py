import json
import re
import zlib

import numpy as np
import pyarrow.parquet as pq
import pytest

from jurybox import fit_scale, load_spec
from jurybox.scorer.examples import from_scale
from jurybox.study import load_study
from tests.integration.commands import rows, summary
from tests.provider import completion, planted, refusal
from tests.provider.judges import turns
from tests.studies import api_judges, write_study

CASES = [("id", "text"), *((f"c{n}", f"quality {n}") for n in range(24))]


def fallible(body):
    """Each judge misreads the planted numbers in its own, repeatable way."""
    system, user = turns(body)
    random = np.random.default_rng(zlib.crc32((body["model"] + user).encode()))
    if "Compare" not in system:
        return completion(
            str(np.clip(4 * int(re.findall(r"quality (\d+)", user)[-1]) + random.integers(-40, 40), 0, 100))
        )
    noisy = re.sub(r"(?<=quality )\d+", lambda n: str(int(n[0]) + random.integers(8)), user)
    return planted(body | {"messages": [{"content": system}, {"content": noisy}]})


@pytest.fixture
def spec(provider):
    provider.respond = fallible
    spec = api_judges(provider.url, *"jklmn") | {"cases": "cases.csv"}
    for judge in spec["judges"].values():
        judge["price"] = {"input": 10, "output": 0}
    return spec


def test_skipping_settled_judges_leaves_the_papers_scale_as_it_is(spec, provider, command, tmp_path):
    spec["criteria"] = {"worth": "How good?", "flaws": "How bad?"}
    paper = {"method": "paper", "opponents": 6}
    command("vote", write_study(tmp_path, spec | {"vote": paper}, cases=CASES), "--out", tmp_path)
    scale, made = rows(tmp_path / "scale.parquet"), len(provider.seen)
    assert 72 * 3 < made == summary(tmp_path)["calls"] < 72 * 5
    assert len(rows(tmp_path / "votes.parquet")) == 2 * made
    assert fit_scale(tmp_path / "votes.parquet", "elo").to_pylist() == scale
    command("vote", write_study(tmp_path, spec | {"vote": paper | {"every_vote": True}}), "--out", tmp_path)
    assert len(provider.seen) == 72 * 5
    assert rows(tmp_path / "scale.parquet") == scale
    best = {row["criterion"]: int(row["item"][1:]) for row in reversed(scale)}
    assert best["flaws"] < 8 < 16 < best["worth"]


def test_a_run_stopped_by_its_budget_goes_on_as_if_it_had_not(spec, provider, command, tmp_path):
    spec["vote"] = {"max_calls": 150}
    command("vote", write_study(tmp_path, spec, cases=CASES), "--out", tmp_path / "whole")
    assert len(provider.seen) == 150 and summary(tmp_path / "whole")["ending"] == "max_calls"
    command("vote", write_study(tmp_path, spec | {"budget_usd": 0.08}), "--out", tmp_path, status=3)
    assert not summary(tmp_path)["complete"] and 50 < len(provider.seen) - 150 <= 80
    assert all(row["low"] < row["high"] for row in rows(tmp_path / "scale.parquet"))
    for _ in range(2):
        command("vote", write_study(tmp_path, spec), "--out", tmp_path)
        assert len(provider.seen) == 300
        for name in ("votes.parquet", "scale.parquet"):
            assert rows(tmp_path / name) == rows(tmp_path / "whole" / name)
    judges = rows(tmp_path / "judges.parquet")
    assert [row["cost_usd"] for row in judges] == pytest.approx([row["votes"] / 1000 for row in judges])


@pytest.mark.parametrize("first", [{"reliability": 0.8}, {"method": "paper"}])
def test_newcomers_with_ratings_cost_only_their_own_calls(spec, provider, command, tmp_path, first):
    def vote(people, cases, settings):
        path = write_study(
            tmp_path,
            spec | {"people": "people.csv", "ratings": "ratings.csv", "history": 3, "vote": settings},
            cases=CASES[: cases + 1],
            people=[("id", "strictness"), *((f"p{n}", n) for n in range(people))],
            ratings=[
                ("person", "case", "score"),
                *((f"p{p}", f"c{c}", c) for p in range(people) for c in range(cases)),
            ],
        )
        command("vote", path, "--out", tmp_path)
        return rows(tmp_path / "votes.parquet")

    before = vote(3, 8, first)
    spec["judges"] = {f"new {name}": judge for name, judge in spec["judges"].items()}
    after = vote(4, 12, {"reliability": 0.8})
    old = {row[side] for row in before for side in "ab"}
    assert [row["winner"] for row in after[: len(before)]] == [row["winner"] for row in before]
    assert all({row["a"], row["b"]} - old for row in after[len(before) :])
    assert len(provider.seen) == len(after)
    assert [row["component"] for row in rows(tmp_path / "scale.parquet")] == [0] * 48


def test_a_rating_that_becomes_a_test_rating_is_shown_no_more(spec, provider, command, tmp_path):
    def vote(split):
        ratings = [
            ("case", "score", "split"),
            ("c0", 77, split),
            *((f"c{n}", n, "train") for n in range(1, 6)),
        ]
        path = write_study(tmp_path, spec | {"ratings": "ratings.csv"}, cases=CASES[:7], ratings=ratings)
        provider.seen.clear()
        command("vote", path, "--out", tmp_path)
        return [" 77\n" in turns(body)[1] for _, body, _ in provider.seen]

    assert any(vote("train"))
    shown = vote("test")
    assert not any(shown) and len(shown) == len(rows(tmp_path / "votes.parquet"))


@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_answers_meet_within_their_question_and_answerers_are_ranked(spec, command, tmp_path, method):
    cases = [(f"{q}-{m}", f"quality {q + 5 * m}", f"Why {q}?", f"m{m}") for q in range(12) for m in range(3)]
    path = write_study(
        tmp_path, spec | {"vote": {"method": method}}, cases=[("id", "text", "question", "answerer"), *cases]
    )
    assert "Answerers of worth" in command("vote", path, "--out", tmp_path)
    assert [row["item"] for row in rows(tmp_path / "answerers.parquet")] == ["m2", "m1", "m0"]
    groups = {(row["item"].split("-")[0], row["component"]) for row in rows(tmp_path / "scale.parquet")}
    assert len(groups) == len({component for _, component in groups}) == 12
    assert "12 groups that no vote connects" in (tmp_path / "report.html").read_text()


def test_the_report_compares_voting_with_direct_scores(spec, command, tmp_path):
    ratings = [(p, f"c{c}", 3 * c + p) for p in range(3) for c in range(24)]
    path = write_study(
        tmp_path,
        spec | {"people": "people.csv", "ratings": "ratings.csv", "fill": None, "vote": {"max_calls": 500}},
        cases=CASES,
        people=[("id", "strictness"), *((n, n) for n in range(3))],
        ratings=[("person", "case", "score"), *ratings],
    )
    command("run", path, "--out", tmp_path)
    (scale,) = summary(tmp_path / "vote")["scales"]
    truth = {(str(person), case): score for person, case, score in ratings}
    direct = [row | {"rating": row["score"]} for row in rows(tmp_path / "fill" / "scores.parquet")]
    sources = {"the scale": rows(tmp_path / "vote" / "scale.parquet")}
    sources["direct scores by j"] = [row for row in direct if row["judge"] == "j"]
    kinds = {"within_person": (True, False), "within_case": (False, True), "across": (False, False)}
    for source, own in sources.items():
        (stated,) = [row for row in scale["agreement"] if row["source"] == source]
        for kind, same in kinds.items():
            signs = [
                np.sign(x["rating"] - y["rating"])
                for x in own
                for y in own
                if truth[x["person"], x["case"]] > truth[y["person"], y["case"]]
                and (x["person"] == y["person"], x["case"] == y["case"]) == same
            ]
            assert stated[kind] == pytest.approx((1 + np.mean(signs)) / 2)
    curve = scale["quality"]["by_calls"]
    assert curve[0]["agreement"] < curve[-1]["agreement"] == scale["agreement"][0]["all_pairs"]
    assert [point["judges"] for point in scale["quality"]["by_panel"]] == [1, 2, 3, 4, 5]
    given = ["--ratings", tmp_path / "ratings.csv", "--scores", tmp_path / "fill" / "scores.parquet"]
    command("scale", tmp_path / "vote", *given, "--out", tmp_path / "again")
    assert summary(tmp_path / "again")["scales"][0]["agreement"] == scale["agreement"]


def test_scores_of_answers_are_matched_to_cases_by_their_texts(spec, provider, command, tmp_path):
    provider.respond = planted
    answers = [(f"q{q}", f"m{m}", f"quality {3 * q + m}") for q in range(3) for m in range(3)]
    fill = {"questions": "questions.csv", "answers": "answers.csv", "judges": ["j"]}
    path = write_study(
        tmp_path,
        spec | {"fill": fill, "ratings": "ratings.csv", "history": 0},
        questions=[("id", "text"), *((f"q{q}", f"Why {q}?") for q in range(3))],
        answers=[("question", "answerer", "text"), *answers],
        cases=[("id", "text", "question"), *((q + m, text, q) for q, m, text in answers)],
        ratings=[("case", "score"), *((q + m, 10 * int(m[1])) for q, m, _ in answers)],
    )
    for stage in ("fill", "vote"):
        command(stage, path, "--out", tmp_path / stage)
    stated = summary(tmp_path / "vote")["scales"][0]["agreement"]
    assert stated[1] == {"source": "direct scores by j", "items": 9, "all_pairs": 1}


def test_fillers_are_marked_and_not_trained_on(spec, command, tmp_path):
    rated = [(f"p{n}", f"c{(n + step) % 6}") for n in range(6) for step in (0, 1)]
    path = write_study(
        tmp_path,
        spec
        | {"people": "people.csv", "ratings": "ratings.csv", "vote": {"method": "paper", "opponents": 3}},
        cases=CASES[:7],
        people=[("id", "strictness"), *((f"p{n}", n) for n in range(6))],
        ratings=[("person", "case", "score"), *((*pair, 50) for pair in rated)],
    )
    command("vote", path, "--out", tmp_path)
    assert any(pq.read_table(tmp_path / "scale.parquet")["filler"].to_pylist())
    examples = from_scale(load_study(study := load_spec(path), "train"), study, tmp_path / "scale.parquet")
    assert sorted(example[:2] for example in examples["worth"]) == sorted(rated)


def test_structured_replies_cover_all_criteria_and_a_dry_run_sends_nothing(spec, provider, command, tmp_path):
    spec |= {
        "criteria": {"worth": "How good?", "flaws": "How bad?"},
        "vote": {"judges": ["j"], "max_calls": 40},
    }
    spec["judges"]["j"]["structured"] = True
    path = write_study(tmp_path, spec, cases=CASES)
    assert "votes by j: 40 calls" in command("vote", path, "--dry-run", "--out", tmp_path / "out")
    assert not provider.seen and not list((tmp_path / "out").glob("*.parquet"))
    command("vote", path, "--out", tmp_path / "out")
    assert summary(tmp_path / "out")["statuses"] == {"ok": 80}
    assert '"required": ["1", "2"]' in json.dumps(provider.seen[0].body["response_format"])


def test_cases_that_no_call_reaches_are_listed_without_a_rating(spec, command, tmp_path):
    path = write_study(tmp_path, spec | {"vote": {"reliability": 0.8}}, cases=CASES[:13])
    assert "has settled" in command("vote", path, "--out", tmp_path)
    path = write_study(tmp_path, spec | {"vote": {"reliability": 0.8, "max_calls": 20}}, cases=CASES[:19])
    printed = command("vote", path, "--out", tmp_path)
    assert "max_calls is reached" in printed and "6 have no vote" in printed
    assert [row["rating"] is None for row in rows(tmp_path / "scale.parquet")] == [False] * 12 + [True] * 6


def test_a_call_that_is_too_long_is_sent_in_one_round_only(spec, provider, command, tmp_path):
    too_long = refusal(400, "Too long", "context_length_exceeded")
    provider.respond = lambda body: too_long if "quality 17" in turns(body)[1] else fallible(body)
    command("vote", write_study(tmp_path, spec | {"vote": {"max_calls": 80}}, cases=CASES), "--out", tmp_path)
    assert summary(tmp_path)["statuses"]["too_long"] > 1 and len(provider.seen) == 80


def test_a_table_with_every_winner_first_is_warned_of(command, tmp_path):
    votes = [(a, b, "a", "j") for a in range(8) for b in range(a)]
    write_study(tmp_path, {}, votes=[("a", "b", "winner", "judge"), *votes])
    assert "leave out the column `judge`" in command("scale", tmp_path / "votes.csv", "--out", tmp_path)
