"""Commands sent with `ray job submit --working-dir .` to a real local head."""

import os
import secrets
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from cluster.private import private_home
from tests.integration.commands import BIN, ROOT, free_port, http, jurybox, rows, started, summary, wait_until
from tests.studies import api_judges, fill_study, rated_study, write_study


@pytest.fixture(scope="module")
def submit():
    with tempfile.TemporaryDirectory(prefix="head-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        variables = private_home(Path(scratch)) | {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }
        url = f"http://127.0.0.1:{(port := free_port())}"
        ports = [
            f"--port={free_port()}",
            f"--dashboard-port={port}",
            f"--dashboard-agent-listen-port={free_port()}",
        ]
        ports += [f"--ray-client-server-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]
        with started(BIN / "ray", "start", "--head", "--block", "--num-cpus=2", *ports, **variables):
            wait_until(lambda: http(f"{url}/api/version")[0])

            def submit(*arguments):
                command = [BIN / "ray", "job", "submit", "--address", url, "--working-dir", ".", "--"]
                command += ["python", "-m", "jobs", *arguments]
                done = subprocess.run(
                    command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=400
                )
                return done.returncode, done.stdout + done.stderr

            yield submit


def test_ray_tasks_give_the_clusters_of_one_process(tmp_path, submit):
    tensor = np.random.default_rng(0).integers(1, 6, (40, 7, 12))
    cells = [(*cell, score) for cell, score in np.ndenumerate(tensor)]
    write_study(tmp_path, {}, scores=[("question", "answerer", "evaluator", "score"), *cells])
    command = ["medoids", tmp_path / "scores.csv", "--clusters", "4,3,3", "--method", "paper", "--out"]
    jurybox(*command, tmp_path / "here")
    status, printed = submit(*command, tmp_path / "there", "--tasks", "3")
    assert status == 0, printed
    assert rows(tmp_path / "there" / "clusters.parquet") == rows(tmp_path / "here" / "clusters.parquet")
    assert [summary(tmp_path / name)["ray_tasks"] for name in ("here", "there")] == [0, 3]


def test_fill_and_a_folder_that_would_vanish_with_the_job(tmp_path, submit, provider):
    path = fill_study(tmp_path, api_judges(provider.url, "one"))
    status, printed = submit("fill", path, "--out", "runs/fill")
    assert (status != 0, "vanish" in printed, provider.seen) == (True, True, [])
    status, printed = submit("fill", path, "--out", tmp_path)
    assert status == 0, printed
    assert [row["score"] for row in rows(tmp_path / "scores.parquet")] == [0, 10, 1, 11, 2, 12]


def test_train_and_score_on_a_hybrid_model(tmp_path, submit, tiny_qwen):
    path = rated_study(tmp_path, tiny_qwen, max_steps=2)
    status, printed = submit("run", path, "--out", tmp_path / "there")
    assert status == 0, printed
    jurybox("score", tmp_path / "there" / "train" / "model", path, "--out", tmp_path / "here")
    here, there = (
        [row["score"] for row in rows(tmp_path / at / "predictions.parquet")]
        for at in ("here", "there/score")
    )
    assert len(here) == 16
    assert there == pytest.approx(here, abs=1e-3)


def test_the_cluster_file_passes_rays_schema():
    config = prepare_config(yaml.safe_load((ROOT / "ray-cluster.yaml").read_text()))
    validate_config(config)
    assert "nightly" not in str(config) and "latest" not in str(config) and "0.0.0.0" not in str(config)
