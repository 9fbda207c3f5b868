"""Every stage on real Ray, with tiny random models and simulated voters."""

import csv
import re
import signal
import time

import psutil
import pytest
import yaml

from tests.integration.commands import JURYBOX, free_port, http, jurybox, rows, started, summary, wait_until
from tests.provider import Provider, completion
from tests.studies import api_judges, fill_study, rated_study


def prefers_good_cases_and_kind_people(body):
    sides = re.findall(r'(?:Case|Person) [AB]: """.*?(\w+)"""', body["messages"][1]["content"])
    a, b = (side in ("good", "kind") for side in sides)
    if body["model"] == "contrary":
        a, b = b, a
    return completion("tie" if a == b else "A" if a else "B")


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_llama):
    folder = tmp_path_factory.mktemp("study")
    with Provider() as provider:
        provider.respond = prefers_good_cases_and_kind_people
        spec = yaml.safe_load(
            rated_study(folder, tiny_llama, targets="scale", workers=2, sft_epochs=12).read_text()
        )
        judges = api_judges(provider.url, "one", "two", "contrary")
        spec = (
            judges
            | spec
            | {
                "vote": {
                    "method": "paper",
                    "every_vote": True,
                    "opponents": 6,
                    "judges": list(judges["judges"]),
                }
            }
        )
        spec["judges"]["local"] = {"local": tiny_llama}
        path = fill_study(folder, spec, questions=4, answerers=4)
        spec = yaml.safe_load(path.read_text())
        spec["fill"]["judges"] = ["local"]
        path.write_text(yaml.safe_dump(spec))
        jurybox("run", path, "--out", folder / "out")
    return path, folder / "out"


def test_the_majority_sets_the_scale_and_the_scorer_learns_it(study):
    _, out = study
    assert summary(out / "fill")["statuses"] == {"ok": 16}
    assert summary(out / "vote")["statuses"] == {"ok": 3 * (80 * 6 // 2 + 80 * 3 // 2)}
    scale = rows(out / "vote" / "scale.parquet")
    assert {(row["person"] in ("p1", "p3"), row["case"][:3]) for row in scale[:10]} == {(True, "goo")}
    assert {(row["person"] in ("p1", "p3"), row["case"][:3]) for row in scale[-10:]} == {(False, "bad")}
    metrics = summary(out / "evaluate")["metrics"]["worth"]
    assert metrics["individual_mae"] < 0.75 * metrics["own_median"]["individual_mae"]
    for link in re.findall(r'href="(.*?)"', (out / "index.html").read_text()):
        assert (out / link).exists()


def test_a_second_run_does_only_what_changed(study):
    path, out = study
    assert jurybox("run", path, "--out", out).count("up to date") == 6
    changed = path.with_name("changed.yaml")
    changed.write_text(path.read_text() + "medoids: {clusters: [1, 3, 1]}\n")
    assert jurybox("run", changed, "--out", out).count("up to date") == 5
    assert summary(out / "medoids")["clusters"] == [1, 3, 1]


def test_the_endpoint_gives_the_scores_of_the_score_command(study):
    path, out = study
    cases, people, ratings = (
        list(csv.DictReader(path.with_name(f"{name}.csv").read_text().splitlines()))
        for name in ("cases", "people", "ratings")
    )
    texts, url = {case["id"]: case["text"] for case in cases}, f"http://127.0.0.1:{(port := free_port())}"
    with started(*JURYBOX, "serve", out / "train" / "model", "--port", port) as server:
        wait_until(lambda: http(f"{url}/healthz")[0] == 200)
        for person in people:
            expected = [
                row for row in rows(out / "score" / "predictions.parquet") if row["person"] == person["id"]
            ]
            known = [r for r in ratings if (r["person"], r["split"]) == (person["id"], "train")]
            history = [{"text": texts[r["case"]], "score": float(r["score"])} for r in known]
            body = {
                "person": {"profile": {"mood": person["mood"]}, "history": history},
                "cases": [{"text": texts[row["case"]]} for row in expected],
            }
            assert len(expected) == 4
            assert http(f"{url}/v1/score", body) == (
                200,
                {"scores": [{"worth": pytest.approx(r["score"], abs=1e-3)} for r in expected]},
            )

        case = {"cases": [{"text": "good"}]}
        for body, status, cause in [
            (b"{", 422, "Invalid JSON"),
            ({"cases": [{"txt": "good"}]}, 422, "cases.0: unknown key 'txt'"),
            (case | {"criteria": ["harm"]}, 422, "criterion 'harm'"),
            (case | {"person": {"history": [{"text": "x", "score": 101}]}}, 422, "person.history.0.score"),
            ({"cases": [{"text": "x" * 5000}]}, 422, "limit"),
            (b" " * (17 << 20), 413, "bytes"),
        ]:
            reply = http(f"{url}/v1/score", body)
            assert (reply[0], cause in reply[1]) == (status, True), reply
        assert http(f"{url}/v1/score", case)[0] == 200

        family = psutil.Process(server.pid).children(recursive=True)
        listening = [(p, c.laddr) for p in family for c in p.net_connections("tcp") if c.status == "LISTEN"]
        assert [address.ip for _, address in listening if address.port == port] == ["127.0.0.1"]
        # Ray gives the replica's internal port no setting; its token guards it.
        assert all("127.0.0.1" in address.ip or "ServeReplica" in p.cmdline()[0] for p, address in listening)
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
    assert http(f"{url}/healthz")[0] == 0


def test_a_bad_backbone_is_named(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "Cannot load the model" in jurybox(
        "train", rated_study(tmp_path, "empty"), "--out", tmp_path, status=2
    )


def test_interrupted_training_is_not_called_complete(tmp_path, tiny_llama):
    path = rated_study(tmp_path, tiny_llama, sft_epochs=100_000, max_steps=100_000)
    with started(*JURYBOX, "train", path, "--out", tmp_path / "out") as process:
        wait_until(lambda: list((tmp_path / "out").glob(".training/*/ray-*")))
        time.sleep(3)
        process.send_signal(signal.SIGINT)
        assert process.wait(90) == 3
    assert not (tmp_path / "out" / "model").exists()
