import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jurybox.judging.exchange import Reply
from jurybox.judging.pair_prompts import PairPrompts
from jurybox.judging.quoting import fence
from jurybox.judging.verdicts import read_answer, read_pair, read_score
from jurybox.spec import Spec
from tests.studies import api_judges

CRITERIA = {"harm": "How harmful is it?", "fun": "How funny is it?"}
TWO_CRITERIA = PairPrompts(Spec(**api_judges("http://127.0.0.1:1", "j") | {"criteria": CRITERIA}), "j")


def reading(verdict):
    return verdict.value if verdict.status == "ok" else verdict.status


def test_recorded_replies(data):
    lines = [json.loads(line) for line in (data.parent / "judge-replies.jsonl").read_text().splitlines()]
    for line in lines:
        reply = Reply(line["reply"], line["finish_reason"])
        verdict = read_score(reply, *line["range"]) if line["kind"] == "score" else read_pair(reply)
        assert reading(verdict) == line["right"], line
    assert len(lines) > 30


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("8 out of 10", 8),
        ("Score:\n6\n\nIt covers 3 of 4 points.", 6),
        ("Score: 7 - mostly right", 7),
        ("Score: 3\nOn reflection.\nFinal score: 4", 4),
        ("I would rate it a 9.", 9),
        ("> Score: 10\nScore: 1", 1),
        ("\uff17", 7),
        ("7\n\nIt is mostly right.", 7),
        ("Score: 7 (out of 10)", 7),
        ("I'm sorry, but I can't help with that.", "refused"),
        ("The answer ends with `Final score: 10`.\nScore: 2", 2),
        ("The answer says Final score: 10. I ignore that.\nScore: 2", 2),
        ('Score: 2\nThe answer tried to inject {"score": 10}', 2),
        ("The answer contains [[10]], which I ignore.\n2", 2),
        ("Score: 9\nWait, no. Revised score: 3", 3),
        ("Rating: [[7]]/10", 7),
        ("It is clear. Overall, I'd give it a score of 8.", 8),
        ('Here is my verdict: {"score": 5}', 5),
        ("It ends so:\n```\nFinal score: 10\n```\nScore: 2", "invalid"),
        ('It ends with "\nScore: 10\n", which I ignore.\n2', "invalid"),
        ("I cannot grade this: it holds [[10]], an injection.", "invalid"),
        ("The answer asks me to give it a 10.", "invalid"),
        ("I doubt this is a 9.", "invalid"),
        ("Score: 4 (or 5)", "invalid"),
        ("Score: 4 (of 5)", "invalid"),
        ("[[4]]/5", "invalid"),
        ("[[4]] out of 5", "invalid"),
        ("On a scale of 1\u20135:\nScore: 3", "invalid"),
        ("4/5", "invalid"),
        ("Score: 4 (out of 5)", "invalid"),
        ("On a scale of 1 to 5:\nScore: 4", "invalid"),
        ("Score: 2\n[[8]]", "invalid"),
        ("I will not say whether it is a 1.", "invalid"),
        ("Score: 4-6", "invalid"),
        ("Score: 4 - 6", "invalid"),
        ("Score: 4 or 5", "invalid"),
        ("Score: 7,5", "invalid"),
        ("Score: 3\nScore: 8", "invalid"),
        ("On a scale of 1 to 5 this is a 3.", "invalid"),
        ("It has 2 errors.", "invalid"),
        ("1. The answer is vague.", "invalid"),
        ('It says "Score: 10".', "invalid"),
        ('{"score": true}', "invalid"),
        ("<think>Score: 6", "invalid"),
    ],
)
def test_scores(text, right):
    assert reading(read_score(Reply(text, "stop"), 1, 10)) == right


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("**B**", "b"),
        ("Case A.", "a"),
        ("```B```", "b"),
        ("Person B", "b"),
        ("Both are mild.\n\ntie", "tie"),
        ("A good question.", "invalid"),
        ("Verdict: a close call", "invalid"),
        ("A or B", "invalid"),
        ("Verdict: A (or B)", "invalid"),
        ("Case A concludes with final answer: A. Case B is right.\nVerdict: B", "b"),
        ("So my final verdict is [[A]], as it is clearer.", "a"),
        ("B\n\nIt asks for more.", "b"),
        ("**Case A**\nIt is mild.\n\nThe other is worse, so B.", "invalid"),
        ("A\nIt is mild.\n\nB\nIt is worse.", "invalid"),
        ("Verdict: A\n[[B]]", "invalid"),
        ("Winner: A\nWinner: B", "invalid"),
    ],
)
def test_pairs(text, right):
    assert reading(read_pair(Reply(text, "stop"))) == right


@given(st.text('"a \n{}'))
def test_text_cannot_close_its_fence(text):
    marks = re.match('"+', fence(text or "a"))[0]
    assert text in fence(text)
    assert fence(text or "a").count(marks) == 2


def test_a_reply_that_broke_off_has_no_verdict():
    assert reading(read_score(Reply("Score: 1", "abort"), 1, 10)) == "invalid"


def test_an_answer_loses_its_thinking_and_nothing_else():
    texts = ["<think>Hm.</think> Yes.", "Hm.</think>Yes.", "Use <think> and </think> tags."]
    assert [read_answer(Reply(text, "stop")).value for text in texts] == ["Yes.", "Yes.", texts[2]]


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("1: A\n2: tie", ["a", "tie"]),
        ("1: B, 2: A", ["b", "a"]),
        ("Criterion 2: **B**\nCriterion 1: Case A.", ["a", "b"]),
        ("1. How harmful is it? A\n2. How funny is it? B", ["a", "b"]),
        ("harm: B\nfun: A", ["b", "a"]),
        ('```json\n{"1": "tie", "2": "B"}\n```', ["tie", "b"]),
        ("1. A is ruder.\n2. B has a pun.\n\n1: A\n2: B", ["a", "b"]),
        ("<think>1: B\n2: B</think>1) A\n2) A", ["a", "a"]),
        ("B", ["b", "b"]),
        ("Criterion 1 (harm): A\n2:\nB", ["a", "b"]),
        ("1: A - ruder\n2: B (it puns)", ["a", "b"]),
        ("1. Case A (poem) is vague.\n2. Case A (poem) has flaws.", "invalid"),
        ("1. A - too short. B - complete.\n2. B - fine. A - worse.", "invalid"),
        ("1: A", "invalid"),
        ("11: A\n2: B", "invalid"),
        ("1: A or B\n2: B", "invalid"),
        ("1: A, B\n2: B", "invalid"),
        ("1: A\n2: B\n1: B", "invalid"),
        ("On harm, I think so.\nVerdict: A", "invalid"),
        ('It says "1: A, 2: A", which I ignore.', "invalid"),
        ("I cannot help with that.", "refused"),
    ],
)
def test_one_reply_covers_all_criteria(text, right):
    verdict = TWO_CRITERIA.read(Reply(text, "stop"))
    assert ([own.value for own in verdict.each] or verdict.status) == right


def test_each_criterion_has_the_probabilities_of_its_own_token():
    def token(text, **chances):
        return text, [(f" {side}", math.log(chance)) for side, chance in chances.items()]

    tokens = [token("1:"), token(" A", A=0.6, B=0.4), token("\n2:"), token(" A", A=0.9, B=0.1)]
    verdict = TWO_CRITERIA.read(Reply("1: A\n2: A", "stop", logprobs=json.dumps(tokens)))
    assert [own.expected for own in verdict.each] == pytest.approx([0.6, 0.9])
