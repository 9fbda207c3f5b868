"""The run folder. Files appear whole or not at all, and one run writes to it at a time."""

import fcntl
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from jurybox.errors import InputError

FORMAT = 1
Summary = dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write_table(self, name: str, table: pa.Table) -> None:
        with self._replacing(name) as draft:
            pq.write_table(table.replace_schema_metadata({"jurybox_format": str(FORMAT)}), draft)

    def write_text(self, name: str, text: str) -> None:
        with self._replacing(name) as draft:
            draft.write_text(text, "utf-8")

    def write_summary(self, summary: Summary) -> Summary:
        stamped = {"format": FORMAT, **summary}
        self.write_text("summary.json", json.dumps(stamped, indent=2, ensure_ascii=False, allow_nan=False))
        return stamped

    def read_summary(self) -> Summary:
        path = self.path / "summary.json"
        return json.loads(path.read_text("utf-8")) if path.exists() else {}

    def discard(self, *names: str) -> None:
        """Remove results that this run does not rewrite, so that they cannot pass for its own."""
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        draft = self.path / f".{name}.draft"
        yield draft
        draft.replace(self.path / name)


@contextmanager
def open_folder(path: Path) -> Iterator[RunFolder]:
    path = path.absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / ".lock").open("w")
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another run is writing to {path}. Wait for it, or choose another --out."
            ) from None
        yield RunFolder(path)


def fingerprint(*inputs: object) -> str:
    """A hash of settings and of the contents of every path among them."""

    def contents(path: Path) -> list[str]:
        digests = []
        for file in filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path]):
            with file.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
        return digests

    return hashlib.sha256(json.dumps(inputs, default=contents).encode()).hexdigest()[:32]
