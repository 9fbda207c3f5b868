"""`jurybox fill`: have evaluators score every answer, or the cells that teach most."""

from collections.abc import Sequence

import pyarrow as pa
import pydantic

from cluster.session import Session
from jobs.judging import Judging, count_statuses
from jurybox.errors import InputError
from jurybox.folder import RunFolder, Summary
from jurybox.judging.verdicts import Verdict, Verdicts
from jurybox.scales.direct import DirectPlan
from jurybox.spec import Fill, Spec, explain
from jurybox.storage import Place
from jurybox.tensor.filling import Answers, FillPlan, answers_table
from jurybox.tensor.sampling import Sampler


def fill(
    spec: Spec,
    out: RunFolder,
    session: Session,
    dry_run: bool = False,
    others: Sequence[Place] = (),
    **limits: float | None,
) -> Summary:
    """Any of `limits` replaces all of the spec's `share`, `calls` and `target_rmse`."""
    spec = _with_limits(spec, limits)
    if spec.fill and not spec.fill.questions:
        return _score_cases(spec, out, session, dry_run, others)
    plan = FillPlan(spec)
    answering = plan.answering()
    with Judging(spec, [*answering.judges, *plan.judges], out.place, session, others) as judging:
        if dry_run:
            return {"answers": judging.estimate(answering), "scores": _estimate_scores(spec, plan, judging)}
        out.discard("summary.json", "texts.parquet")
        answers = plan.given
        if plan.wanted:
            (written,) = judging.collect(answering, then=plan.judges).values()
            answers = dict(zip(plan.wanted, written.rows(), strict=True))
        out.write_table("answers.parquet", answers_table(answers))
        verdicts, sampling = _score(spec, plan, answers, judging)
        out.write_table("texts.parquet", plan.texts_table())
        return _write_scores(plan.scores_table(answers, verdicts), out, judging, sampling)


def _score_cases(
    spec: Spec, out: RunFolder, session: Session, dry_run: bool, others: Sequence[Place]
) -> Summary:
    plan = DirectPlan.of_objects(spec)
    with Judging(spec, plan.judges, out.place, session, others) as judging:
        if dry_run:
            return {"scores": judging.estimate(plan.docket())}
        out.discard("summary.json", "texts.parquet", "answers.parquet")
        return _write_scores(plan.scores_table(judging.collect(plan.docket())), out, judging, {})


def _write_scores(scores: pa.Table, out: RunFolder, judging: Judging, sampling: Summary) -> Summary:
    out.write_table("scores.parquet", scores)
    statuses = count_statuses(scores, "Scores", out.place / "scores.parquet")
    summary = out.write_summary({"cells": len(scores), "statuses": statuses, **sampling, **judging.summary()})
    judging.require_complete()
    return summary


def _with_limits(spec: Spec, limits: dict[str, float | None]) -> Spec:
    if not (spec.fill and any(limit is not None for limit in limits.values())):
        return spec
    try:
        return spec.model_copy(update={"fill": Fill.model_validate(spec.fill.model_dump() | limits)})
    except pydantic.ValidationError as error:
        raise InputError(explain(error)) from None


def _sampler(spec: Spec, plan: FillPlan, answers: Answers) -> Sampler | None:
    fill = spec.fill
    is_sampled = fill and (fill.share or fill.calls or fill.target_rmse)
    if not (fill and is_sampled and any(answer.status == "ok" for answer in answers.values())):
        return None
    return Sampler(fill, plan.cells(answers), plan.judges, spec.seed)


def _score(
    spec: Spec, plan: FillPlan, answers: Answers, judging: Judging
) -> tuple[dict[str, Verdicts], Summary]:
    docket = plan.scoring(answers)
    if not (sampler := _sampler(spec, plan, answers)):
        return judging.collect(docket), {}
    verdicts = judging.collect(docket._replace(sampled=sampler.sampled()))  # What earlier runs paid for.
    while judging.can_go_on() and sampler.extend(verdicts):
        verdicts = judging.collect(docket._replace(sampled=sampler.sampled()), then=plan.judges)
    checks = {name: check for name, check in zip(spec.criteria, sampler.checks, strict=True) if check}
    for name, check in checks.items():
        print(f"{name}: the rest is predicted with RMSE {check.rmse:.3f} (likely under {check.at_most:.3f}).")
    return verdicts, {"completion_rmse": {name: check._asdict() for name, check in checks.items()}}


def _estimate_scores(spec: Spec, plan: FillPlan, judging: Judging) -> Summary:
    if plan.wanted:
        print("Scores are estimated for answers of 1,000 characters, as if none were saved yet.")
    answers = plan.given or {key: Verdict("ok", str(key).ljust(1000, ".")) for key in plan.wanted}
    docket = plan.scoring(answers)
    if sampler := _sampler(spec, plan, answers):
        print("Each judge's part will follow the scores, and a wanted error may stop it sooner.")
        sampler.extend(judging.saved(docket._replace(sampled=sampler.sampled())), at_once=True)
        docket = docket._replace(sampled=sampler.sampled())
    return judging.estimate(docket)
