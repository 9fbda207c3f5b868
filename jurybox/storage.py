"""Files and folders on a disk or in object storage, through pyarrow's file systems."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from jurybox.errors import InputError


@dataclass(frozen=True)
class Place:
    files: fs.FileSystem
    path: str

    @classmethod
    def of(cls, given: str | Path) -> Self:
        if "://" not in str(given):
            return cls(fs.LocalFileSystem(), str(Path(given).absolute()))
        uri = urlsplit(str(given))
        if uri.scheme != "s3" or not re.fullmatch(r"[\w.-]+", uri.netloc):
            raise InputError(
                "A folder is a path or s3://bucket/prefix. Its keys go in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, never in the address."
            )
        query = "&".join(filter(None, [uri.query, "allow_delayed_open=true"]))  # One request a small file.
        try:
            files, path = fs.FileSystem.from_uri(uri._replace(query=query).geturl())
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot reach s3://{uri.netloc}: {error}") from error
        return cls(files, path.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return self.files.type_name == "local"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        """A bucket is its own."""
        return type(self)(self.files, self.path.rpartition("/")[0] or self.path)

    def __str__(self) -> str:
        return self.path if self.is_local else f"s3://{self.path}"

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.files, f"{self.path}/{name}")

    def info(self) -> fs.FileInfo:
        return self.files.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def listing(self, *, recursive: bool = False) -> list[fs.FileInfo]:
        found = self.files.get_file_info(fs.FileSelector(self.path, True, recursive))
        return sorted(found, key=lambda info: info.path)

    def open(self) -> pa.NativeFile:
        return self.files.open_input_stream(self.path, compression=None)

    def write(self, contents: bytes) -> None:
        with self.files.open_output_stream(self.path, compression=None) as stream:
            stream.write(contents)

    def replace(self, contents: bytes) -> None:
        """A reader finds the old contents or the new, even after a crash."""
        if not self.is_local:
            return self.write(contents)
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{self.path}.draft").open("wb") as draft:
            draft.write(contents)
            draft.flush()
            os.fsync(draft)
        Path(draft.name).replace(self.path)
        return None

    def delete(self) -> None:
        kind = self.info().type
        if kind != fs.FileType.NotFound:
            (self.files.delete_file if kind == fs.FileType.File else self.files.delete_dir)(self.path)

    def copy_to(self, other: "Place") -> None:
        """Copy this file, or every file below this folder."""
        own = self.info()
        # The deepest first, so that a manifest at the top arrives after what it describes.
        below = (
            []
            if own.is_file
            else sorted(self.listing(recursive=True), key=lambda info: -info.path.count("/"))
        )
        for info in [own] if own.is_file else below:
            if info.is_file:
                target = other.path + info.path.removeprefix(self.path)
                if other.is_local:
                    Path(target).parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(
                    info.path, target, source_filesystem=self.files, destination_filesystem=other.files
                )

    @contextmanager
    def readable(self, inside: Sequence[str]) -> Iterator[Path]:
        """A local path. From object storage it is fetched; of a run folder, only what `inside` names."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            try:
                if not self.exists():
                    raise InputError(f"{self} does not exist.")
                copy = Place.of(Path(scratch, self.name))
                if any((self / name).exists() for name in inside):
                    for name in inside:
                        (self / name).copy_to(copy / name)
                else:
                    self.copy_to(copy)
            except OSError as error:
                raise InputError(f"Cannot read {self}: {error}") from error
            yield Path(scratch, self.name)
