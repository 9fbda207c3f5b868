"""Every stage on real Ray, with tiny random models and simulated voters."""

import re
import signal
import time

import psutil
import pytest
import yaml

from tests.integration.commands import JURYBOX, jurybox, rows, started, summary, survivors, wait_until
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
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(90) == 3
        assert not survivors(family)
    assert not (tmp_path / "out" / "model").exists()
