"""Two real gloo processes against one process that averages the same two batches."""

import sys
from itertools import islice

import torch

from jurybox import load_spec
from jurybox.scorer import adapters
from jurybox.study import load_study
from tests.studies import rated_study
from tests.unit.test_training import trainers


def gradients(path, batches):
    spec = load_spec(path)
    (trainer,) = trainers(spec, load_study(spec, "train"))
    torch.manual_seed(0)
    trained = [p for p in adapters.attach(trainer.model, 4).parameters() if p.requires_grad]
    for batch in islice(trainer._own_batches("bpo"), batches):
        examples = [example for own in batch for example in own]
        (trainer._loss("bpo", trainer.logits(batch), examples) / batches).backward()
    trainer._average_gradients(trained)
    return [parameter.grad for parameter in trained]


def worker(rank, path):
    torch.distributed.init_process_group("gloo", f"file://{path.parent}/rendezvous", rank=rank, world_size=2)
    torch.save(gradients(path, 1), path.parent / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_workers_take_different_batches_and_average_their_gradients(tmp_path, tiny_llama, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    path = rated_study(tmp_path, tiny_llama)
    torch.multiprocessing.spawn(worker, (path,), nprocs=2)
    expected = gradients(path, 2)
    assert any(gradient.abs().max() > 1e-3 for gradient in expected)
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, atol=1e-5, rtol=1e-4)
