"""Other numbers for a scale's items: people's ratings, and judges' direct scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np

from jurybox.scales.fit import Scale
from jurybox.sources import Source, TableFile
from jurybox.study import NOBODY, Study
from jurybox.tables import Table

_Row = tuple[str, str, str, float]  # Criterion, person, case and score. An empty criterion is any.


class Reference:
    """A score that names no person stands for everybody, and several people's stand for nobody's case."""

    def __init__(self, rows: Iterable[_Row]) -> None:
        self._own, self._everybody = defaultdict(list), defaultdict(list)
        for criterion, person, case, score in rows:
            if not np.isnan(score):
                self._own[criterion, person, case].append(score)
                self._everybody[criterion, case].append(score)
        self._criteria = {criterion for criterion, _ in self._everybody}

    def of_items(self, scale: Scale) -> np.ndarray:
        """NaN where there is none."""
        source, criterion = scale.source, scale.criterion
        if (
            criterion not in self._criteria
            and len(self._criteria) == 1
            and not (criterion and any(self._criteria))
        ):
            (criterion,) = self._criteria
        names = {part: own.take(source.votes.parts[part]).to_pylist() for part, own in source.parts.items()}
        cases = names.get("case") or source.items.to_pylist()
        if "person" in names:
            found = [
                self._own.get((criterion, person, case)) or self._own.get((criterion, NOBODY, case))
                for person, case in zip(names["person"], cases, strict=True)
            ]
        else:
            found = [self._everybody.get((criterion, case)) for case in cases]
        return np.array([fmean(scores) if scores else np.nan for scores in found])


def study_ratings(study: Study) -> Reference:
    return Reference((r.criterion, r.person, r.case, r.score) for r in study.ratings if not r.is_test)


def read_ratings(path: Source) -> Reference:
    return Reference(_rows(Table.read(path, ["score"], ["item", "case"])))


def read_direct_scores(path: Source, study: Study | None) -> dict[str, Reference]:
    """By judge. Answers are matched to a study's cases by their texts, and personas to its people."""
    table = Table.read(path, ["score"], ["item", "case"])
    judges, by_judge = table.texts("judge", optional=True), defaultdict[str, list[_Row]](list)
    answers = TableFile.of(path).file.with_name("answers.parquet")
    if study and "case" not in table and answers.exists():
        cases = _cases_of_answers(Table.read(answers, []), study)
        columns = [table.texts(name) for name in ("question", "answerer", "evaluator", "criterion")]
        scores = table.numbers("score").tolist()
        for judge, score, question, answerer, name, criterion in zip(judges, scores, *columns, strict=True):
            persona = name.removeprefix(f"{judge}/")
            person = persona if persona in study.profiles else NOBODY
            by_judge[judge] += [(criterion, person, case, score) for case in cases[question, answerer]]
    else:
        for judge, row in zip(judges, _rows(table), strict=True):
            by_judge[judge].append(row)
    return {judge: Reference(rows) for judge, rows in by_judge.items()}


def _rows(table: Table) -> Iterable[_Row]:
    criteria, people = (table.texts(name, optional=True) for name in ("criterion", "person"))
    cases = table.texts("item" if "item" in table and "case" not in table else "case")
    return zip(criteria, people, cases, table.numbers("score").tolist(), strict=True)


def _cases_of_answers(answers: Table, study: Study) -> Mapping[tuple[str, str], list[str]]:
    """A text that answers several questions is left out, as it could be matched wrongly."""
    by_text, found = defaultdict(list), defaultdict(list)
    for name, case in study.cases.items():
        by_text[case.text].append(name)
    columns = (answers.texts(name, optional=True) for name in ("question", "answerer", "text"))
    for question, answerer, text in zip(*columns, strict=True):
        if len({study.cases[name].question for name in by_text[text]}) == 1:
            found[question, answerer] = by_text[text]
    return found
