"""The calls that fill a question x answerer x evaluator tensor, and the table of their scores."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import pyarrow as pa

from jurybox.errors import InputError
from jurybox.judging.collecting import UNFINISHED, Docket
from jurybox.judging.prompts import Call, answer_call, score_call
from jurybox.judging.verdicts import Verdict
from jurybox.people import Person
from jurybox.spec import Spec
from jurybox.study import Case, read_profiles
from jurybox.table_files import repeated
from jurybox.tables import Table

Answers = Mapping[tuple[str, str], Verdict]  # By question and answerer.


class FillPlan:
    def __init__(self, spec: Spec) -> None:
        spec.require("fill", "judges", "criteria", "fill")
        assert spec.fill
        self._spec, self._fill = spec, spec.fill
        questions = Table.read(spec.fill.questions, ["id", "text"])
        self._questions = dict(zip(questions.ids(), questions.texts("text"), strict=True))
        self._answerers = _read_personas(spec.fill.answerers) if spec.fill.answerers else {}
        self._personas = _read_personas(spec.fill.evaluators) if spec.fill.evaluators else {"": ""}
        self.judges = list(dict.fromkeys(spec.fill.judges or spec.judges))
        self.given = self._read_answers(spec.fill.answers) if spec.fill.answers else {}
        self.wanted = list(product(self._questions, self._answerers))
        if twice := repeated([self._evaluator(*both) for both in product(self.judges, self._personas)]):
            raise InputError(f"Two evaluators would both be named {twice[0]!r}. Rename a judge or a persona.")

    def answering(self) -> Docket:
        def call(judge: str, row: int) -> Call:
            question, answerer = self.wanted[row]
            persona, text = self._answerers[answerer], self._questions[question]
            return answer_call(self._spec, judge, persona, text, self._fill.answer_tokens)

        return Docket("answers", list(filter(None, [self._fill.answer_with])), len(self.wanted), call)

    def scoring(self, answers: Answers) -> Docket:
        cells = [cell for cell in self._cells(answers) if answers[cell[2]].status == "ok"]

        def call(judge: str, row: int) -> Call:
            persona, criterion, answer = cells[row]
            case = Case(str(answers[answer].value), self._questions[answer[0]])
            return score_call(self._spec, judge, self._personas[persona], criterion, case)

        return Docket("scores", self.judges, len(cells), call)

    def scores_table(self, answers: Answers, verdicts: Mapping[str, Sequence[Verdict]]) -> pa.Table:
        rows = []
        for judge in self.judges:
            scored = iter(verdicts[judge])
            for persona, criterion, answer in self._cells(answers):
                if (status := answers[answer].status) == "ok":
                    verdict = next(scored)
                else:
                    verdict = Verdict("not_asked" if status in UNFINISHED else "no_answer")
                rows.append(
                    (
                        *answer,
                        self._evaluator(judge, persona),
                        judge,
                        criterion,
                        verdict.value,
                        verdict.status,
                    )
                )
        names = ["question", "answerer", "evaluator", "judge", "criterion", "score", "status"]
        schema = pa.schema((name, pa.float64() if name == "score" else pa.string()) for name in names)
        return pa.table(list(zip(*rows, strict=True)), schema=schema)

    def _cells(self, answers: Answers) -> list[tuple[str, str, tuple[str, str]]]:
        """Ordered so that neighbouring prompts share the longest start."""
        return list(product(self._personas, self._spec.criteria, sorted(answers)))

    def _evaluator(self, judge: str, persona: str) -> str:
        return f"{judge}/{persona}" if persona and len(self.judges) > 1 else persona or judge

    def _read_answers(self, path: Path) -> Answers:
        table = Table.read(path, ["question", "answerer", "text"])
        keys = list(zip(table.references("question", self._questions), table.texts("answerer"), strict=True))
        table.require_unique(keys, "answerer")
        texts = table.texts("text", optional=True)
        return {
            key: Verdict("ok", text) if text else Verdict("empty")
            for key, text in zip(keys, texts, strict=True)
        }


def answers_table(answers: Answers) -> pa.Table:
    rows = [(*key, verdict.value, verdict.status) for key, verdict in answers.items()]
    schema = pa.schema((name, pa.string()) for name in ["question", "answerer", "text", "status"])
    return pa.table(list(zip(*rows, strict=True)), schema=schema)


def _read_personas(path: Path) -> dict[str, str]:
    """A persona with no profile is described by its id."""
    return {name: Person(profile).description or name for name, profile in read_profiles(path).items()}
