from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples.pluriharms.prepare import prepare
from jurybox import load_spec
from jurybox.judging.exchange import Reply
from jurybox.judging.verdicts import Verdicts
from jurybox.scales.calls import Field
from jurybox.scales.direct import DirectPlan
from jurybox.scales.schedule import schedule
from jurybox.scales.voting import Ballot, VotePlan
from tests.provider import planted
from tests.studies import api_judges, write_study

SPEC = api_judges("http://127.0.0.1:1", "j", "k") | {
    "cases": "cases.csv",
    "vote": {"method": "paper", "opponents": 4},
}


def prompts(plan):
    docket = Ballot(plan, plan.panels).docket()
    return [docket.request("j", row).user for row in range(docket.size)]


def pairs_of(plan):
    calls = plan.panels.take(plan.panels.judge == 0)
    return [(plan.objects.pairs[a], plan.objects.pairs[b]) for a, b in zip(calls.a, calls.b, strict=True)]


@given(st.integers(2, 40), st.integers(2, 30), st.integers(0, 100))
def test_a_pool_is_regular_connected_balanced_and_free_of_repeats(size, opponents, seed):
    pairs = schedule(Field([np.zeros(size, int)], np.arange(size), {}), opponents, seed).tolist()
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
    path.write_text(path.read_text() + "judges: {j: {local: unused}}\nvote: {method: paper}\n")
    plan = VotePlan(load_spec(path))
    assert plan.objects.wanted == 9789
    assert plan.panels.size == pytest.approx(195_160, rel=0.005)
    assert {(a[0] == b[0], a[1] == b[1]) for a, b in pairs_of(plan)} == {(True, False), (False, True)}


def test_small_pools_are_extended_by_unrated_combinations(tmp_path):
    rated = {(f"p{n}", str((n + step) % 8)) for n in range(8) for step in (0, 1)}
    tested = {(f"p{n}", str((n + 2) % 8)) for n in range(8)}
    rows = [(*pair, 50, "train") for pair in rated] + [(*pair, 50, "test") for pair in tested]
    path = write_study(
        tmp_path,
        SPEC | {"ratings": "ratings.csv"},
        cases=[("id", "text"), *((n, f"text {n}") for n in range(8))],
        ratings=[("person", "case", "score", "split"), *sorted(rows)],
    )
    pairs = pairs_of(VotePlan(load_spec(path)))
    opponents = Counter((own, a[0] == b[0]) for a, b in pairs for own in (a, b))
    assert {opponents[own, axis] for own in rated for axis in (True, False)} == {4}
    assert all(rated & {*pair} and not tested & {*pair} for pair in pairs)


def test_each_vote_lands_on_its_own_pair_and_criterion(tmp_path):
    path = write_study(
        tmp_path,
        SPEC | {"people": "people.csv", "criteria": {"one": "How?", "two": "Why?"}},
        cases=[("id", "text"), *((n, f"quality {n}") for n in range(7))],
        people=[("id", "strictness"), *((n, n) for n in range(3))],
    )
    ballot = Ballot(plan := VotePlan(load_spec(path)), plan.panels)
    docket = ballot.docket()

    def verdict(judge, row):
        request = docket.request(judge, row)
        _, body, _ = planted({"messages": [{"content": request.system}, {"content": request.user}]})
        return docket.read(judge, Reply(body["choices"][0]["message"]["content"], "stop"))

    rows = np.arange(docket.size)
    verdicts = {j: Verdicts(rows, [verdict(j, row) for row in rows], rows * 0.0) for j in "jk"}
    votes = ballot.read(verdicts).table().to_pylist()
    assert len(votes) == 4 * docket.size == (21 * 4 // 2 + 21 * 2 // 2) * 2 * 2
    for vote in votes:
        assert vote["a"] == f"{vote['person_a']}|{vote['case_a']}"
        assert vote["winner"] == ("a" if (vote["a"] > vote["b"]) == (vote["criterion"] == "one") else "b")


def test_judges_see_no_rating_of_a_compared_case_and_no_test_rating(tmp_path):
    def study(changed):
        ratings = [
            (p, c, 77 if c == changed else c, "test" if c == 5 else "train") for p in "pq" for c in range(6)
        ]
        path = write_study(
            tmp_path,
            SPEC | {"ratings": "ratings.csv", "history": 3, "fill": None},
            cases=[("id", "text"), *((n, f"text {n}") for n in range(6))],
            ratings=[("person", "case", "score", "split"), *ratings],
        )
        direct = DirectPlan.of_objects(spec := load_spec(path)).docket()
        return prompts(VotePlan(spec)) + [direct.request("j", row).user for row in range(direct.size)]

    before = study(None)
    assert study(5) == before
    for case in range(5):
        for old, new in zip(before, study(case), strict=True):
            assert old == new or f': """text {case}"""' not in old
    assert any(study(case) != before for case in range(5))


def test_answers_meet_only_within_their_question(tmp_path):
    cases = [(f"{q}{n}", f"answer {n}", f"question {q}") for q in "xy" for n in range(3)]
    plan = VotePlan(load_spec(write_study(tmp_path, SPEC, cases=[("id", "text", "question"), *cases])))
    assert [a[1][0] == b[1][0] for a, b in pairs_of(plan)] == [True] * 6
    assert all('Question: """question' in prompt for prompt in prompts(plan))


def test_people_who_look_alike_are_not_compared_and_test_pairs_are_left_out(tmp_path):
    path = write_study(
        tmp_path,
        SPEC | {"people": "people.csv", "ratings": "ratings.csv"},
        cases=[("id", "text"), *((n, f"text {n}") for n in range(3))],
        people=[("id", "job"), ("p", "cook"), ("q", "cook"), ("r", "nurse")],
        ratings=[("person", "case", "score", "split"), *((p, n, 1, "test") for n, p in enumerate("pqr"))],
    )
    plan = VotePlan(load_spec(path))
    assert ["".join(pair) for pair in plan.objects.pairs] == ["p1", "p2", "q0", "q2", "r0", "r1"]
    met = {"".join(sorted(side[0] for side in pair)) for pair in pairs_of(plan)}
    assert met == {"pp", "qq", "rr", "pr", "qr"}
