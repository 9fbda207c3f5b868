"""Scoring a study's objects directly, which is what the paper compares voting with."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from jurybox.errors import InputError
from jurybox.judging.board import Docket
from jurybox.judging.exchange import Request
from jurybox.judging.prompts import prompts_of, require_sight
from jurybox.judging.verdicts import Verdicts
from jurybox.scales.objects import wanted_objects
from jurybox.spec import Spec
from jurybox.study import NOBODY, Cell, Study, load_study


class DirectPlan:
    def __init__(self, spec: Spec, study: Study, judges: Sequence[str], cells: Sequence[Cell]) -> None:
        self._spec, self._study, self.judges = spec, study, list(dict.fromkeys(judges))
        self.images = [case.image for case in study.cases.values() if case.image]
        require_sight(spec, self.judges, bool(self.images))
        self.cells = sorted(
            cells, key=lambda cell: (cell[2], cell[0])
        )  # So that neighbours share their start.

    @classmethod
    def of_objects(cls, spec: Spec) -> Self:
        spec.require("fill", "judges", "cases")
        assert spec.fill
        study = load_study(spec, "fill")
        if not (cells := [(*pair, name) for pair in wanted_objects(study) for name in spec.criteria]):
            raise InputError("There is nothing to score: every person and case has a test rating.")
        return cls(spec, study, spec.fill.judges or list(spec.judges), cells)

    def docket(self) -> Docket:
        people, cases = self._study.people_for_judges(), self._study.cases
        prompts = {judge: prompts_of(self._spec, judge) for judge in self.judges}

        def request(judge: str, row: int) -> Request:
            person, case, criterion = self.cells[row]
            return prompts[judge].rate(criterion, people[person], cases[case])

        size = len(self.cells)
        return Docket("scores", self.judges, size, request, lambda j, reply: prompts[j].read_score(reply))

    def scores_table(self, verdicts: Mapping[str, Verdicts]) -> pa.Table:
        judge, place = np.indices((len(self.judges), len(self.cells))).reshape(2, -1)
        people, cases, criteria = (pa.array(own).take(place) for own in zip(*self.cells, strict=True))
        cells = Verdicts.joined(verdicts[name] for name in self.judges)
        columns = {
            **({} if NOBODY in self._study.profiles else {"person": people}),
            "case": cases,
            "judge": pa.array(self.judges).take(judge),
            "criterion": criteria,
            "score": cells.column("value", pa.float64()),
            "status": cells.column("status", pa.string()),
        }
        if any(self._spec.judges[name].logprobs for name in self.judges):
            columns["expected_score"] = cells.column("expected", pa.float64())
        return pa.table(columns)
