"""`jurybox fill`: have every evaluator score every answer."""

from collections.abc import Sequence

from cluster.session import Session
from jobs.judging import Judging, count_statuses
from jurybox.folder import RunFolder, Summary
from jurybox.judging.verdicts import Verdict
from jurybox.spec import Spec
from jurybox.storage import Place
from jurybox.tensor.filling import FillPlan, answers_table


def fill(
    spec: Spec, out: RunFolder, session: Session, dry_run: bool = False, others: Sequence[Place] = ()
) -> Summary:
    plan = FillPlan(spec)
    answering = plan.answering()
    with Judging(spec, [*answering.judges, *plan.judges], out.place, session, others) as judging:
        if dry_run:
            estimates = {"answers": judging.estimate(answering)}
            if plan.wanted:
                print("Scores are estimated for answers of 1,000 characters, as if none were saved yet.")
            unwritten = {key: Verdict("ok", str(key).ljust(1000, ".")) for key in plan.wanted}
            return estimates | {"scores": judging.estimate(plan.scoring(plan.given or unwritten))}
        out.discard("summary.json", "answers.parquet")
        answers = plan.given
        if plan.wanted:
            (written,) = judging.collect(answering, then=plan.judges).values()
            answers = dict(zip(plan.wanted, written.rows(), strict=True))
            out.write_table("answers.parquet", answers_table(answers))
        scores = plan.scores_table(answers, judging.collect(plan.scoring(answers)))
        out.write_table("scores.parquet", scores)
        statuses = count_statuses(scores, "Scores", out.place / "scores.parquet")
        summary = out.write_summary({"cells": len(scores), "statuses": statuses, **judging.summary()})
        judging.require_complete()
    return summary
