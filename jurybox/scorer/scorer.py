"""A trained SubJudge, ready to score. The command line and the endpoint both go through it."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import cachetools
import numpy as np
import peft
import pyarrow as pa
import torch

from jurybox.errors import InputError, suggest
from jurybox.language.prefix import Prefix, read_prefix
from jurybox.people import Person
from jurybox.scorer.backbone import Reader, load_prompter, load_weights
from jurybox.scorer.calibration import habits_of
from jurybox.scorer.readout import expected_digit
from jurybox.scorer.saved import SavedModel, adapter_folder
from jurybox.study import Case, cases_of
from jurybox.tables import Table


class Scorer:
    def __init__(self, saved: SavedModel, cache_bytes: int) -> None:
        self.saved = saved
        self.criteria = list(saved.layout.criteria)
        self.prompter = load_prompter(saved.folder / "tokenizer", saved.layout)
        model, self._switch = _load_adapters(saved)
        self._reader = Reader(model, self.prompter)
        self.shortened = 0  # How many inputs have lost history in order to fit.
        self._people: cachetools.LRUCache = cachetools.LRUCache(cache_bytes, lambda prefix: prefix.bytes)
        self._busy = threading.Lock()  # The active adapter and the cache are shared by all callers.

    @classmethod
    def load(cls, folder: str | Path, *, cache_bytes: int = 2 << 30) -> Self:
        """Open what `jurybox train` wrote. People already read are kept, up to `cache_bytes`."""
        return cls(SavedModel.open(folder), cache_bytes)

    def score(
        self, cases: Any, person: Person | None = None, criteria: Sequence[str] | None = None
    ) -> list[dict[str, float]]:
        """Each case's score on each criterion, in the range that the model was trained with.

        `cases` is a list, array or column of texts, or a table with a `text` column and, for a model
        that was trained with images, an `image` column of paths.
        """
        criteria = self.criteria if criteria is None else list(dict.fromkeys(criteria))
        person = self._checked(person or Person(), criteria)
        if not (cases := _cases(cases)):
            return []
        with self._busy, torch.inference_mode():
            tokens = self.prompter.cases(cases)
            columns = {name: self._scores(name, person, cases, tokens).tolist() for name in criteria}
        return [{name: columns[name][row] for name in criteria} for row in range(len(cases))]

    def _checked(self, person: Person, criteria: Sequence[str]) -> Person:
        for name in criteria:
            if name not in self.criteria:
                raise InputError(f"criteria: unknown criterion {name!r}. {suggest(name, self.criteria)}")
        low, high = self.saved.layout.range
        for position, rated in enumerate(person.history):
            where = f"person.history.{position}"
            if rated.criterion is None and len(criteria) > 1:
                raise InputError(f"{where}: name its criterion, or ask for one criterion at a time.")
            if rated.criterion not in (None, *self.criteria):
                hint = suggest(str(rated.criterion), self.criteria)
                raise InputError(f"{where}.criterion: unknown criterion {rated.criterion!r}. {hint}")
            if not low <= rated.score <= high:
                raise InputError(f"{where}.score: {rated.score:g} is outside {low:g} to {high:g}.")
        return Person(person.profile, [rated._replace(text=rated.text.strip()) for rated in person.history])

    def _scores(
        self, criterion: str, person: Person, cases: list[Case], tokens: list[list[int]]
    ) -> np.ndarray:
        if self._switch:
            self._switch(adapter_folder(self.saved.folder, self.saved.layout, criterion).name)
        # A case that the person has rated is scored without that rating, as in training.
        rated = {rated.text for rated in person.history if rated.criterion in (None, criterion)}
        rows_without = defaultdict(list)
        for row, text in enumerate(case.label() for case in cases):
            rows_without[(text,) if text in rated else ()].append(row)
        scores, calibration = np.empty(len(cases)), self.saved.calibration(criterion)
        for without, rows in rows_without.items():
            own = [tokens[row] for row in rows]
            readings = self.prompter.readings(criterion, person, own, without)
            self.shortened += sum(len(reading.rows) for reading in readings if reading.is_shortened)
            digits = expected_digit(self._reader.logits(readings, own, partial(self._prefix, criterion)))
            scores[rows] = calibration(
                digits.cpu().numpy(), habits_of(list(person.ratings(criterion, without)))
            )
        return scores

    def _prefix(self, criterion: str, model: Any, tokens: list[int]) -> Prefix:
        key = (criterion, np.array(tokens, np.int32).tobytes())
        if (prefix := self._people.get(key)) is None:
            prefix = read_prefix(model, tokens)
            if prefix.bytes <= self._people.maxsize:
                self._people[key] = prefix
        return prefix


def _cases(cases: Any) -> list[Case]:
    if isinstance(cases, str):
        raise InputError("cases: give a list of texts, even for one case.")
    if isinstance(cases, dict) or hasattr(cases, "columns"):
        table = Table.of(cases, [])
        if len(table) != len(pa.table(cases)):
            raise InputError("cases: a row is blank, so the scores would not line up with the rows.")
        return cases_of(table, Path())
    given = cases.to_pylist() if hasattr(cases, "to_pylist") else list(cases)
    for row, own in enumerate(given):
        if not (isinstance(own, Case) or (isinstance(own, str) and own.strip())):
            raise InputError(f"cases.{row}: the text is empty, or is not text.")
    return [own if isinstance(own, Case) else Case(own.strip()) for own in given]


def _load_adapters(saved: SavedModel) -> tuple[Any, Any]:
    """The model, and the function that switches its adapter.

    A lone adapter is merged, which is faster, unless bfloat16 would round much of it away.
    """
    folders = [adapter_folder(saved.folder, saved.layout, criterion) for criterion in saved.layout.criteria]
    for folder in folders:
        if not (folder / "adapter_model.safetensors").is_file():
            raise InputError(f"The model is incomplete: {folder} has no adapter_model.safetensors.")
    adapted = peft.PeftModel.from_pretrained(
        load_weights(saved.backbone, saved.revision, saved.layout), folders[0], adapter_name=folders[0].name
    )
    if len(folders) == 1 and adapted.dtype == torch.float32:
        return adapted.merge_and_unload(), None
    for folder in folders[1:]:
        adapted.load_adapter(folder, adapter_name=folder.name)
    return adapted.get_base_model(), lambda name: adapted.set_adapter(name, inference_mode=True)
