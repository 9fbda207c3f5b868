"""Tensors in, CSV out, and the deployment files."""

import csv
import json

import kubernetes_validate
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema

from jurybox.endpoint.settings import Settings
from tests.integration.commands import ROOT, rows
from tests.studies import api_judges, fill_study, write_study

(RAY,) = [line[5:] for line in (ROOT / "constraints.txt").read_text().split() if line.startswith("ray==")]


def test_a_npy_tensor_gives_the_clusters_of_its_table(tmp_path, command):
    tensor = np.random.default_rng(0).integers(1, 6, (12, 4, 5)).astype("f4")
    tensor[3] = np.nan
    np.save(tmp_path / "t.npy", np.asfortranarray(tensor))
    write_study(
        tmp_path,
        {},
        t=[("q", "answerer", "evaluator", "score"), *((*c, s) for c, s in np.ndenumerate(tensor))],
    )
    for name, *more in (["t.npy"], ["t.csv", "--columns", "question=q"]):
        command("medoids", tmp_path / name, *more, "--clusters", "3,2,2", "--out", tmp_path / name[2:])
    assert rows(tmp_path / "npy/clusters.parquet") == rows(tmp_path / "csv/clusters.parquet")
    for bad, cause in [
        (np.array([[{}]]), "objects"),
        (np.ones(3), "two or more axes"),
        ([[1, np.inf]], "[0, 1]"),
    ]:
        np.save(tmp_path / "t.npy", bad)
        assert cause in command("medoids", tmp_path / "t.npy", "--out", tmp_path, status=2)


def test_no_exported_cell_runs_as_a_formula(tmp_path, command):
    texts = {
        "=1+1": "'=1+1",
        " @x": "' @x",
        "-2+3": "'-2+3",
        "\tx": "'\tx",
        "a;- 1\n=2": "a;'- 1\n'=2",
        None: "",
    }
    texts |= {own: own for own in ("007", 'é "x",\n- y', "a=b")}
    table = pa.table({"=t": pa.array([*texts]).dictionary_encode(), "n": [-1.5] * len(texts)})
    for folder in ("stage", ".working"):
        (tmp_path / folder).mkdir()
        pq.write_table(table, tmp_path / folder / "t.parquet")
    command("export", tmp_path, "--out", tmp_path / "csv")
    (path,) = (tmp_path / "csv").rglob("*.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["'=t", "n"], *([text, "-1.5"] for text in texts.values())]
    assert "no Parquet file" in command("export", tmp_path / "csv", "--out", tmp_path, status=2)


def test_the_aws_file_passes_rays_schema_and_is_pinned_and_closed():
    config = prepare_config(yaml.safe_load((ROOT / "ray-cluster.yaml").read_text()))
    validate_config(config)
    assert not any(word in str(config) for word in ("nightly", "latest", "0.0.0.0"))
    assert all("ImageId" in own["node_config"] for own in config["available_node_types"].values())
    assert config["auth_mode"] == "token" and config["available_node_types"]["h100"]["min_workers"] == 0
    assert f"FROM {config['docker']['image']}\n" in (ROOT / "cluster/Dockerfile").read_text()
    assert f":{RAY}-" in config["docker"]["image"]


@pytest.mark.parametrize(("name", "key"), [("job", "rayClusterSpec"), ("service", "rayClusterConfig")])
def test_the_kuberay_manifests_hold_valid_pods_that_rays_autoscaler_can_read(name, key):
    spec = yaml.safe_load((ROOT / f"cluster/ray-{name}.yaml").read_text())["spec"]
    cluster = json.loads(json.dumps(spec[key]))
    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]}
        kubernetes_validate.validate(pod, "1.33", strict=True)
    config = _derive_autoscaling_config_from_ray_cr(
        {"metadata": {"name": "a", "namespace": "b"}, "spec": cluster}
    )
    gpus = config["available_node_types"]["h100"]
    assert (gpus["min_workers"], gpus["resources"]["GPU"] > 0) == (0, True)
    assert (cluster["rayVersion"], cluster["authOptions"]) == (RAY, {"mode": "token"})
    if name == "service":
        (application,) = ServeDeploySchema.model_validate(yaml.safe_load(spec["serveConfigV2"])).applications
        assert Settings.model_validate(application.args).models


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"medoids": {"human": "no.csv"}}, "no.csv does not exist"),
        ({"medoids": {"clusters": [2, 2]}}, "a count for each"),
    ],
)
def test_run_checks_later_stages_before_it_pays(tmp_path, provider, command, more, cause):
    path = fill_study(tmp_path, api_judges(provider.url, "one") | more)
    assert (cause in command("run", path, "--out", tmp_path, status=2), provider.seen) == (True, [])
