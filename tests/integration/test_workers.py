"""Real gloo processes, and Ray Train workers that are killed."""

import sys

import psutil
import torch
from safetensors.torch import load_file

from jurybox.scorer.team import Team
from tests.integration.commands import JURYBOX, jurybox, started, wait_until
from tests.lessons import first_groups, learner_of, plain_gradients, plan
from tests.studies import rated_study


def worker(rank, path):
    torch.distributed.init_process_group("gloo", f"file://{path.parent}/rendezvous", rank=rank, world_size=4)
    course = plan(path, workers=4)
    assert (course.group_workers, course.recipe.groups_a_step) == (2, 4)
    learner, trained = learner_of(course, team := Team(course.group_workers))
    gradients = {}
    for stage in ("sft", "bpo"):
        learner.add_gradients(stage, 1, uneven_groups(course))
        team.sum_gradients(trained)
        gradients[stage] = [own.grad.clone() for own in trained]
        learner.model.zero_grad()
    torch.save(gradients, path.parent / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def uneven_groups(course):
    """In the last, one worker has nothing to score."""
    *groups, last = first_groups(course, 4)
    return [*groups, last[:1]]


def test_four_workers_in_two_groups_give_the_gradients_of_one_process(tmp_path, tiny_llama, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    settings = {"group_people": 4, "group_cases": 3, "group_workers": 2, "accumulate": 2}
    path = rated_study(tmp_path, tiny_llama, **settings)
    torch.multiprocessing.spawn(worker, (path,), nprocs=4)
    course = plan(path, workers=4)
    expected = {stage: plain_gradients(course, stage, uneven_groups(course)) for stage in ("sft", "bpo")}
    for rank in range(4):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, atol=1e-5, rtol=1e-4)


def test_a_killed_worker_resumes_to_the_same_model(tmp_path, tiny_llama):
    path = rated_study(
        tmp_path, tiny_llama, workers=2, group_people=2, group_cases=3, save_minutes=0, bpo_epochs=8
    )
    jurybox("train", path, "--out", tmp_path / "whole")
    with started(*JURYBOX, "train", path, "--out", tmp_path / "killed") as training:
        wait_until(lambda: list((tmp_path / "killed").glob(".training/*/*.pt")))
        family = psutil.Process(training.pid).children(recursive=True)
        listening = [c.laddr.ip for own in family for c in own.net_connections("tcp") if c.status == "LISTEN"]
        assert listening and all("127.0.0.1" in address for address in listening)
        next(own for own in family if "RayTrainWorker" in " ".join(own.cmdline())).kill()
        (state,) = (tmp_path / "killed").glob(".training/*/*.pt")
        assert torch.load(state)["calibration_digits"] is None
        assert training.wait(240) == 0
    whole, killed = (
        load_file(tmp_path / name / "model/adapters/criterion-0/adapter_model.safetensors")
        for name in ("whole", "killed")
    )
    torch.testing.assert_close(killed, whole, atol=0, rtol=0)
    assert not (tmp_path / "killed" / ".training").exists()
