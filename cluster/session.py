"""Joining the cluster that a command was submitted to or pointed at, else starting a private one."""

import logging
import os
import secrets
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from cluster.hardware import Hardware, Resources
from cluster.private import LEAN_ENVIRONMENT, PRIVATE_ENVIRONMENT, private_home
from jurybox.errors import InputError
from jurybox.storage import Place


class Session:
    """Connects on first use, so that small jobs never wait for Ray, and stages share one connection."""

    def __init__(self) -> None:
        self.address = os.environ.get("RAY_ADDRESS") or "local"
        self._cleanup = ExitStack()
        self._connected = self._has_no_gpus = False
        if self.is_private:
            os.environ.update(PRIVATE_ENVIRONMENT)

    @property
    def is_private(self) -> bool:
        return self.address == "local"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def require_lasting(self, out: Path) -> None:
        """A submitted job runs in a temporary copy of its working directory."""
        if not self.is_private and "runtime_resources" in out.resolve().parts:
            raise InputError(
                f"{out} would vanish with this job. Give --out an absolute path on shared storage."
            )

    def require_shared(self, out: Place, *, pays: bool = False, trains: bool = False) -> None:
        """Of the nodes that are up. Before money is spent, a head that is meant to have workers gets one."""
        if not self.is_private:
            hardware = self.connect()
            from cluster.growing import grow
            from cluster.sharing import require_shared

            if trains or (pays and out.is_local and not hardware.cpus):
                grow([{"memory": 1 << 20}] * 2, lambda grown: len(grown.nodes) > 1, "STRICT_SPREAD")
            require_shared(out)

    def devices(self) -> Hardware:
        """For running a model: with a GPU node up if the cluster can have one, else with cores."""
        if not (self.connect().gpus or self._has_no_gpus or self._grows({"GPU": 1}, 1)):
            self._has_no_gpus = True
        if self._has_no_gpus:
            self.require_room({"num_cpus": 1}, 1, "A model")
        return self.connect()

    def require_room(self, options: Resources, count: int, who: str) -> None:
        """Waits for the nodes that so many actors with these options need."""
        each = {name.removeprefix("num_")[:3].upper(): amount for name, amount in options.items()}
        if not self._grows(each, count):
            amounts = " and ".join(f"{amount:g} {name}" for name, amount in each.items())
            hardware = self.connect()
            raise InputError(
                f"{who} needs {count} x {amounts}. Ray has {hardware.cpus} CPUs and {hardware.gpus} GPUs, "
                "and cannot add enough."
            )

    def _grows(self, each: Resources, count: int) -> bool:
        if (is_enough := self.connect().holds(each, count)) or self.is_private:
            return is_enough
        from cluster.growing import grow

        return grow([each] * count, lambda hardware: hardware.holds(each, count))

    def connect(self) -> Hardware:
        if not self._connected:
            on_terminate = signal.getsignal(signal.SIGTERM)
            self._start() if self.is_private else self._join()
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own prints a stack dump and exits at once.
            self._connected = True
        from cluster.growing import nodes_up

        return nodes_up()

    def _start(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="jurybox-", dir="/tmp", ignore_cleanup_errors=True)
        home = private_home(Path(self._cleanup.enter_context(scratch)))  # Short: it holds Unix sockets.
        self._cleanup.enter_context(
            _environment(LEAN_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
        )
        import ray

        # Workers get the real HOME back, for the model cache and providers' credential files.
        workers = {"env_vars": {"HOME": str(Path.home())}}
        self._cleanup.callback(ray.shutdown)
        with _environment(home):
            ray.init(
                address="local",
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                runtime_env=workers,
            )

    def _join(self) -> None:
        import ray

        self._cleanup.callback(ray.shutdown)
        try:
            ray.init(address=self.address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"Cannot join the Ray cluster at RAY_ADDRESS={self.address}: {error}") from error


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
