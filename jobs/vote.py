"""`jurybox vote`: have judges vote on pairs, and turn the votes into a scale."""

from collections.abc import Sequence

import numpy as np

from cluster.session import Session
from jobs.judging import Judging, count_statuses
from jobs.progress import console
from jobs.scale import RESULTS, write_scale
from jurybox.folder import RunFolder, Summary
from jurybox.grouping import group
from jurybox.scales.adaptive import Planner
from jurybox.scales.calls import Calls
from jurybox.scales.fit import Method
from jurybox.scales.references import Reference, read_direct_scores, study_ratings
from jurybox.scales.review import About
from jurybox.scales.schedule import is_open
from jurybox.scales.voting import Ballot, Tallied, VotePlan
from jurybox.spec import Spec
from jurybox.storage import Place
from jurybox.tables import Table

_ENDINGS = {
    "settled": "The scale has settled.",
    "max_calls": "vote.max_calls is reached. Raise it to go on.",
    "default_limit": "The default limit on calls is reached. Set vote.max_calls to go on.",
    "pairs_used_up": "The judges have seen every pair that is worth asking.",
    "no_votes": "No judge gave a verdict.",
}


def vote(
    spec: Spec, out: RunFolder, session: Session, dry_run: bool = False, others: Sequence[Place] = ()
) -> Summary:
    plan = VotePlan(spec, out)
    direct = _direct_scores(plan, out)
    if changed := plan.record.people_changed:
        console.print(
            f"Ratings that judges saw have changed for {changed:,} people, whose votes are asked again."
        )
    if withheld := plan.record.people_withheld:
        console.print(
            f"To keep their votes, {withheld:,} people's new ratings are not shown. A new --out shows them."
        )
    with Judging(plan.spec, plan.judges, out.place, session, others) as judging:
        if dry_run:
            return {"votes": judging.estimate(Ballot(plan, _most_calls(plan)).docket())}
        plan.record.save_shown(plan.people)
        tallied, figures = (_ask_panels if plan.is_paper else _ask_in_rounds)(plan, judging)
        votes = tallied.table()
        out.discard(*RESULTS)
        out.write_table("votes.parquet", votes)
        figures |= {
            "objects": plan.objects.wanted,
            "pairs": len(group(*np.sort([tallied.calls.a, tallied.calls.b], 0))[1]),
            "calls": int((~tallied.is_skipped).sum()),
            "statuses": count_statuses(votes, "Votes", out.place / "votes.parquet"),
        }
        summary = out.write_summary(figures | judging.summary())
        # A fit with intervals stands on any votes. Elo on part of its schedule would pass for the paper's.
        has_scale = not plan.is_paper and "ok" in figures["statuses"] and not judging.is_interrupted()
        if not has_scale:
            judging.require_complete()
        method = Method("elo" if plan.is_paper else "bradley-terry", plan.settings.elo)
        about = About(
            {name: case.whole_text() for name, case in plan.study.cases.items()},
            study_ratings(plan.study) if plan.study.ratings else None,
            direct,
            plan.objects.table(),
        )
        summary = out.write_summary(summary | write_scale(Table.of(votes, ()), out, method, about))
        judging.require_complete()
    return summary


def _ask_panels(plan: VotePlan, judging: Judging) -> tuple[Tallied, Summary]:
    """The fewest judges that can settle a majority, then each further one where it is still open."""
    ballot, judges = Ballot(plan, plan.panels), len(plan.judges)
    first = judges if plan.settings.every_vote else judges // 2 + 1
    wanted = plan.panels.judge < first
    tallied = ballot.read(judging.collect(ballot.docket(wanted), then=plan.judges))
    for turn in range(first, judges):
        shares = tallied.outcomes().shares.reshape(len(plan.spec.criteria), -1, judges)
        wanted[turn::judges] = is_open(shares[:, :, :turn], judges - turn)
        if judging.can_go_on() and (wanted & tallied.is_skipped).any():
            tallied = ballot.read(judging.collect(ballot.docket(wanted), then=plan.judges))
    if judging.can_go_on():  # So that the adaptive method can build on them.
        plan.remember(plan.earlier_calls().joined(plan.panels.take(~tallied.is_skipped)).distinct())
    return tallied, {"skipped_calls": int(tallied.is_skipped.sum())}


def _ask_in_rounds(plan: VotePlan, judging: Judging) -> tuple[Tallied, Summary]:
    planner, calls = _planner(plan), plan.earlier_calls()

    def ask() -> Tallied:
        ballot = Ballot(plan, calls)
        wanted = np.arange(calls.size) < (plan.settings.max_calls or calls.size)
        return ballot.read(judging.collect(ballot.docket(wanted), then=plan.judges))

    tallied = ask()
    while judging.can_go_on() and (more := planner.next_round(calls, tallied.outcomes())).size:
        so_far = "" if planner.reliability is None else f", at a reliability of {planner.reliability:.3f}"
        console.print(f"Round {more.round[0] + 1}: {more.size:,} calls{so_far}")
        plan.remember(calls := calls.joined(more))
        tallied = ask()
    if planner.ending:
        reached = "" if planner.reliability is None else f" Reliability: {planner.reliability:.3f}."
        print(_ENDINGS[planner.ending] + reached)
    figures = {
        "ending": planner.ending or None,
        "reliability": planner.reliability if planner.ending else None,
    }
    return tallied, {"rounds": int(calls.round.max(initial=-1)) + 1, **figures}


def _planner(plan: VotePlan) -> Planner:
    orders = [1 if plan.spec.judges[name].local else 2 for name in plan.judges]  # A local judge reads both.
    return Planner(plan.objects.field, plan.settings, orders, plan.spec.seed)


def _most_calls(plan: VotePlan) -> Calls:
    """For an estimate."""
    if plan.is_paper:
        if len(plan.judges) > 2 and not plan.settings.every_vote:
            print("This is the most: judges are skipped once a majority is settled.")
        return plan.panels
    print(
        "This is the most, in equal shares. Rounds favour the judges that tell most, and stop once settled."
    )
    earlier = plan.earlier_calls()
    return earlier.take(slice(plan.settings.max_calls)).joined(_planner(plan).stand_ins(earlier))


def _direct_scores(plan: VotePlan, out: RunFolder) -> dict[str, Reference]:
    """Those that the spec names, or that `fill` wrote into this folder or one named fill beside it."""
    if plan.settings.scores:
        return read_direct_scores(plan.settings.scores, plan.study)
    for place in (out.place, out.place.parent / "fill") if plan.spec.fill and plan.study.ratings else ():
        if (place / "scores.parquet").exists():
            with place.readable(["scores.parquet", "answers.parquet"]) as folder:
                return read_direct_scores(folder / "scores.parquet", plan.study)
    return {}
