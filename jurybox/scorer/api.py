"""The scoring endpoint's requests and replies, apart from any server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, JsonValue, StringConstraints

from jurybox.errors import InputError, suggest
from jurybox.people import Person, Rated
from jurybox.spec import Section, Text
from jurybox.study import Case

if TYPE_CHECKING:
    from jurybox.scorer.scorer import Scorer

MOST_BODY_BYTES = 16 << 20


class CaseBody(Section):
    text: Text
    question: Annotated[str, StringConstraints(strip_whitespace=True)] = ""

    def whole_text(self) -> str:
        return Case(self.text, self.question).whole_text()


class RatedBody(CaseBody):
    score: Annotated[float, Field(strict=True)]
    criterion: str | None = None


class PersonBody(Section):
    profile: dict[str, JsonValue] = Field(default={}, max_length=1000)
    history: list[RatedBody] = Field(default=[], max_length=10_000)


class ScoreRequest(Section):
    cases: list[CaseBody] = Field(max_length=1024)
    person: PersonBody | None = None
    criteria: Annotated[list[str], Field(min_length=1)] | None = None


def criteria_owners(criteria_of_models: Sequence[Sequence[str]]) -> dict[str, int]:
    """Which model scores each criterion."""
    owners: dict[str, int] = {}
    for position, criteria in enumerate(criteria_of_models):
        for criterion in criteria:
            if owners.setdefault(criterion, position) != position:
                raise InputError(f"Two of the models score {criterion!r}. Serve them on separate ports.")
    return owners


def answer(scorers: Sequence["Scorer"], request: ScoreRequest) -> dict[str, list[dict[str, float]]]:
    owners = criteria_owners([scorer.criteria for scorer in scorers])
    criteria, given = request.criteria or list(owners), request.person or PersonBody()
    for name in [*criteria, *(rated.criterion for rated in given.history)]:
        if name is not None and name not in owners:
            raise InputError(f"Unknown criterion {name!r}. {suggest(name, owners)}")
    if len(set(criteria)) > 1 and any(rated.criterion is None for rated in given.history):
        raise InputError("person.history: name each rating's criterion, or ask for one criterion at a time.")
    texts = [case.whole_text() for case in request.cases]
    scores: list[dict[str, float]] = [{} for _ in texts]
    for name in dict.fromkeys(criteria):
        history = [Rated(r.whole_text(), r.score) for r in given.history if r.criterion in (None, name)]
        own = scorers[owners[name]].score(texts, Person(given.profile, history), [name])
        for row, score in zip(scores, own, strict=True):
            row.update(score)
    return {"scores": scores}
