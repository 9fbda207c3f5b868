"""`jurybox evaluate`: compare a trained model, and judges if asked, with the test ratings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from cluster.session import Session
from jobs.judging import Judging, count_statuses
from jobs.score import calibrated, open_inputs, predict
from jurybox.errors import InputError, suggest
from jurybox.folder import RunFolder, Summary
from jurybox.report.evaluation import evaluation_sections, predictors
from jurybox.report.page import render
from jurybox.scales.direct import DirectPlan
from jurybox.scorer.evaluation import JUDGE, SCORER, evaluate_criterion
from jurybox.scorer.predicting import Wanted
from jurybox.spec import Spec
from jurybox.study import Cell, Study


def evaluate(
    model: Path, spec: Spec, out: RunFolder, session: Session, judges: Sequence[str] = ()
) -> Summary:
    spec.require("evaluate", "ratings")
    saved, spec, study = open_inputs(model, spec, "evaluate")
    tests = {rating[:3]: rating.score for rating in study.ratings if rating.is_test}
    if not tests:
        raise InputError(
            f"{spec.ratings} has no rating whose split is 'test', so there is nothing to evaluate on."
        )
    cells = {name: own for name in spec.criteria if (own := [cell for cell in tests if cell[2] == name])}
    learnt = {}
    for criterion, own in cells.items():
        learnt[criterion] = saved.learnt(
            criterion, [(person, study.cases[case].label()) for person, case, _ in own]
        )
        if used := learnt[criterion]["pairs"].sum():
            raise InputError(
                f"The model was trained on {used:,} of the {len(own):,} test pairs of {criterion!r}, "
                "so its error on them means nothing. Train again with this split."
            )
    for judge in judges:
        if judge not in spec.judges:
            raise InputError(f"--judge: unknown judge {judge!r}. {suggest(judge, spec.judges)}")
    out.discard("summary.json", "report.html", "judge_scores.parquet")
    predictions, spending = (
        _ask_judges(spec, study, list(tests), judges, out, session) if judges else ({}, {})
    )
    wanted = Wanted.of(spec, study, tests)
    scored, shortened = predict(saved, study, wanted, out, session)
    predictions[SCORER] = dict(zip(tests, scored.tolist(), strict=True))
    metrics = {
        criterion: evaluate_criterion(
            [rating for rating in study.ratings if rating.criterion == criterion],
            {name: np.array([scores[cell] for cell in own], float) for name, scores in predictions.items()},
            learnt[criterion],
            spec.range,
        )
        for criterion, own in cells.items()
    }
    table = pa.concat_tables(wanted.tables(scored)).append_column(
        "rating", pa.array(tests.values(), pa.float64())
    )
    out.write_table("predictions.parquet", table)
    out.write_text("report.html", render("Evaluation", evaluation_sections(table, metrics, spec.range)))
    figures = {"calibrated": calibrated(saved, spec), "shortened_inputs": shortened, "metrics": metrics}
    summary = out.write_summary(figures | spending)
    print(*describe_evaluation(summary), f"Report: {out.place / 'report.html'}", sep="\n")
    return summary


def describe_evaluation(summary: Summary) -> list[str]:
    lines = []
    for criterion, figures in summary["metrics"].items():
        lines.append(
            f"Individual MAE of {criterion} on {figures['ratings']:,} test ratings, as a share of the range"
        )
        for name, own in predictors(figures).items():
            interval = own["intervals"]["individual_mae"]
            reach = f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
            missing = f", with {own['missing']:,} invalid replies" if own["missing"] else ""
            lines.append(f"  {own['individual_mae']:.3f}{reach}  {name}{missing}")
    return lines


def _ask_judges(
    spec: Spec, study: Study, cells: Sequence[Cell], judges: Sequence[str], out: RunFolder, session: Session
) -> tuple[dict[str, dict[Cell, float]], Summary]:
    plan = DirectPlan(spec, study, judges, cells)
    with Judging(spec, plan.judges, out.place, session) as judging:
        verdicts = judging.collect(plan.docket())
        out.write_table("judge_scores.parquet", table := plan.scores_table(verdicts))
        count_statuses(table, "Judges' scores", out.place / "judge_scores.parquet")
        judging.require_complete()
    columns = {JUDGE + name: own.column("value", pa.float64()) for name, own in verdicts.items()}
    scores = {
        name: dict(zip(plan.cells, own.to_numpy(zero_copy_only=False), strict=True))
        for name, own in columns.items()
    }
    return scores, judging.summary()
