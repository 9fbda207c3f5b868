"""Progress on standard error: live bars in a terminal, an occasional line in a log."""

import time
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 15
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Progress:
    def __init__(self) -> None:
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=20),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
            rich.progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            speed_estimate_period=300,
        )
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._printed: dict[str, tuple[float, int]] = {}

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bars.stop()

    def show(self, label: str, done: int, total: int, note: str = "") -> None:
        if console.is_terminal:
            if label not in self._tasks:
                self._tasks[label] = self._bars.add_task(label, completed=done, total=total, note=note)
            self._bars.update(self._tasks[label], completed=done, total=total, note=note)
            return
        now = time.monotonic()
        then, done_then = self._printed.setdefault(label, (now, done - (done == total)))
        if (now - then > _SECONDS_BETWEEN_LINES or done == total) and done_then < total:
            self._printed[label] = now, done
            seconds = (total - done) * (now - then) / (done - done_then) if done_then < done < total else 0
            left = f"{timedelta(seconds=round(seconds))} left" if seconds else ""
            console.print(f"{label}: {done}/{total}  {', '.join(filter(None, [note, left]))}".rstrip())
