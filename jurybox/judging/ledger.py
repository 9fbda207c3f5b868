"""Every reply ever paid for, raw, keyed by its whole request. Parsing comes after it."""

import hashlib
import json
from pathlib import Path
from typing import BinaryIO, Self

from jurybox.errors import InputError
from jurybox.judging.exchange import Reply, Request
from jurybox.spec import Spec

FORMAT = 1
FILE_NAME = "ledger.jsonl"


def request_key(spec: Spec, request: Request, attempt: int) -> str:
    """Covers all that can change a reply and nothing else: renaming a judge or a limit costs nothing."""

    def identity(name: str) -> list[object]:
        judge = spec.judges[name]
        server = spec.providers[judge.provider].api_base if judge.provider else None
        return [judge.model, judge.local, server, judge.temperature, judge.persona]

    own, names = identity(request.judge), list(spec.judges)
    # Judges that are alike in every way are wanted as separate samples.
    twin = sum(identity(name) == own for name in names[: names.index(request.judge)])
    whole = [own, twin, attempt, request.system, request.user, request.max_tokens, request.readout]
    return hashlib.sha256(json.dumps(whole).encode()).hexdigest()[:32]


class Ledger:
    """An append-only JSON Lines file, with only its line offsets in memory."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.spent_usd = 0.0
        self.unpriced_replies = 0
        self._offsets: dict[str, int] = {}

    def __enter__(self) -> Self:
        self._file: BinaryIO = self.path.open("a+b", buffering=0)
        self._reader = self.path.open("rb")
        self._end, line = 0, b"\n"
        for line in self._reader:
            self._index(line)
        self._torn = not line.endswith(b"\n")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._reader.close()

    def get(self, key: str) -> Reply | None:
        if key not in self._offsets:
            return None
        self._reader.seek(self._offsets[key])
        return Reply(**json.loads(self._reader.readline())["reply"])

    def put(self, key: str, judge: str, reply: Reply) -> None:
        """Handed to the system before this returns, so it outlives the process."""
        if self._torn:
            self._end += self._file.write(b"\n")
        record = {"format": FORMAT, "key": key, "judge": judge, "reply": reply._asdict()}
        line = json.dumps(record).encode() + b"\n"
        written = self._file.write(line)
        self._torn = written < len(line)
        self._index(line[:written])
        if self._torn:
            raise OSError("the disk is full")

    def _index(self, line: bytes) -> None:
        start, self._end = self._end, self._end + len(line)
        try:
            record = json.loads(line)
        except ValueError:  # Cut short by a crash or a full disk; its call is asked again.
            return
        if record.get("format") != FORMAT:
            raise InputError(
                f"{self.path} has format {record.get('format')}; this jurybox reads format {FORMAT}."
            )
        self._offsets[record["key"]] = start
        self.spent_usd += record["reply"]["cost_usd"] or 0
        self.unpriced_replies += record["reply"]["cost_usd"] is None
