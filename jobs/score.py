"""`jurybox score`: score a study's people and cases with a trained model."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from cluster.session import Session
from jobs.extras import require_extra
from jobs.progress import Progress
from jurybox.folder import RunFolder, Summary
from jurybox.mapping import Map
from jurybox.scorer.predicting import PartScorer, check_compatible, split_by_person, wanted_cells
from jurybox.scorer.saved import SavedModel
from jurybox.spec import Spec
from jurybox.study import Cell, Study, load_study


def score(model: Path, spec: Spec, out: RunFolder, session: Session) -> Summary:
    saved, spec, study = open_inputs(model, spec, "score")
    scores, shortened = predict(saved, study, wanted_cells(spec, study), session)
    out.write_table("predictions.parquet", predictions_table(scores))
    summary = out.write_summary(
        {"predictions": len(scores), "shortened_inputs": shortened, "calibrated": calibrated(saved, spec)}
    )
    uncalibrated = "".join(
        f", {name} uncalibrated" for name, is_so in summary["calibrated"].items() if not is_so
    )
    print(f"Predictions: {out.place / 'predictions.parquet'} ({len(scores):,} scores{uncalibrated})")
    if not scores:
        print("Every pair already has a rating. List the pairs to score in `pairs`.")
    return summary


def open_inputs(model: Path, spec: Spec, command: str) -> tuple[SavedModel, Spec, Study]:
    """A spec that gives no criteria or range takes the model's."""
    require_extra("models", command)
    saved = SavedModel.open(model)
    own = {"criteria": saved.layout.criteria, "range": tuple(saved.layout.range)}
    spec = spec.model_copy(update={key: own[key] for key in own.keys() - spec.model_fields_set})
    check_compatible(saved, spec)
    return saved, spec, load_study(spec, command)


def predict(
    saved: SavedModel, study: Study, cells: Sequence[Cell], session: Session
) -> tuple[dict[Cell, float], int]:
    """The scores, and how many of their inputs lost history."""
    parts, shortened = split_by_person(study, cells), 0
    scores: dict[Cell, float] = {}
    with Progress() as progress:
        for part, (own, count) in zip(parts, _spread(session)(PartScorer(saved.folder), parts), strict=True):
            scores.update(zip(part.cells, own, strict=True))
            shortened += count
            progress.show("scoring", len(scores), len(cells))
    if shortened:
        print(f"{shortened:,} inputs lost history to fit {saved.layout.max_tokens:,} tokens.")
    return {cell: scores[cell] for cell in cells}, shortened


def predictions_table(scores: dict[Cell, float]) -> pa.Table:
    names = ["person", "case", "criterion"]
    columns = {
        name: pa.array([cell[i] or None for cell in scores], pa.string()) for i, name in enumerate(names)
    }
    return pa.table(columns | {"score": pa.array(scores.values(), pa.float64())})


def calibrated(saved: SavedModel, spec: Spec) -> dict[str, bool]:
    return {criterion: saved.calibration(criterion).ratings > 0 for criterion in spec.criteria}


def _spread(session: Session) -> Map:
    """On one machine a single process uses every core; on a cluster each GPU or node gets a copy."""
    if session.is_private:
        return map
    hardware = session.connect()
    from cluster.tasks import TaskMap

    return TaskMap(**hardware.one_device())
