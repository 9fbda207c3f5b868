"""The calls that compare a study's objects, and the table of their votes. An object is a person's case."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from jurybox.errors import InputError
from jurybox.evaluators import with_evaluators_as_judges
from jurybox.judging.board import Docket
from jurybox.judging.exchange import Request
from jurybox.judging.prompts import people_come_first, prompts_for
from jurybox.judging.verdicts import Verdicts
from jurybox.scales.schedule import schedule
from jurybox.spec import Spec, Vote
from jurybox.study import NOBODY, Study, load_study

MOST_OBJECTS = 5_000_000


class VotePlan:
    def __init__(self, spec: Spec) -> None:
        spec.require("vote", "judges")
        self.spec = spec = with_evaluators_as_judges(spec)
        self.study = load_study(spec, "vote")
        self.settings = spec.vote or Vote()
        self.judges = list(dict.fromkeys(self.settings.judges or spec.judges))
        self._people = self.study.people()
        self.images = [case.image for case in self.study.cases.values() if case.image]
        self._prompts = prompts_for(spec, self.judges, bool(self.images))
        self.objects = _objects(self.study)
        # Answers to different questions are never compared.
        within_person = [(person, self.study.cases[case].question) for person, case in self.objects]
        within_case = [case for _, case in self.objects]
        pairs = schedule([within_person, within_case], self.settings.opponents, spec.seed)
        self.pairs = pairs[self._can_be_told_apart(pairs)]
        if not len(self.pairs):
            raise InputError(
                "There is nothing to compare: `vote` needs two cases, or two answers to a question."
            )
        calls = len(self.pairs) * len(spec.criteria) * len(self.judges)
        if calls > (self.settings.max_calls or calls):
            raise InputError(
                f"The schedule has {calls:,} calls, and vote.max_calls is {self.settings.max_calls:,}. "
                "Raise it, or lower vote.opponents."
            )
        self._asking_order = self._sharing_order()

    def _sharing_order(self) -> np.ndarray:
        """The pairs sorted by what their prompts show first, so that neighbours share their start."""
        people, cases = (
            np.unique(ids, return_inverse=True)[1][self.pairs] for ids in zip(*self.objects, strict=True)
        )
        questions = (
            pa.array([self.study.cases[case].question for _, case in self.objects])
            .dictionary_encode()
            .indices.to_numpy()
        )
        two_people = people[:, 0] != people[:, 1]
        first_case = np.where(two_people & (not people_come_first(self.spec)), cases[:, 0], -1)
        keys = [two_people, first_case, people[:, 0], people[:, 1], questions[self.pairs[:, 0]], cases[:, 0]]
        return np.lexsort(keys[::-1])

    def _can_be_told_apart(self, pairs: np.ndarray) -> np.ndarray:
        """A vote between two people with one profile and no history to show would be a coin toss."""
        looks = {
            name: (person.description, name if self.spec.history and person.history else None)
            for name, person in self._people.items()
        }
        numbers: dict[object, int] = {}
        seen = np.array(
            [numbers.setdefault((looks[person], case), len(numbers)) for person, case in self.objects], int
        )
        return seen[pairs[:, 0]] != seen[pairs[:, 1]]

    def docket(self) -> Docket:
        criteria = list(self.spec.criteria)
        objects = [(self._people[person], self.study.cases[case]) for person, case in self.objects]
        firsts, seconds = (memoryview(side.copy()) for side in self.pairs[self._asking_order].T)

        def request(judge: str, row: int) -> Request:
            turn, place = divmod(row, len(firsts))
            (person_a, case_a), (person_b, case_b) = objects[firsts[place]], objects[seconds[place]]
            if person_a is person_b:
                return self._prompts[judge].cases(criteria[turn], person_a, case_a, case_b)
            return self._prompts[judge].people(criteria[turn], case_a, person_a, person_b)

        size = len(self.pairs) * len(criteria)
        return Docket("votes", self.judges, size, request, lambda j, reply: self._prompts[j].read_pair(reply))

    def votes_table(self, verdicts: Mapping[str, Verdicts]) -> pa.Table:
        """In schedule order, whatever order the replies came in."""
        criteria = list(self.spec.criteria)
        criterion, pair, judge = np.indices((len(criteria), len(self.pairs), len(self.judges))).reshape(3, -1)
        asked = (judge * len(criteria) + criterion) * len(self.pairs) + np.argsort(self._asking_order)[pair]
        joined = Verdicts.joined(verdicts[name] for name in self.judges)
        votes = joined._replace(codes=joined.codes[asked])
        people, cases = map(pa.array, zip(*self.objects, strict=True))
        items = pa.array([_item(*both) for both in self.objects])
        a, b = self.pairs[pair].T
        columns = {
            "a": items.take(a),
            "b": items.take(b),
            "judge": pa.array(self.judges).take(judge),
            "criterion": pa.array(criteria).take(criterion),
            "winner": votes.column("value", pa.string()),
            "status": votes.column("status", pa.string()),
        }
        if any(self.spec.judges[name].logprobs for name in self.judges):
            columns["chance_a"] = votes.column("expected", pa.float64())
        if NOBODY not in self.study.profiles:
            for side, rows in (("a", a), ("b", b)):
                columns |= {f"person_{side}": people.take(rows), f"case_{side}": cases.take(rows)}
        return pa.table(columns)


def _objects(study: Study) -> list[tuple[str, str]]:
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
        raise InputError(f"People times cases is {count:,}; `vote` takes at most {MOST_OBJECTS:,}.")
    trained.update((person, case) for person in unrated_people for case in cases)
    trained.update((person, case) for person in people for case in unrated_cases)
    return sorted(pair for pair in trained if study.may_learn(*pair))


def _item(person: str, case: str) -> str:
    if person == NOBODY:
        return case
    return person.replace("\\", "\\\\").replace("|", "\\|") + "|" + case
