"""Keeping a second run out of a folder, so that two runs never pay for the same calls."""

import fcntl
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from jurybox.errors import InputError
from jurybox.storage import Place

_RENEW_SECONDS = 2
STALE_SECONDS = 10


def lock(folder: Place) -> AbstractContextManager[None]:
    return _file_lock(folder) if folder.is_local else _lease(folder)


def _taken(folder: Place) -> InputError:
    return InputError(f"Another run is writing to {folder}. Wait for it, or choose another --out.")


@contextmanager
def _file_lock(folder: Place) -> Iterator[None]:
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    with Path(folder.path, ".lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _taken(folder) from None
        yield


@contextmanager
def _lease(folder: Place) -> Iterator[None]:
    """Object storage has no locks. Each run keeps rewriting an object of its own, and looks for others."""
    own, ended = folder / ".locks" / secrets.token_hex(8), threading.Event()

    def renew() -> None:
        while not ended.wait(_RENEW_SECONDS):
            with suppress(OSError):  # The ledger fails with it, and stops the spending.
                if not own.exists():  # This run was suspended, and another has taken the folder.
                    signal.raise_signal(signal.SIGTERM)  # A job in the background ignores SIGINT.
                    return
                own.write(b".")

    own.write(b".")
    renewing = threading.Thread(target=renew)
    renewing.start()
    try:
        _outlast_others(folder, own)
        yield
    finally:
        ended.set()
        renewing.join()
        with suppress(OSError):
            own.delete()


def _outlast_others(folder: Place, own: Place) -> None:
    """Waits until killed runs' leases are stale. Only the store's clock is used, so ours may be wrong."""
    first_seen: dict[str, int] = {}
    while True:
        written = {info.base_name: info.mtime_ns for info in (folder / ".locks").listing()}
        now = written.pop(own.name)
        if any(first_seen.setdefault(name, at) != at for name, at in written.items()):
            raise _taken(folder)
        if all(now - at > STALE_SECONDS * 1e9 for at in written.values()):
            break
        time.sleep(0.5)
    for name in written:
        (folder / ".locks" / name).delete()
