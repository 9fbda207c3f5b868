"""What a study's votes compare. An object is a case as one person sees it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from jurybox.errors import InputError
from jurybox.people import Person
from jurybox.scales.calls import Field
from jurybox.study import NOBODY, Study

MOST_OBJECTS = 5_000_000
Object = tuple[str, str]  # A person and a case.


class Objects:
    """`pool_size` extends smaller pools with unrated combinations, which come after the `wanted` objects."""

    def __init__(self, study: Study, people: Mapping[str, Person], pool_size: int = 0, seed: int = 0) -> None:
        wanted = wanted_objects(study)
        of_people, of_cases = _fillers(study, wanted, pool_size, np.random.default_rng(seed))
        self.wanted, self.pairs = len(wanted), wanted + sorted(of_people | of_cases)
        self.has_people = NOBODY not in study.profiles
        self.items = pa.array([_item(*both) for both in self.pairs], pa.string())
        person, case = (_numbered(both[side] for both in self.pairs) for side in (0, 1))
        self.person, self.case = person, case
        # Answers to different questions are never compared.
        axes = [_numbered((person, study.cases[case].question) for person, case in self.pairs), case.copy()]
        for axis, own in zip(axes, (of_people, of_cases), strict=True):
            axis[self.wanted :][[both not in own for both in self.pairs[self.wanted :]]] = -1
        # Two people with one profile and no history to show cannot be told apart.
        looks = {name: (own.description, name if own.history else None) for name, own in people.items()}
        parts = {"person": person, "case": case} if self.has_people else {}
        self._answerers = [study.answerers[case] for _, case in self.pairs] if study.answerers else []
        if self._answerers:
            parts["answerer"] = _numbered(self._answerers)
        self.field = Field(axes, _numbered((looks[person], case) for person, case in self.pairs), parts)

    def table(self) -> pa.Table:
        """Each one's item, and its parts as the tables of votes and ratings name them."""
        people, cases = zip(*self.pairs, strict=True)
        columns = {"item": self.items} | ({"person": people, "case": cases} if self.has_people else {})
        columns |= {"answerer": self._answerers} if self._answerers else {}
        is_filler = np.arange(len(cases)) >= self.wanted
        return pa.table(columns | ({"filler": is_filler} if is_filler.any() else {}))


def wanted_objects(study: Study) -> list[Object]:
    """Pairs with a training rating, and all pairs of a person or case that has no rating at all.

    Where ratings are kept for testing only, every other pair.
    """
    trained = {(rating.person, rating.case) for rating in study.ratings if not rating.is_test}
    ratings = study.ratings if trained else []
    unrated_people = study.profiles.keys() - {rating.person for rating in ratings}
    unrated_cases = study.cases.keys() - {rating.case for rating in ratings}
    people = unrated_people | {person for person, _ in trained}
    cases = unrated_cases | {case for _, case in trained}
    if (count := max(len(unrated_people) * len(cases), len(people) * len(unrated_cases))) > MOST_OBJECTS:
        raise InputError(f"People times cases is {count:,}; a study takes at most {MOST_OBJECTS:,}.")
    trained.update((person, case) for person in unrated_people for case in cases)
    trained.update((person, case) for person in people for case in unrated_cases)
    return sorted(pair for pair in trained if study.may_learn(*pair))


def _fillers(
    study: Study, wanted: Sequence[Object], size: int, random: np.random.Generator
) -> tuple[set[Object], set[Object]]:
    """For people's pools, and for cases' pools. None has a rating of either split."""
    if not (size and study.ratings):
        return set(), set()
    taken = set(wanted)

    def picks(names: Sequence[str], missing: int, pair: Callable[[str], Object]) -> Iterable[Object]:
        start = int(random.integers(len(names)))
        pairs = (pair(names[place]) for place in chain(range(start, len(names)), range(start)))
        return islice((own for own in pairs if own not in taken and study.may_learn(*own)), max(missing, 0))

    people, cases = (sorted({both[side] for both in wanted}) for side in (0, 1))
    people, answers = [people[place] for place in random.permutation(len(people))], defaultdict(list)
    for place in random.permutation(len(cases)):
        answers[study.cases[cases[place]].question].append(cases[place])
    of_people, of_cases = set[Object](), set[Object]()
    for (person, question), count in Counter((p, study.cases[c].question) for p, c in wanted).items():
        of_people.update(picks(answers[question], size - count, lambda case: (person, case)))  # noqa: B023
    for case, count in Counter(case for _, case in wanted).items():
        of_cases.update(picks(people, size - count, lambda person: (person, case)))  # noqa: B023
    return of_people, of_cases


def _numbered(values: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _item(person: str, case: str) -> str:
    if person == NOBODY:
        return case
    return person.replace("\\", "\\\\").replace("|", "\\|") + "|" + case
