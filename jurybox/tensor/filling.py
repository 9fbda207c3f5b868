"""The calls that fill a question x answerer x evaluator tensor, and the table of their scores."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pyarrow as pa

from jurybox.evaluators import evaluators_of, read_personas
from jurybox.images import Image, read_texts_and_images
from jurybox.judging.board import UNFINISHED, Docket
from jurybox.judging.exchange import Request
from jurybox.judging.prompts import prompts_of, require_sight
from jurybox.judging.verdicts import Verdict, Verdicts, read_answer
from jurybox.sources import TableFile
from jurybox.spec import Spec
from jurybox.study import Case
from jurybox.tables import Table

Answers = Mapping[tuple[str, str], Verdict]  # By question and answerer.


class FillPlan:
    def __init__(self, spec: Spec) -> None:
        spec.require("fill", "judges", "criteria", "fill")
        assert spec.fill and spec.fill.questions
        self._spec, self._fill = spec, spec.fill
        table = Table.read(spec.fill.questions, ["id"], ["text", "image"])
        texts, images = read_texts_and_images(table, spec.fill.questions.file.parent)
        self._questions = {
            n: Case(text, image=image) for n, text, image in zip(table.ids(), texts, images, strict=True)
        }
        self._answer_images: dict[tuple[str, str], Image] = {}
        self._answerers = read_personas(spec.fill.answerers) if spec.fill.answerers else {}
        self.judges, self._personas, self._evaluators = evaluators_of(spec)
        self.given = self._read_answers(spec.fill.answers) if spec.fill.answers else {}
        self.wanted = list(product(self._questions, self._answerers))
        self.images = [*filter(None, images), *self._answer_images.values()]
        self._writers = list(filter(None, [spec.fill.answer_with]))
        self._prompts = {judge: prompts_of(spec, judge) for judge in [*self._writers, *self.judges]}
        require_sight(spec, self._prompts, bool(self.images))

    def answering(self) -> Docket:
        def request(judge: str, row: int) -> Request:
            question, answerer = self.wanted[row]
            persona, cap = self._answerers[answerer], self._fill.answer_tokens
            return self._prompts[judge].answer(persona, self._questions[question], cap)

        return Docket(
            "answers", self._writers, len(self.wanted), request, lambda _, reply: read_answer(reply)
        )

    def scoring(self, answers: Answers) -> Docket:
        """By persona, then criterion, then question, so that neighbouring prompts share their start."""
        keys = [key for key in sorted(answers) if answers[key].status == "ok"]
        questions = [self._questions[question] for question, _ in keys]
        cases = [Case(str(answers[key].value or ""), image=self._answer_images.get(key)) for key in keys]
        turns = list(product(self._personas.values(), self._spec.criteria))

        def request(judge: str, row: int) -> Request:
            turn, place = divmod(row, len(cases))
            persona, criterion = turns[turn]
            return self._prompts[judge].score(persona, criterion, questions[place], cases[place])

        size = len(turns) * len(cases)
        return Docket(
            "scores", self.judges, size, request, lambda j, reply: self._prompts[j].read_score(reply)
        )

    def cells(self, answers: Answers) -> np.ndarray:
        """The rows of `scoring` as [criterion, question, answerer, persona]; -1 where there is no answer."""
        keys = [key for key in sorted(answers) if answers[key].status == "ok"]
        questions, answerers = (
            np.unique([key[side] for key in keys], return_inverse=True) for side in (0, 1)
        )
        turns = len(self._personas), len(self._spec.criteria)
        rows = np.full((*turns, len(questions[0]), len(answerers[0])), -1)
        rows[:, :, questions[1], answerers[1]] = np.arange(turns[0] * turns[1] * len(keys)).reshape(
            *turns, len(keys)
        )
        return np.moveaxis(rows, 0, -1)

    def texts_table(self) -> pa.Table:
        """What `medoids` shows for each item."""
        evaluators = {
            name: self._spec.judges[judge].playing(self._personas[persona])
            for name, (judge, persona) in self._evaluators.items()
        }
        questions = {name: question.text for name, question in self._questions.items()}
        texts = {"question": questions, "answerer": self._answerers, "evaluator": evaluators}
        rows = [
            {"mode": m, "id": i, "text": text} for m, own in texts.items() for i, text in own.items() if text
        ]
        return pa.Table.from_pylist(rows, pa.schema((name, pa.string()) for name in ("mode", "id", "text")))

    def scores_table(self, answers: Answers, verdicts: Mapping[str, Verdicts]) -> pa.Table:
        keys, criteria = sorted(answers), list(self._spec.criteria)
        evaluators = list(self._evaluators)
        evaluator, criterion, answer = np.indices(
            (len(evaluators), len(criteria), len(keys)), np.int32
        ).reshape(3, -1)
        unjudged = Verdicts(np.arange(2, dtype=np.int32), [Verdict("no_answer"), Verdict("not_asked")])
        joined = Verdicts.joined([unjudged, *(verdicts[judge] for judge in self.judges)])
        statuses = np.array([answers[key].status for key in keys])
        codes = np.isin(statuses, UNFINISHED).astype(np.int32)[answer]
        codes[(statuses == "ok")[answer]] = joined.codes[2:]
        cells = joined._replace(codes=codes)
        questions, answerers = map(pa.array, zip(*keys, strict=True))
        columns = {
            "question": questions.take(answer),
            "answerer": answerers.take(answer),
            "evaluator": pa.array(evaluators).take(evaluator),
            "judge": pa.array(self.judges).take(evaluator // len(self._personas)),
            "criterion": pa.array(criteria).take(criterion),
            "score": cells.column("value", pa.float64()),
            "status": cells.column("status", pa.string()),
        }
        if any(self._spec.judges[judge].logprobs for judge in self.judges):
            columns["expected_score"] = cells.column("expected", pa.float64())
        return pa.table(columns)

    def _read_answers(self, path: TableFile) -> Answers:
        table = Table.read(path, ["question", "answerer"])
        keys = list(zip(table.references("question", self._questions), table.texts("answerer"), strict=True))
        table.require_unique(keys, "answerer")
        texts, images = read_texts_and_images(table, path.file.parent, optional=True)
        self._answer_images = {key: image for key, image in zip(keys, images, strict=True) if image}
        return {
            key: Verdict("ok", text) if text or key in self._answer_images else Verdict("empty")
            for key, text in zip(keys, texts, strict=True)
        }


def answers_table(answers: Answers) -> pa.Table:
    rows = [(*key, verdict.value, verdict.status) for key, verdict in answers.items()]
    schema = pa.schema((name, pa.string()) for name in ["question", "answerer", "text", "status"])
    return pa.table(list(zip(*rows, strict=True)), schema=schema)
