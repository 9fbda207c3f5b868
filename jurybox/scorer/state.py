"""How far one criterion's training has come, kept where any worker or later run can go on from it."""

import io
import pickle
from dataclasses import dataclass, field
from typing import Any, Self

import torch

from jurybox.errors import InputError, WorkLeft
from jurybox.folder import FORMAT
from jurybox.storage import Place

Checkpoint = dict[str, Any]  # `weights`, and `figures` of their step.


@dataclass
class State:
    chosen: dict[str, Checkpoint] = field(default_factory=dict)  # Of each finished stage.
    step: int = 0  # Of the stage under way, as are the next three.
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    best: Checkpoint | None = None
    shortened: int = 0
    examples: int = 0
    seconds: float = 0  # Of steps, without validation.
    format: int = FORMAT
    calibration_digits: list[float] | None = None  # Set last, when all is done.

    @classmethod
    def read(cls, place: Place) -> Self:
        try:
            if not place.exists():
                return cls()
            with place.open() as stream:
                contents = stream.read()
        except OSError as error:
            raise WorkLeft(f"Cannot read {place}: {error}.") from error
        try:
            return cls(**torch.load(io.BytesIO(contents), "cpu", weights_only=True))
        except (OSError, RuntimeError, EOFError, TypeError, pickle.UnpicklingError) as error:
            raise InputError(f"Cannot read {place}. Delete it to train again from the start.") from error

    def write(self, place: Place) -> None:
        contents = io.BytesIO()
        torch.save(vars(self), contents)
        try:
            place.replace(contents.getvalue())
        except OSError as error:
            raise WorkLeft(f"Cannot write {place}: {error}.") from error
