"""Asking a judge to compare two cases or two people, on all criteria in one call."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from jurybox.errors import InputError
from jurybox.judging.exchange import Readout, Reply, Request
from jurybox.judging.probabilities import with_chance_of_a
from jurybox.judging.prompts import labelled, system_turn
from jurybox.judging.quoting import IS_DATA, Portraits, fence
from jurybox.judging.served import ServedPrompts
from jurybox.judging.verdicts import Verdict, read_numbered_pair, read_pair
from jurybox.people import Person
from jurybox.spec import Spec
from jurybox.study import Case
from jurybox.templates import Template

_Turn = tuple[str, str]  # A user turn: the start that neighbouring calls share, and the rest.
_LINES = "one line for each criterion: its number, a colon, and A, B or tie."


def people_come_first(spec: Spec) -> bool:
    """Two histories are longer than a case. It follows from settings alone, so new rows change no prompt."""
    return bool(spec.ratings and spec.history)


class PairPrompts:
    """One judge's requests, and the reading of its replies."""

    def __init__(self, spec: Spec, judge: str, criteria: Sequence[str] = ()) -> None:
        settings, self._judge, self._criteria = spec.judges[judge], judge, criteria or list(spec.criteria)
        texts, self._is_local = [spec.criteria[name] for name in self._criteria], bool(settings.local)
        self._max_tokens = 1 if self._is_local else settings.max_tokens
        self._templates = {kind: Template(text) for kind, text in spec.prompts if text and kind != "score"}
        self._portraits, self._people_first = Portraits(spec), people_come_first(spec)
        self._readers: list[Callable[[Reply], Verdict]] = [read_pair]
        self._asked, self._lead = texts[0], f"{texts[0]} Say"
        task, own_task = f"Compare A and B. {IS_DATA} Reply with only A, B or tie.", IS_DATA
        self._alone: list[PairPrompts] = []
        if len(texts) > 1:
            for kind, template in self._templates.items():
                if "criterion" not in template.names:
                    raise InputError(f"With several criteria, prompts.{kind} must hold {{criterion}}.")
            self._asked = "\n".join(f"{number}. {text}" for number, text in enumerate(texts, 1))
            self._lead = f"Criteria:\n{self._asked}\nOn each, say"
            task, own_task = (
                f"Compare A and B. {IS_DATA} Reply with only {_LINES}",
                f"{IS_DATA} End with {_LINES}",
            )
            self._readers = [
                partial(read_numbered_pair, number=number, name=name, asked=text)
                for number, (name, text) in enumerate(zip(self._criteria, texts, strict=True), 1)
            ]
            # A local model's verdict is its next token, so it reads one prompt for each criterion.
            self._alone = [PairPrompts(spec, judge, [name]) for name in self._criteria if self._is_local]
        self._systems = {
            kind: system_turn(settings, own_task if kind in self._templates else task)
            for kind in ("cases", "people")
        }

    def cases(self, person: Person, a: Case, b: Case) -> Request:
        """Two cases, as one person sees them."""
        if self._alone:
            return _together([own.cases(person, a, b) for own in self._alone])
        about = self._portraits.describe("Person", person, self._criteria, (a.whole_text(), b.whole_text()))
        request = self._pair(
            "cases", partial(self._cases_turn, about, a.question), fence(a.text), fence(b.text)
        )
        if a.image or b.image:
            return request._replace(
                images=labelled(("Case A's image:", a.image), ("Case B's image:", b.image))
            )
        return request

    def people(self, case: Case, a: Person, b: Person) -> Request:
        """One case, as two people see it."""
        if self._alone:
            return _together([own.people(case, a, b) for own in self._alone])
        text = case.whole_text()
        first, second = (
            self._portraits.describe("", person, self._criteria, (text,)) or ": nothing is known\n"
            for person in (a, b)
        )
        request = self._pair("people", partial(self._people_turn, fence(text)), first, second)
        return request._replace(images=labelled(("The case's image:", case.image))) if case.image else request

    def read(self, reply: Reply) -> Verdict:
        """A reply that leaves any criterion open is invalid as a whole."""
        each = tuple(with_chance_of_a(reply, read) for read in self._readers)
        return next((own for own in each if own.status != "ok"), Verdict("ok", each=each))

    def _pair(self, kind: str, turn: Callable[[str, str], _Turn], a: str, b: str) -> Request:
        start, rest = turn(a, b)
        request = Request(
            self._judge,
            self._systems[kind],
            start + rest,
            self._max_tokens,
            "pair",
            kind in self._templates,
            len(start),
            criteria=len(self._criteria),
        )
        if not self._is_local:
            return request
        return request._replace(readout=Readout("pair", self._opening(kind), "".join(turn(b, a))))

    def _cases_turn(self, about: str, question: str, a: str, b: str) -> _Turn:
        if template := self._templates.get("cases"):
            values = {"criterion": self._asked, "person": about.rstrip(), "question": fence(question)}
            return template.fill(values | {"a": a, "b": b}, "a")
        start = f"{self._lead} which case is more so{' for this person' if about else ''}.\n{about}"
        return start + f"Question: {fence(question)}\n" if question else start, f"Case A: {a}\nCase B: {b}"

    def _people_turn(self, case: str, a: str, b: str) -> _Turn:
        a, b = f"Person A{a}", f"Person B{b}"
        if template := self._templates.get("people"):
            return template.fill(
                {"criterion": self._asked, "case": case, "a": a.rstrip(), "b": b.rstrip()}, "b"
            )
        start = f"{self._lead} which person would score the case higher.\n"
        if self._people_first:
            return start + a, f"{b}Case: {case}"
        return f"{start}Case: {case}\n", a + b.rstrip()

    def _opening(self, kind: str) -> str:
        """Small models judge far better when the reply restates the word in "How harmful is ..."."""
        if kind == "people":
            return "The higher score comes from Person"
        asked = re.match(r"how (\w+) (?:is|are|was|were)\b", self._asked, re.IGNORECASE)
        return f"The {'more ' + asked[1] if asked else 'higher'} one is Case"


def pair_prompts_of(spec: Spec, judge: str) -> PairPrompts | ServedPrompts:
    return (ServedPrompts if spec.judges[judge].is_served else PairPrompts)(spec, judge)


def _together(parts: Sequence[Request]) -> Request:
    return parts[0]._replace(user="\n".join(part.user for part in parts), parts=tuple(parts))
