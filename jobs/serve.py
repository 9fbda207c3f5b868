"""`jurybox serve`: host trained models on Ray Serve."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cluster.session import Session
from jobs.extras import require_extra
from jobs.progress import console
from jurybox.errors import InputError
from jurybox.scorer.api import criteria_owners
from jurybox.scorer.saved import SavedModel


def serve(models: Sequence[Path], port: int, session: Session) -> None:
    # Around start-up too: the endpoint answers a moment before Serve reports it ready.
    with suppress(KeyboardInterrupt), endpoint(models, port, session) as url:
        print(f"Serving at {url}/v1/score. Ctrl-C stops it.", flush=True)
        while True:
            time.sleep(1)


@contextmanager
def endpoint(models: Sequence[Path], port: int, session: Session) -> Iterator[str]:
    require_extra("models", "serve")
    saved = [SavedModel.open(model) for model in models]
    criteria_owners([list(model.layout.criteria) for model in saved])
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}") from error
    console.print("Starting the endpoint")
    hardware = session.connect()
    from actors.serve import deploy, undeploy

    deploy([model.folder for model in saved], port, hardware)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        if not session.is_private:  # A private Ray ends with the command, and Serve with it.
            undeploy()
