"""The requests that put calls to judges, and the table of their votes."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from jurybox.errors import InputError
from jurybox.evaluators import with_evaluators_as_judges
from jurybox.folder import RunFolder
from jurybox.grouping import group
from jurybox.judging.board import NOT_SAMPLED, Docket
from jurybox.judging.exchange import Request
from jurybox.judging.pair_prompts import pair_prompts_of, people_come_first
from jurybox.judging.prompts import require_sight
from jurybox.judging.verdicts import Verdict, Verdicts
from jurybox.scales.calls import Calls, Outcomes
from jurybox.scales.objects import Objects
from jurybox.scales.record import Record
from jurybox.scales.schedule import schedule
from jurybox.scales.votes import SHARE_OF_A
from jurybox.spec import Spec, Vote
from jurybox.study import load_study


class VotePlan:
    """Making it checks the spec and its tables. `out` is the folder of any earlier run."""

    def __init__(self, spec: Spec, out: RunFolder | None = None) -> None:
        spec.require("vote", "judges")
        self.spec = spec = with_evaluators_as_judges(spec)
        self.study = load_study(spec, "vote")
        self.settings = settings = spec.vote or Vote()
        self.judges = list(dict.fromkeys(settings.judges or spec.judges))
        self.record = Record(spec, out)
        self.people = self.record.as_shown(self.study.people_for_judges())
        self.images = [case.image for case in self.study.cases.values() if case.image]
        require_sight(spec, self.judges, bool(self.images))
        self.prompts = {judge: pair_prompts_of(spec, judge) for judge in self.judges}
        self.is_paper = settings.method == "paper"
        self.objects = Objects(self.study, self.people, self.is_paper * (settings.opponents + 1), spec.seed)
        field = self.objects.field
        if all(
            len(group(axis + 1, field.looks * (axis >= 0))[1]) == len(np.unique(axis)) for axis in field.axes
        ):
            raise InputError(
                "There is nothing to compare: `vote` needs two cases, or two answers to a question."
            )
        self.panels = self.every_panel() if self.is_paper else Calls.none()
        if self.panels.size > (settings.max_calls or self.panels.size):
            raise InputError(
                f"The schedule has up to {self.panels.size:,} calls, and vote.max_calls is "
                f"{settings.max_calls:,}. Raise it, lower vote.opponents, or use `method: adaptive`."
            )

    def every_panel(self) -> Calls:
        """The paper's schedule, with each judge in turn on each pair."""
        pairs = schedule(self.objects.field, self.settings.opponents, self.spec.seed, self.objects.wanted)
        judges = len(self.judges)
        return Calls.of(np.repeat(pairs, judges, 0), np.tile(np.arange(judges), len(pairs)), 0)

    def earlier_calls(self) -> Calls:
        return self.record.calls(self.objects.items, self.judges, self.objects.field.axes)

    def remember(self, calls: Calls) -> None:
        self.record.save_calls(calls, self.objects.items, self.judges)


class Ballot:
    """Calls as a docket, in the order in which prompts share most of their start."""

    def __init__(self, plan: VotePlan, calls: Calls) -> None:
        self._plan, self.calls, objects = plan, calls, plan.objects
        people, cases = objects.person, objects.case
        two_people = people[calls.a] != people[calls.b]
        first_case = np.where(two_people & (not people_come_first(plan.spec)), cases[calls.a] + 1, 0)
        pool = objects.field.axes[0][calls.a] + 1
        self._rows, first = group(
            two_people, first_case, people[calls.a], people[calls.b], pool, cases[calls.a], cases[calls.b]
        )
        self._firsts, self._seconds = memoryview(calls.a[first]), memoryview(calls.b[first])

    def docket(self, wanted: np.ndarray | bool = True) -> Docket:
        """Calls that are not `wanted` are not made, but their saved replies are read."""
        plan, names = self._plan, self._plan.objects.pairs
        people, cases, prompts = plan.people, plan.study.cases, plan.prompts

        def request(judge: str, row: int) -> Request:
            (person_a, case_a), (person_b, case_b) = names[self._firsts[row]], names[self._seconds[row]]
            if person_a == person_b:
                return prompts[judge].cases(people[person_a], cases[case_a], cases[case_b])
            return prompts[judge].people(cases[case_a], people[person_a], people[person_b])

        sampled = {name: self._rows[wanted & (self.calls.judge == j)] for j, name in enumerate(plan.judges)}
        size = len(self._firsts)
        return Docket("votes", plan.judges, size, request, lambda j, reply: prompts[j].read(reply), sampled)

    def read(self, verdicts: Mapping[str, Verdicts]) -> "Tallied":
        joined = Verdicts.joined(verdicts[name] for name in self._plan.judges)
        return Tallied(self._plan, self.calls, joined.take(self.calls.judge * len(self._firsts) + self._rows))


class Tallied:
    """Calls with their verdicts."""

    def __init__(self, plan: VotePlan, calls: Calls, verdicts: Verdicts) -> None:
        self._plan, self.calls, self._verdicts = plan, calls, verdicts
        self._by_criterion = [
            Verdicts(verdicts.codes, [own.each[turn] if own.each else own for own in verdicts.distinct])
            for turn in range(len(plan.spec.criteria))
        ]
        self.is_skipped = np.array([own.status == NOT_SAMPLED for own in verdicts.distinct])[verdicts.codes]

    def outcomes(self) -> Outcomes:
        def chance(verdict: Verdict) -> float:
            return SHARE_OF_A[str(verdict.value or "")] if verdict.expected is None else verdict.expected

        codes, criteria = self._verdicts.codes, self._by_criterion
        shares = np.array([[SHARE_OF_A[str(v.value or "")] for v in own.distinct] for own in criteria])
        chances = np.array([list(map(chance, own.distinct)) for own in criteria])
        assert self._verdicts.costs is not None
        return Outcomes(shares[:, codes], chances[:, codes], self._verdicts.costs)

    def table(self) -> pa.Table:
        """In the order of the calls, whatever order the replies came in."""
        plan, objects, criteria = self._plan, self._plan.objects, list(self._plan.spec.criteria)
        made = np.flatnonzero(~self.is_skipped)
        calls = self.calls.take(np.tile(made, len(criteria)))
        votes = Verdicts.joined(own.take(made) for own in self._by_criterion)
        costs = np.tile(self.outcomes().costs[made], len(criteria)).astype(float) / len(criteria)
        columns = {
            "a": objects.items.take(calls.a),
            "b": objects.items.take(calls.b),
            "judge": pa.array(plan.judges).take(calls.judge),
            "criterion": pa.array(criteria).take(np.repeat(np.arange(len(criteria)), len(made))),
            "winner": votes.column("value", pa.string()),
            "status": votes.column("status", pa.string()),
            "round": calls.round,
            "cost_usd": pa.array(costs, mask=np.isnan(costs)),
        }
        if any(plan.spec.judges[name].logprobs for name in plan.judges):
            columns["chance_a"] = votes.column("expected", pa.float64())
        if any(questions := [plan.study.cases[case].question for _, case in objects.pairs]):
            columns["question"] = pa.array(questions).dictionary_encode().take(calls.a)
        parts = objects.table().drop_columns("item")
        for name in parts.column_names:
            columns |= {f"{name}_a": parts[name].take(calls.a), f"{name}_b": parts[name].take(calls.b)}
        return pa.table(columns)
