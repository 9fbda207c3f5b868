"""Ray's real autoscaler on fake nodes. The head has no cores, and the GPU is only declared."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.integration.commands import (
    JURYBOX,
    jurybox,
    kill_family,
    named_children,
    rows,
    started,
    summary,
    wait_until,
)
from tests.integration.nodes import start_cluster
from tests.lessons import plan, train
from tests.studies import rated_study, write_study

MEMORY = {"object_store_memory": 200 << 20}
NODES = {
    "cpu": {"resources": {"CPU": 1, **MEMORY}, "max_workers": 2},
    "gpu": {"resources": {"CPU": 1, "GPU": 1, **MEMORY}, "max_workers": 1},
}


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(NODES) as cluster:
        yield cluster


def losing_a_node(cluster, title, has_begun, *arguments):
    """Runs a command, and kills the node of the process with that title."""

    def victims():
        return [node for node in cluster.workers() if named_children(node, title)] if has_begun() else []

    with started(*JURYBOX, *arguments, **cluster.variables) as job:
        wait_until(lambda: job.poll() is not None or victims(), 600)
        assert job.poll() is None
        kill_family(victims()[0])
        assert job.wait(900) == 0


def test_medoids_adds_workers_outlives_one_and_lets_them_go(tmp_path, cluster, command):
    np.save(tmp_path / "t.npy", np.random.default_rng(0).integers(1, 6, (300, 7, 12)))
    arguments = ["medoids", tmp_path / "t.npy", "--clusters", "6,3,3", "--method", "paper", "--out"]
    command(*arguments, tmp_path / "here")
    assert not cluster.workers()
    losing_a_node(cluster, "ray::", lambda: True, *arguments, tmp_path / "there", "--tasks", 3)
    assert rows(tmp_path / "there/clusters.parquet") == rows(tmp_path / "here/clusters.parquet")
    assert summary(tmp_path / "there")["ray_tasks"] == 3
    wait_until(lambda: not cluster.workers(), 90)


def test_train_and_score_wake_the_gpu_node_and_outlive_it(tmp_path, cluster, tiny_llama, command):
    path, out = rated_study(tmp_path, tiny_llama, save_minutes=0, bpo_epochs=40), tmp_path / "out"
    losing_a_node(
        cluster, "RayTrainWorker", lambda: any(out.glob(".training/*/*.pt")), "train", path, "--out", out
    )
    train(plan(path, on_gpu=True), tmp_path / "here")
    weights = [
        load_file(own / "adapters/criterion-0/adapter_model.safetensors")
        for own in (out / "model", tmp_path / "here")
    ]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)

    many = tmp_path / "many"
    spec = {"cases": "cases.csv", "people": "people.csv"}
    cases, people = [(n, f"{n} good") for n in range(300)], [(n, n) for n in range(40)]
    path = write_study(many, spec, cases=[("id", "text"), *cases], people=[("id", "mood"), *people])
    losing_a_node(cluster, "_Scoring", lambda: True, "score", out, path, "--out", many / "there")
    command("score", out, path, "--out", many / "here")
    here, there = (rows(many / name / "predictions.parquet") for name in ("here", "there"))
    assert len(here) == 12_000
    assert there == [row | {"score": pytest.approx(row["score"], abs=1e-3)} for row in here]


def test_a_request_that_can_never_be_met_is_refused(tmp_path, cluster, tiny_llama):
    path = rated_study(tmp_path, tiny_llama, workers=2)
    assert "cannot add enough" in jurybox("train", path, "--out", tmp_path, status=2, **cluster.variables)
