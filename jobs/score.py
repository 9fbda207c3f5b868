"""`jurybox score`: score a study's people and cases with a trained model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cluster.session import Session
from jobs.extras import require_extra
from jobs.progress import Progress, console
from jurybox.engine.bulk import Bulk, Scored
from jurybox.folder import RunFolder, Summary
from jurybox.scorer.predicting import Wanted, check_compatible
from jurybox.scorer.saved import SavedModel
from jurybox.spec import Spec
from jurybox.study import Study, load_study

_SAVED = ".scores"
_MOST_ACTORS = 256


def score(model: Path, spec: Spec, out: RunFolder, session: Session) -> Summary:
    saved, spec, study = open_inputs(model, spec, "score")
    wanted = Wanted.by_spec(spec, study)
    scores, shortened = predict(saved, study, wanted, out, session)
    out.write_tables("predictions.parquet", wanted.tables(scores))
    summary = out.write_summary(
        {"predictions": len(scores), "shortened_inputs": shortened, "calibrated": calibrated(saved, spec)}
    )
    uncalibrated = "".join(
        f", {name} uncalibrated" for name, is_so in summary["calibrated"].items() if not is_so
    )
    print(f"Predictions: {out.place / 'predictions.parquet'} ({len(scores):,} scores{uncalibrated})")
    if not len(scores):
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
    saved: SavedModel, study: Study, wanted: Wanted, out: RunFolder, session: Session
) -> tuple[np.ndarray, int]:
    """The scores, and how many of their inputs lost history."""
    bulk = Bulk(saved, study, wanted, out.place / _SAVED)
    if bulk.done:
        console.print(f"{bulk.done:,} of {bulk.total:,} scores are already saved.")
    try:
        with Progress() as progress:
            for scored in _spread(bulk, session):
                bulk.record(scored)
                progress.show("scoring", bulk.done, bulk.total)
    finally:
        bulk.save()
    scores, shortened = bulk.finish()
    if shortened:
        print(f"{shortened:,} inputs lost history to fit {saved.layout.max_tokens:,} tokens.")
    return scores, shortened


def calibrated(saved: SavedModel, spec: Spec) -> dict[str, bool]:
    return {criterion: saved.calibration(criterion).ratings > 0 for criterion in spec.criteria}


def _spread(bulk: Bulk, session: Session) -> Iterator[Scored]:
    """One process uses every core of one machine. Several GPUs or nodes get a copy of the model each."""
    if not (parts := bulk.parts()):
        return iter([])
    if session.is_private:
        import torch

        if len(parts) == 1 or torch.cuda.device_count() < 2:
            return map(bulk.scorer, parts)
    hardware = session.devices()
    from actors.score import score_on_ray

    return score_on_ray(bulk.scorer, parts, hardware.one_device(), _MOST_ACTORS)
