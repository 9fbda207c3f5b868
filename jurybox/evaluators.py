"""A study's evaluators: its judges, or its judges playing each of its personas."""

from itertools import product
from typing import NamedTuple

from jurybox.errors import InputError, suggest
from jurybox.people import Person
from jurybox.sources import Source
from jurybox.spec import Spec
from jurybox.study import read_profiles


class Evaluators(NamedTuple):
    judges: list[str]
    personas: dict[str, str]  # Descriptions by id; one empty persona where there are none.
    by_name: dict[str, tuple[str, str]]  # A judge and a persona, judge by judge.


def evaluators_of(spec: Spec) -> Evaluators:
    assert spec.fill
    judges = list(dict.fromkeys(spec.fill.judges or spec.judges))
    personas = read_personas(spec.fill.evaluators) if spec.fill.evaluators else {"": ""}
    by_name: dict[str, tuple[str, str]] = {}
    for judge, persona in product(judges, personas):
        name = f"{judge}/{persona}" if persona and len(judges) > 1 else persona or judge
        if by_name.setdefault(name, (judge, persona)) != (judge, persona):
            raise InputError(f"Two evaluators would both be named {name!r}. Rename a judge or a persona.")
    return Evaluators(judges, personas, by_name)


def with_evaluators_as_judges(spec: Spec) -> Spec:
    """So that `vote.judges` can name any evaluator, as a recommended panel does."""
    if not (spec.fill and spec.fill.evaluators and spec.vote and spec.vote.judges):
        return spec
    evaluators, judges = evaluators_of(spec), dict(spec.judges)
    for name in spec.vote.judges:
        if name not in spec.judges:
            if name not in evaluators.by_name:
                hint = suggest(name, [*spec.judges, *evaluators.by_name])
                raise InputError(f"vote.judges: {name!r} is neither a judge nor an evaluator. {hint}")
            judge, persona = evaluators.by_name[name]
            played = spec.judges[judge].playing(evaluators.personas[persona])
            judges[name] = spec.judges[judge].model_copy(update={"persona": played})
    return spec.model_copy(update={"judges": judges})


def read_personas(path: Source) -> dict[str, str]:
    """A persona with no profile is described by its id."""
    return {name: Person(profile).description or name for name, profile in read_profiles(path).items()}
