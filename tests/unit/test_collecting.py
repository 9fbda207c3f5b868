"""The ledger, retries and the budget, with simulated judges in this process."""

import asyncio
import math

import pytest

from jurybox.judging.budget import Budget
from jurybox.judging.collecting import Collector, Docket
from jurybox.judging.exchange import Failure, Reply
from jurybox.judging.ledger import Ledger
from jurybox.judging.prompts import score_call
from jurybox.spec import Price, Spec
from jurybox.study import Case
from tests.studies import api_judges

SPEC = api_judges("http://127.0.0.1:1", "j", concurrency=4)


def collect(folder, texts, respond=lambda request: Reply("5", "stop", cost_usd=0.01), spec=SPEC, budget=None):
    spec, asked = Spec.model_validate(spec), []

    async def ask(request):
        asked.append(request)
        await asyncio.sleep(0)
        return respond(request)

    def call(judge, row):
        return score_call(spec, judge, "", "worth", Case(texts[row], "Why?"))

    with Ledger(folder) as ledger:
        prices = {"j": Price(input=0, output=0.05e6 / 512)} if budget else {}  # At most $0.05 a call.
        collector = Collector(spec, ledger, ask, Budget((budget or math.inf) - ledger.spent_usd, prices))
        verdicts = asyncio.run(
            collector.collect(Docket("d", list(spec.judges), len(texts), call), lambda *_: None)
        )
    return [v.value if v.status == "ok" else v.status for own in verdicts.values() for v in own], asked


def judge(name="j", **changes):
    return SPEC | {"judges": {name: SPEC["judges"]["j"] | changes}}


def test_only_new_text_is_paid_for(tmp_path):
    assert len(collect(tmp_path, ["a", "b", "a"])[1]) == 2
    verdicts, asked = collect(tmp_path, ["c", "b", "a"])
    assert (verdicts, len(asked)) == ([5, 5, 5], 1)


@pytest.mark.parametrize(
    ("spec", "paid"),
    [
        (judge("renamed"), 0),
        (api_judges("http://127.0.0.1:1", "j", rpm=5), 0),
        (api_judges("http://127.0.0.1:2", "j"), 1),
        (judge(temperature=0), 1),
        (judge(model="openai/other"), 1),
        (judge(persona="A nurse"), 1),
        (SPEC | {"criteria": {"worth": "How bad is it?"}}, 1),
        (SPEC | {"range": [0, 10]}, 1),
        (SPEC | {"judges": {"j": SPEC["judges"]["j"], "twin": SPEC["judges"]["j"]}}, 1),
    ],
)
def test_what_makes_a_request_new(tmp_path, spec, paid):
    collect(tmp_path, ["a"])
    assert len(collect(tmp_path, ["a"], spec=spec)[1]) == paid


@pytest.mark.parametrize(
    ("reply", "status", "caps"),
    [
        (Reply("Hmm.", "stop"), "invalid", [512, 512, 512]),
        (Reply("5", "length"), "truncated", [512, 2048, 8192]),
        (Reply(None, "content_filter"), "refused", [512]),
    ],
)
def test_unusable_replies_stay_missing_and_are_not_bought_again(tmp_path, reply, status, caps):
    verdicts, asked = collect(tmp_path, ["a"], lambda _: reply)
    assert (verdicts, [request.max_tokens for request in asked]) == ([status], caps)
    assert collect(tmp_path, ["a"]) == ([status], [])


def test_failures_stay_retryable(tmp_path):
    assert collect(tmp_path, ["a"], lambda _: Failure("passing"))[0] == ["failed"]
    assert collect(tmp_path, ["a"])[0] == [5]


@pytest.mark.parametrize(("kind", "most"), [("fatal", 4), ("passing", 24), ("rejected", 24)])
def test_a_broken_judge_stops_and_the_others_go_on(tmp_path, kind, most):
    def respond(request):
        return Failure(kind) if request.judge == "bad" else Reply("5", "stop")

    spec = api_judges("http://127.0.0.1:1", "bad", "good", concurrency=4)
    verdicts, asked = collect(tmp_path, list(map(str, range(100))), respond, spec)
    assert set(verdicts[:100]) == {"rejected" if kind == "rejected" else "failed", "not_asked"}
    assert verdicts[100:] == [5] * 100
    assert len(asked) <= 100 + most


def test_a_torn_line_costs_only_its_own_reply(tmp_path):
    collect(tmp_path, ["a", "b"])
    ledger = tmp_path / "ledger.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:-9])
    assert len(collect(tmp_path, ["a", "b", "c"])[1]) == 2
    assert collect(tmp_path, ["a", "b", "c"]) == ([5, 5, 5], [])


def test_a_full_disk_stops_spending(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Ledger, "put", full)
    assert len(collect(tmp_path, list(map(str, range(50))))[1]) <= 4


@pytest.mark.parametrize(("cost", "calls"), [(0.05, 4), (0.01, 18)])
def test_the_budget_holds_over_resumes_with_calls_in_flight(tmp_path, cost, calls):
    texts = list(map(str, range(50)))
    paid = [
        len(collect(tmp_path, texts, lambda _: Reply("5", "stop", cost_usd=cost), budget=0.225)[1])
        for _ in "12"
    ]
    assert paid == [calls, 0]


def test_a_run_of_rejected_texts_marks_only_its_own_cells(tmp_path):
    texts = [f"{'odd' if 10 <= n < 50 else 'fine'} {n}" for n in range(60)]
    verdicts, _ = collect(
        tmp_path, texts, lambda r: Failure("rejected") if "odd" in r.user else Reply("5", "stop")
    )
    assert verdicts == [5] * 10 + ["rejected"] * 40 + [5] * 10


def test_a_refused_larger_cap_leaves_the_reply_truncated(tmp_path):
    verdicts, _ = collect(
        tmp_path, ["a"], lambda r: Failure("rejected") if r.max_tokens > 512 else Reply("", "length")
    )
    assert verdicts == ["truncated"]
