import numpy as np

from jurybox import load_spec
from jurybox.judging.exchange import Reply
from jurybox.judging.verdicts import Verdicts
from jurybox.scales.voting import VotePlan
from tests.provider import planted
from tests.studies import api_judges, write_study

SPEC = api_judges("http://127.0.0.1:1", "j", "k") | {"cases": "cases.csv", "vote": {"opponents": 4}}


def prompts(plan):
    docket = plan.docket()
    return [docket.request("j", row).user for row in range(docket.size)]


def test_each_vote_lands_on_its_own_pair(tmp_path):
    path = write_study(
        tmp_path,
        SPEC | {"people": "people.csv", "criteria": {"one": "How?", "two": "Why?"}},
        cases=[("id", "text"), *((n, f"quality {n}") for n in range(7))],
        people=[("id", "strictness"), *((n, n) for n in range(3))],
    )
    plan = VotePlan(load_spec(path))
    docket = plan.docket()

    def verdict(judge, row):
        request = docket.request(judge, row)
        _, body, _ = planted({"messages": [{"content": request.system}, {"content": request.user}]})
        return docket.read(judge, Reply(body["choices"][0]["message"]["content"], "stop"))

    rows = np.arange(docket.size)
    votes = plan.votes_table({j: Verdicts(rows, [verdict(j, row) for row in rows]) for j in "jk"}).to_pylist()
    assert len(votes) == (21 * 4 // 2 + 21 * 2 // 2) * 2 * 2
    for vote in votes:
        assert vote["a"] == f"{vote['person_a']}|{vote['case_a']}"
        assert vote["winner"] == ("a" if vote["a"] > vote["b"] else "b")


def test_judges_see_no_rating_of_a_compared_case_and_no_test_rating(tmp_path):
    def study(changed):
        ratings = [
            (p, c, 77 if c == changed else c, "test" if c == 5 else "train") for p in "pq" for c in range(6)
        ]
        path = write_study(
            tmp_path,
            SPEC | {"ratings": "ratings.csv", "history": 3},
            cases=[("id", "text"), *((n, f"text {n}") for n in range(6))],
            ratings=[("person", "case", "score", "split"), *ratings],
        )
        return prompts(VotePlan(load_spec(path)))

    before = study(None)
    assert study(5) == before
    for case in range(5):
        for old, new in zip(before, study(case), strict=True):
            assert old == new or f': """text {case}"""' not in old
    assert any(study(case) != before for case in range(5))


def test_answers_meet_only_within_their_question(tmp_path):
    cases = [(f"{q}{n}", f"answer {n}", f"question {q}") for q in "xy" for n in range(3)]
    plan = VotePlan(load_spec(write_study(tmp_path, SPEC, cases=[("id", "text", "question"), *cases])))
    assert [plan.objects[a][1][0] == plan.objects[b][1][0] for a, b in plan.pairs] == [True] * 6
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
    assert ["".join(pair) for pair in plan.objects] == ["p1", "p2", "q0", "q2", "r0", "r1"]
    met = {"".join(sorted(plan.objects[side][0] for side in pair)) for pair in plan.pairs}
    assert met == {"pp", "qq", "rr", "pr", "qr"}
