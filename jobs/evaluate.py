"""`jurybox evaluate`: compare a trained model with the test ratings."""

from pathlib import Path

import pyarrow as pa

from cluster.session import Session
from jobs.score import calibrated, open_inputs, predict, predictions_table
from jurybox.errors import InputError
from jurybox.folder import RunFolder, Summary
from jurybox.report.evaluation import evaluation_sections
from jurybox.report.page import render
from jurybox.scorer.evaluation import evaluate_criterion
from jurybox.spec import Spec


def evaluate(model: Path, spec: Spec, out: RunFolder, session: Session) -> Summary:
    spec.require("evaluate", "ratings")
    saved, spec, study = open_inputs(model, spec, "evaluate")
    tests = {rating[:3]: rating.score for rating in study.ratings if rating.is_test}
    if not tests:
        raise InputError(
            f"{spec.ratings} has no rating whose split is 'test', so there is nothing to evaluate on."
        )
    for criterion in spec.criteria:
        pairs = [(person, study.cases[case].whole_text()) for person, case, own in tests if own == criterion]
        if learnt := saved.count_learnt(criterion, pairs):
            raise InputError(
                f"The model was trained on {learnt:,} of the {len(pairs):,} test pairs of {criterion!r}, "
                "so its error on them means nothing. Train again with this split."
            )
    scores = predict(saved, study, list(tests), session)
    width = spec.range[1] - spec.range[0]
    metrics = {
        criterion: evaluate_criterion([r for r in study.ratings if r.criterion == criterion], scores, width)
        for criterion in dict.fromkeys(cell[2] for cell in tests)
    }
    predictions = predictions_table(scores).append_column("rating", pa.array(tests.values(), pa.float64()))
    out.write_table("predictions.parquet", predictions)
    out.write_text("report.html", render("Evaluation", evaluation_sections(predictions, metrics, spec.range)))
    summary = out.write_summary({"calibrated": calibrated(saved, spec), "metrics": metrics})
    print(*describe_evaluation(summary), f"Report: {out.place / 'report.html'}", sep="\n")
    return summary


def describe_evaluation(summary: Summary) -> list[str]:
    lines = []
    for criterion, figures in summary["metrics"].items():
        median = figures["own_median"]
        beside = f" (each person's own median: {median['individual_mae']:.3f})" if median else ""
        lines.append(
            f"Individual MAE of {criterion} on {figures['ratings']:,} test ratings: "
            f"{figures['individual_mae']:.3f} of the range{beside}"
        )
    return lines
