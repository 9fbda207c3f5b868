"""`fill` on real Ray and real HTTP, with simulated judges."""

import os
import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.integration.commands import JURYBOX, jurybox, rows, started, summary, wait_until
from tests.provider import completion, planted, refusal
from tests.studies import api_judges, fill_study, write_study


def deserved(row):
    return 10 * int(row["answerer"][1:]) + int(row["question"][1:])


def test_two_judges_share_a_limit_and_nothing_is_paid_twice(tmp_path, provider):
    spec = api_judges(provider.url, "one", "two", rpm=600, api_key_env="LAB_KEY")
    out, path = tmp_path / "out", fill_study(tmp_path, spec, questions=10)
    assert "20 calls" in jurybox("fill", path, "--out", out, "--dry-run")
    assert "LAB_KEY is not set" in jurybox("fill", path, "--out", out, status=2)
    assert not provider.seen

    printed = jurybox("fill", path, "--out", out, LAB_KEY="lab-secret")
    assert len(provider.seen) == 40
    assert provider.seen[-1].at - provider.seen[0].at > 3  # A limit for each judge would allow 1.9 s.
    assert [row["score"] == deserved(row) for row in rows(out / "scores.parquet")] == [True] * 40
    assert {seen.authorization for seen in provider.seen} == {"Bearer lab-secret"}
    assert "lab-secret" not in printed + "".join(file.read_text("latin-1") for file in out.iterdir())

    assert "Starting" not in jurybox("fill", path, "--out", out)
    jurybox("fill", fill_study(tmp_path, spec, questions=11), "--out", out, LAB_KEY="lab-secret")
    assert len(provider.seen) == 44


def test_generated_answers_personas_and_faults(tmp_path, provider):
    def respond(body):
        system, user = (message["content"] for message in body["messages"])
        if body["model"] == "locked":
            return refusal(401, "Incorrect API key")
        if user == "Forbidden?":
            return completion(None, "content_filter")
        if len(provider.seen) == 1:
            return refusal(429, "Slow down", Retry_After=1)
        return completion("No idea.") if "role: vague" in system else planted(body)

    provider.respond = respond
    fill = {"questions": "q.csv", "answerers": "a.csv", "answer_with": "good", "evaluators": "e.csv"}
    path = write_study(
        tmp_path,
        api_judges(provider.url, "good", "locked") | {"fill": fill},
        q=[("id", "text"), ("q1", "Why?"), ("q2", "Forbidden?")],
        a=[("id", "job"), ("poet", "poet"), ("nurse", "nurse")],
        e=[("id", "role"), ("clear", "clear"), ("vague", "vague")],
    )
    assert "Incorrect API key" in jurybox("fill", path, "--out", tmp_path, status=3)
    assert summary(tmp_path)["statuses"] == {"ok": 2, "invalid": 2, "no_answer": 8, "failed": 4}
    answers = {row["answerer"]: row["text"] for row in rows(tmp_path / "answers.parquet") if row["text"]}
    scored = [row for row in rows(tmp_path / "scores.parquet") if row["score"] is not None]
    assert {(row["evaluator"], row["answerer"], row["score"]) for row in scored} == {
        ("good/clear", answerer, int(answers[answerer][-1])) for answerer in ("poet", "nurse")
    }


@pytest.mark.parametrize(("stop", "most_twice"), [(signal.SIGINT, 0), (signal.SIGKILL, 4)])
def test_a_stopped_run_goes_on(tmp_path, provider, stop, most_twice):
    provider.respond = lambda body: time.sleep(0.2) or planted(body)
    path = fill_study(tmp_path, api_judges(provider.url, "one", concurrency=4), questions=10, answerers=6)
    with started(*JURYBOX, "fill", path, "--out", tmp_path) as process:
        wait_until(lambda: len(provider.seen) >= 14)
        family = psutil.Process(process.pid).children(recursive=True)
        agents = [member for member in family if "Agent" in "".join(member.cmdline()[:1])]
        os.killpg(process.pid, stop) if stop == signal.SIGINT else process.kill()
        assert process.wait(60) == (3 if stop == signal.SIGINT else -stop)
        if stop == signal.SIGKILL:  # Ray's two agents outlive a killed driver for a while.
            for agent in agents:
                with suppress(psutil.NoSuchProcess):
                    agent.kill()
        wait_until(lambda: not any(map(is_alive, family)), 60)
    assert len(provider.seen) < 60
    jurybox("fill", path, "--out", tmp_path)
    assert 60 <= len(provider.seen) <= 60 + most_twice
    assert [row["score"] == deserved(row) for row in rows(tmp_path / "scores.parquet")] == [True] * 60


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_budget_stops_the_run(tmp_path, provider):
    spec = api_judges(provider.url, "one") | {"budget_usd": 0.01}
    assert "price of judges.one" in jurybox("fill", fill_study(tmp_path, spec), "--out", tmp_path, status=2)
    spec["judges"]["one"] |= {"price": {"input": 10, "output": 10}, "max_tokens": 8}
    assert "budget_usd" in jurybox("fill", fill_study(tmp_path, spec, 20), "--out", tmp_path, status=3)
    assert summary(tmp_path)["spent_usd"] == pytest.approx(len(provider.seen) * 102e-5)
    assert 0.005 < summary(tmp_path)["spent_usd"] <= 0.01
