"""`jurybox train`: distil a scale or ratings into a SubJudge model."""

from pathlib import Path

from cluster.session import Session
from jobs.extras import require_extra
from jobs.progress import Progress, console
from jurybox.errors import InputError
from jurybox.folder import RunFolder, Summary
from jurybox.scorer import examples
from jurybox.scorer.layout import Layout
from jurybox.scorer.recipe import Recipe
from jurybox.scorer.saved import SavedModel, is_model
from jurybox.spec import Spec, Train
from jurybox.study import load_study


def train(spec: Spec, out: RunFolder, session: Session) -> Summary:
    require_extra("models", "train")
    settings = spec.train or Train()
    study = load_study(spec, "train")
    targets = targets_of(spec)
    if targets == "scale":
        source = scale_path(settings, out)
        by_criterion = examples.from_scale(study, spec, source)
    else:
        spec.require("train", "ratings")
        assert spec.ratings
        source = spec.ratings
        by_criterion = examples.from_ratings(study, spec)
    model = out.fetch("model")
    if model.exists() and not is_model(model):
        raise InputError(
            f"{model} exists and is not a model, so it will not be replaced. Choose another --out."
        )

    hardware = session.connect()
    workers = settings.workers or hardware.gpus or 1
    if session.is_private and workers > hardware.gpus > 0:
        raise InputError(f"train.workers is {workers}, but this machine has {hardware.gpus} GPUs.")
    recipe = Recipe.of(settings, spec.seed, on_gpu=bool(hardware.gpus))
    lessons = [examples.plan_lesson(study, name, own, recipe) for name, own in by_criterion.items()]
    console.print(f"Training {recipe.backbone} on {source} with {workers} worker(s)")

    from actors.train import train_on_ray
    from jurybox.scorer.training import Step

    with Progress() as progress:

        def show(step: Step) -> None:
            accuracy = step.validation_accuracy
            note = f"loss {step.loss:.3f}" + (
                "" if accuracy is None else f", validation accuracy {accuracy:.3f}"
            )
            progress.show(f"{step.criterion} {step.stage.upper()}", step.step, step.steps, note)

        layout = Layout(spec.criteria, spec.range, spec.history)
        train_on_ray(
            lessons, layout, recipe, targets, model, hardware=hardware, workers=workers, on_step=show
        )
    results = SavedModel.open(model).results
    out.publish("model")
    print(f"Model: {out.place / 'model'}")
    return out.write_summary(
        {
            "targets": targets,
            "source": str(source),
            "workers": workers,
            "recipe": vars(recipe),
            "criteria": results,
        }
    )


def targets_of(spec: Spec) -> str:
    settings = spec.train or Train()
    return settings.targets or ("scale" if settings.scale or spec.vote or not spec.ratings else "ratings")


def scale_path(settings: Train, out: RunFolder) -> Path:
    if settings.scale:
        return settings.scale
    for path in (
        out.fetch("scale.parquet"),
        out.fetch("vote/scale.parquet"),
        out.path.parent / "vote/scale.parquet",
    ):
        if path.exists():
            return path
    raise InputError(
        f"There is no scale to train on in {out.place} or in a folder `vote` beside it. "
        "Run `jurybox vote` first, name a scale in train.scale, or set train.targets to ratings."
    )
