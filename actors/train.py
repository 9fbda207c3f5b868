"""The scorer's trainer as a Ray Train worker."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Empty, Queue

from cluster.session import Hardware
from jurybox.errors import InputError
from jurybox.language.loading import load_tokenizer
from jurybox.scorer.examples import Lesson
from jurybox.scorer.layout import Layout
from jurybox.scorer.recipe import Recipe
from jurybox.scorer.saved import SavedModel, adapter_folder
from jurybox.scorer.training import Step, Trainer


class _Alone(TorchConfig):
    """One worker needs no process group, whose store would listen on every address of the machine."""

    backend_cls = Backend


def train_on_ray(
    lessons: list[Lesson],
    layout: Layout,
    recipe: Recipe,
    targets: str,
    destination: Path,
    *,
    hardware: Hardware,
    workers: int,
    on_step: Callable[[Step], None],
) -> None:
    """Train every lesson and leave the model at `destination`, which every node must be able to reach."""
    cpus = _cpus_a_worker(hardware, workers)
    # Fresh storage each time: Ray Train would resume a run of the same name, and train nothing.
    with (
        tempfile.TemporaryDirectory(prefix=".training-", dir=destination.parent) as storage,
        _relayed(on_step) as steps,
    ):
        trainer = TorchTrainer(
            _work,
            train_loop_config={
                "lessons": ray.put(lessons),
                "layout": layout,
                "recipe": recipe,
                "targets": targets,
                "threads": max(1, int(cpus)),
                "steps": steps,
            },
            torch_config=_Alone() if workers == 1 else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers,
                use_gpu=bool(hardware.gpus),
                resources_per_worker={"CPU": cpus, **({"GPU": 1} if hardware.gpus else {})},
            ),
            run_config=ray.train.RunConfig(name="subjudge", storage_path=storage),
        )
        result = _fit(trainer)
        if destination.exists():
            shutil.move(destination, Path(storage) / "replaced")
        shutil.move(result.checkpoint.path, destination)


@contextmanager
def _relayed(on_step: Callable[[Step], None]) -> Iterator[Queue]:
    """A queue whose steps reach `on_step`.

    Its reader always ends with it: a thread that waits on Ray during shutdown kills the process silently.
    """
    steps, finished = Queue(actor_options={"num_cpus": 0}), threading.Event()

    def relay() -> None:
        with suppress(ray.exceptions.RayError):
            while not (finished.is_set() and steps.empty()):
                with suppress(Empty):
                    on_step(steps.get(timeout=0.5))

    reader = threading.Thread(target=relay)
    reader.start()
    try:
        yield steps
    finally:
        finished.set()
        reader.join()
        ray.kill(steps.actor)


def _fit(trainer: TorchTrainer) -> Any:
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        return trainer.fit()
    except SystemExit:  # Ray Train answers Ctrl-C by exiting with status 0.
        raise KeyboardInterrupt from None
    except ray.train.TrainingFailedError as error:
        failures = getattr(error, "worker_failures", {}).values()
        raise next((failure for failure in failures if isinstance(failure, InputError)), error) from None
    finally:
        signal.signal(signal.SIGINT, on_interrupt)


def _cpus_a_worker(hardware: Hardware, workers: int) -> float:
    if hardware.gpus:
        return 1
    share = min(hardware.cpus / workers, hardware.cpus_a_node)
    return int(share) or int(share * 100) / 100


def _work(config: dict[str, Any]) -> None:
    torch.set_num_threads(config["threads"])
    if torch.cuda.is_available():
        torch.cuda.set_device(get_device())
    layout, recipe = config["layout"], config["recipe"]
    is_first = ray.train.get_context().get_world_rank() == 0
    on_step = config["steps"].put if is_first else lambda step: None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = {}
        for lesson in ray.get(config["lessons"]):
            trainer = Trainer(lesson, layout, recipe, on_step)
            results[lesson.criterion] = trainer.run(adapter_folder(folder, layout, lesson.criterion))
            del trainer  # Frees the merged backbone before the next one loads.
        if is_first:
            load_tokenizer(recipe.backbone).save_pretrained(folder / "tokenizer")
            SavedModel(folder, layout, vars(recipe), config["targets"], results).write()
        ray.train.report({}, checkpoint=ray.train.Checkpoint.from_directory(folder) if is_first else None)
