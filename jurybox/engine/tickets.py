"""A query as jobs for the scheduler, and their results as its answer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from jurybox.engine.lanes import Lane
from jurybox.engine.queries import Answer, Query
from jurybox.engine.scheduler import Job, Key
from jurybox.errors import InputError
from jurybox.scorer.calibration import habits_of
from jurybox.scorer.layout import TOP_DIGIT
from jurybox.scorer.prompt import Prompter


class _Place(NamedTuple):
    rows: list[int]
    column: int
    habits: np.ndarray


class Ticket:
    def __init__(self, query: Query, criteria: list[str], lanes: Mapping[str, Lane]) -> None:
        """Tokenises, and raises whatever is wrong with the query before it can join a batch."""
        self.future: Future[Answer] = Future()
        self.jobs: dict[Job, _Place] = {}  # Those not yet done.
        self.was_known, self._criteria, self._lanes = True, criteria, lanes
        self._shortened = np.zeros((len(query.cases), len(criteria)), bool)
        self._scores = np.empty(self._shortened.shape)
        self._chances = np.empty((*self._shortened.shape, TOP_DIGIT + 1), np.float32)
        tokens: dict[Prompter, list[list[int]]] = {}
        for column, name in enumerate(criteria if query.cases else ()):
            if (prompter := lanes[name].prompter) not in tokens:
                with _blaming("cases"):
                    tokens[prompter] = prompter.cases(query.cases)
            with _blaming("person"):
                self._plan(query, column, tokens[prompter])
        self._finish()

    def record(self, job: Job, chances: np.ndarray) -> None:
        job.results += list(chances)
        if len(job.results) == len(job.cases):
            (rows, column, habits), job.state = self.jobs.pop(job), None
            self._chances[rows, column] = job.results
            digits = self._chances[rows, column] @ np.arange(TOP_DIGIT + 1.0)
            if not np.isfinite(digits).all():
                raise FloatingPointError("The model gave a score that is not a number.")
            self._scores[rows, column] = self._lanes[self._criteria[column]].calibration(digits, habits)
            self._finish()

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or has failed before.
            self.future.set_exception(error)

    def _finish(self) -> None:
        if not self.jobs:
            answer = Answer(self._criteria, self._scores, self._chances, self._shortened, self.was_known)
            with suppress(InvalidStateError):
                self.future.set_result(answer)

    def _plan(self, query: Query, column: int, tokens: list[list[int]]) -> None:
        criterion, person = self._criteria[column], query.person
        lane, rows_without = self._lanes[criterion], defaultdict(list)
        # A case that the person has rated is scored without that rating, as in training.
        ratings = [rated for rated in person.history if rated.criterion in (None, criterion)]
        texts = {rated.text for rated in ratings}
        for row, text in enumerate(case.label() for case in query.cases):
            rows_without[(text,) if text in texts else ()].append(row)
        for without, rows in rows_without.items():
            habits = habits_of([rated for rated in ratings if rated.text not in without])
            for reading in lane.prompter.readings(criterion, person, [tokens[row] for row in rows], without):
                own = [rows[place] for place in reading.rows]
                overhead = 0 if lane.shares_prefixes else len(reading.tokens)
                job = Job(Key(lane, tuple(reading.tokens)), [tokens[row] for row in own], self, overhead)
                self.jobs[job] = _Place(own, column, habits)
                self._shortened[own, column] = reading.is_shortened


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{field}: {error}") from None
