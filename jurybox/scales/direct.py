"""Scoring a study's objects directly, which is what the paper compares voting with."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from jurybox.errors import InputError
from jurybox.judging.board import Docket
from jurybox.judging.exchange import Request
from jurybox.judging.prompts import Prompts, require_sight
from jurybox.judging.verdicts import Verdicts
from jurybox.scales.objects import wanted_objects
from jurybox.spec import Spec
from jurybox.study import NOBODY, load_study


class DirectPlan:
    def __init__(self, spec: Spec) -> None:
        spec.require("fill", "judges", "cases")
        assert spec.fill
        self._spec, self._study = spec, load_study(spec, "fill")
        self.judges = list(dict.fromkeys(spec.fill.judges or spec.judges))
        self.images = [case.image for case in self._study.cases.values() if case.image]
        require_sight(spec, self.judges, bool(self.images))
        self._objects = wanted_objects(self._study)
        if not self._objects:
            raise InputError("There is nothing to score: every person and case has a test rating.")

    def docket(self) -> Docket:
        criteria, people, cases = list(self._spec.criteria), self._study.people(), self._study.cases
        prompts = {judge: Prompts(self._spec, judge) for judge in self.judges}

        def request(judge: str, row: int) -> Request:
            turn, place = divmod(row, len(self._objects))
            person, case = self._objects[place]
            return prompts[judge].rate(criteria[turn], people[person], cases[case])

        size = len(criteria) * len(self._objects)
        return Docket("scores", self.judges, size, request, lambda j, reply: prompts[j].read_score(reply))

    def scores_table(self, verdicts: Mapping[str, Verdicts]) -> pa.Table:
        criteria = list(self._spec.criteria)
        judge, criterion, place = np.indices((len(self.judges), len(criteria), len(self._objects))).reshape(
            3, -1
        )
        people, cases = map(pa.array, zip(*self._objects, strict=True))
        cells = Verdicts.joined(verdicts[name] for name in self.judges)
        columns = {
            **({} if NOBODY in self._study.profiles else {"person": people.take(place)}),
            "case": cases.take(place),
            "judge": pa.array(self.judges).take(judge),
            "criterion": pa.array(criteria).take(criterion),
            "score": cells.column("value", pa.float64()),
            "status": cells.column("status", pa.string()),
        }
        if any(self._spec.judges[name].logprobs for name in self.judges):
            columns["expected_score"] = cells.column("expected", pa.float64())
        return pa.table(columns)
