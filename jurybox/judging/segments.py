"""The files that one stretch of work appends to. `append` is quick; `sync` may run in a thread."""

import os
import secrets
import threading
import time
from pathlib import Path
from typing import BinaryIO

from jurybox.storage import Place

HEADER = b'{"format":1}\n'
_OBJECT_BYTES = 256 << 10


class DiskSegments:
    """A line is with the system before `append` returns, so it outlives the process."""

    def __init__(self, stem: Place) -> None:
        self._path = Path(f"{stem.path}.jsonl")
        self._file: BinaryIO | None = None
        self._unwritten = bytearray(HEADER)  # Kept when the disk is full, in case room is made.
        self._writing = threading.Lock()
        self._synced = True
        self._lost: OSError | None = None

    def append(self, line: bytes) -> None:
        with self._writing:
            self._unwritten += line
            self._synced = False
            self._write()

    def sync(self) -> None:
        """NFS may report a full disk only here."""
        with self._writing:
            if self._lost:  # After one failure the system has dropped the data, and would report success.
                raise self._lost
            if self._synced:
                return
            self._write()
            self._synced = True
        assert self._file
        try:
            os.fsync(self._file)
        except OSError as error:
            self._lost = error
            raise

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write(self) -> None:
        if not self._file:
            self._path.parent.mkdir(exist_ok=True)
            self._file = self._path.open("ab", buffering=0)
        while self._unwritten:
            del self._unwritten[: self._file.write(self._unwritten)]


class ObjectSegments:
    """Objects cannot grow, so the newest is written again whole until it is full. That keeps them few."""

    def __init__(self, stem: Place) -> None:
        self._stem, self._number = stem, 0
        self._lines: list[bytes] = []
        self._stored = 0
        self._syncing = threading.Lock()

    def append(self, line: bytes) -> None:
        self._lines.append(line)

    def sync(self) -> None:
        with self._syncing:
            lines = self._lines[:]
            if len(lines) == self._stored:
                return
            contents = HEADER + b"".join(lines)
            Place(self._stem.files, f"{self._stem.path}.{self._number:06}.jsonl").write(contents)
            self._stored = len(lines)
            if len(contents) >= _OBJECT_BYTES:
                del self._lines[: len(lines)]
                self._number, self._stored = self._number + 1, 0

    def close(self) -> None:
        """Nothing stays open."""


def open_segments(folder: Place) -> DiskSegments | ObjectSegments:
    stem = folder / f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(6)}"
    return DiskSegments(stem) if folder.is_local else ObjectSegments(stem)
