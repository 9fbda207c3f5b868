"""`fill` on real Ray and real HTTP, with simulated judges."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.integration.commands import JURYBOX, deserved, jurybox, rows, started, summary, wait_until
from tests.provider import Provider, completion, planted, refusal
from tests.studies import api_judges, fill_study, write_study


def test_two_judges_share_a_limit_and_nothing_is_paid_twice(tmp_path, provider):
    spec = api_judges(provider.url, "one", "two", rpm=600, actors=2, api_key_env="LAB_KEY")
    out, path = tmp_path / "out", fill_study(tmp_path, spec, questions=10)
    assert "20 calls" in jurybox("fill", path, "--out", out, "--dry-run")
    assert "LAB_KEY is not set" in jurybox("fill", path, "--out", out, status=2)
    assert not provider.seen

    printed = jurybox("fill", path, "--out", out, LAB_KEY="lab-secret")
    assert len(provider.seen) == 40
    assert provider.seen[-1].at - provider.seen[0].at > 3  # A limit for each judge would allow 1.9 s.
    assert [row["score"] == deserved(row) for row in rows(out / "scores.parquet")] == [True] * 40
    assert {seen.authorization for seen in provider.seen} == {"Bearer lab-secret"}
    assert "lab-secret" not in printed + "".join(file.read_text("latin-1") for file in out.rglob("*.*"))

    assert "Starting" not in jurybox("fill", path, "--out", out)
    jurybox("fill", fill_study(tmp_path, api_judges(provider.url, "one", "two"), questions=11), "--out", out)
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
    statuses = summary(tmp_path)["statuses"]
    assert statuses.pop("failed") + statuses.pop("not_asked", 0) == 4
    assert statuses == {"ok": 2, "invalid": 2, "no_answer": 8}
    answers = {row["answerer"]: row["text"] for row in rows(tmp_path / "answers.parquet") if row["text"]}
    scored = [row for row in rows(tmp_path / "scores.parquet") if row["score"] is not None]
    assert {(row["evaluator"], row["answerer"], row["score"]) for row in scored} == {
        ("good/clear", answerer, int(answers[answerer][-1])) for answerer in ("poet", "nurse")
    }


@pytest.mark.parametrize(("stop", "most_twice"), [(signal.SIGINT, 0), (signal.SIGKILL, 4)])
def test_a_stopped_run_goes_on(tmp_path, provider, stop, most_twice):
    provider.seconds = 0.2
    path = fill_study(
        tmp_path, api_judges(provider.url, "one", concurrency=4, actors=1), questions=10, answerers=6
    )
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
    provider.seconds = 0
    jurybox("fill", fill_study(tmp_path, api_judges(provider.url, "one"), 10, 6), "--out", tmp_path)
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


def test_a_kill_leaves_its_calls_in_the_budget(tmp_path, provider):
    provider.seconds = 60
    spec = api_judges(provider.url, "one", concurrency=3) | {"budget_usd": 0.5}
    spec["judges"]["one"] |= {"price": {"input": 0, "output": 5e4}, "max_tokens": 2}  # $0.10 a call.
    with started(*JURYBOX, "fill", fill_study(tmp_path, spec), "--out", tmp_path):
        wait_until(lambda: len(provider.seen) == 3)
    provider.seconds = 0
    jurybox("fill", tmp_path / "study.yaml", "--out", tmp_path, status=3)
    assert len(provider.seen) in (4, 5)
    assert summary(tmp_path)["unconfirmed_usd"] == pytest.approx(0.3, abs=0.001)


def test_a_batch_is_picked_up_after_a_kill(tmp_path, provider):
    provider.batches.is_held = True
    path = fill_study(tmp_path, api_judges(provider.url, "one", batch=True))
    with started(*JURYBOX, "fill", path, "--out", tmp_path):
        wait_until(lambda: provider.batches.made)
    provider.batches.is_held = False
    jurybox("fill", path, "--out", tmp_path)
    assert (len(provider.batches.made), summary(tmp_path)["statuses"]) == (1, {"ok": 6})


def test_a_hung_provider_holds_up_no_other_and_a_second_interrupt_gives_it_up(tmp_path, provider):
    with Provider(seconds=600) as hung:
        spec = api_judges(provider.url, "one")
        spec["providers"]["hung"] = {"api_base": hung.url}
        spec["judges"] = {"stuck": {"provider": "hung", "model": "openai/stuck"}} | spec["judges"]
        with started(*JURYBOX, "fill", fill_study(tmp_path, spec, 10, 9), "--out", tmp_path) as process:
            wait_until(lambda: sum(f.read_text().count('"key"') for f in tmp_path.glob("ledger/*")) == 90)
            process.send_signal(signal.SIGINT)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 3
