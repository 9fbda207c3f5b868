"""`jurybox run`: every stage that a spec describes, skipping what is up to date."""

from collections.abc import Callable
from functools import partial

from cluster.session import Session
from jobs.evaluate import describe_evaluation, evaluate
from jobs.fill import fill
from jobs.medoids import describe_medoids, medoids
from jobs.progress import console
from jobs.scale import describe_scale
from jobs.score import score
from jobs.train import scale_path, targets_of, train
from jobs.vote import vote
from jurybox.errors import InputError
from jurybox.folder import RunFolder, Summary, fingerprint, open_folder
from jurybox.judging.ledger import FILE_NAME, Ledger
from jurybox.report.page import Section, render
from jurybox.scales.voting import VotePlan
from jurybox.spec import Spec
from jurybox.study import load_study, read_pairs

_DESCRIPTIONS = {"medoids": describe_medoids, "vote": describe_scale, "evaluate": describe_evaluation}


def run(spec: Spec, out: RunFolder, session: Session) -> Summary:
    stages: dict[str, Summary] = {}

    def stage(name: str, job: Callable[..., Summary], result: str, *inputs: object) -> None:
        with open_folder(out.path / name) as folder:
            summary, wanted = folder.read_summary(), fingerprint(*inputs)
            if summary.get("inputs") == wanted and (folder.path / result).exists():
                console.print(f"== {name}: up to date")
            else:
                console.print(f"== {name}")
                folder.discard("summary.json")
                summary = folder.write_summary(job(out=folder, session=session) | {"inputs": wanted})
            stages[name] = summary

    def settings(*keys: str) -> object:
        return spec.model_dump(include={"criteria", "range", *keys})

    has_tests = _check_ahead(spec)
    people = ("cases", "people", "ratings")
    if spec.fill:
        job = partial(fill, spec, spent_usd=_spent(out, "vote"))
        stage("fill", job, "scores.parquet", settings("providers", "judges", "fill"))
        scores = out.path / "fill" / "scores.parquet"
        job = partial(medoids, scores, seed=spec.seed, **spec.medoids.model_dump())
        stage("medoids", job, "clusters.parquet", scores, settings("medoids", "seed"))
    if _votes(spec):
        job = partial(vote, spec, spent_usd=_spent(out, "fill"))
        stage(
            "vote", job, "scale.parquet", settings("providers", "judges", "vote", "history", "seed", *people)
        )
    if spec.train:
        scale = scale_path(spec.train, out.path / "train") if targets_of(spec) == "scale" else None
        stage("train", partial(train, spec), "model", scale, settings("train", "history", "seed", *people))
        model = out.path / "train" / "model"
        stage("score", partial(score, model, spec), "predictions.parquet", model, settings("pairs", *people))
        if has_tests:
            stage("evaluate", partial(evaluate, model, spec), "predictions.parquet", model, settings(*people))
    out.write_text("index.html", render("Study", [_index_section(out, *stage) for stage in stages.items()]))
    print(f"Index: {out.path / 'index.html'}")
    return out.write_summary({"stages": stages})


def _votes(spec: Spec) -> bool:
    needs_scale = spec.train and targets_of(spec) == "scale" and not spec.train.scale
    return bool(spec.vote or needs_scale)


def _check_ahead(spec: Spec) -> bool:
    """Find later stages' bad input before earlier ones spend money. Says whether there are test ratings."""
    if not (spec.fill or spec.vote or spec.train):
        raise InputError("The spec describes no stage. Add `fill`, `vote` or `train`.")
    if _votes(spec):
        VotePlan(spec)
    if not spec.train:
        return False
    study = load_study(spec, "train")
    if spec.pairs:
        read_pairs(spec.pairs, study)
    return any(rating.is_test for rating in study.ratings)


def _spent(out: RunFolder, stage: str) -> float:
    if not (out.path / stage / FILE_NAME).exists():
        return 0
    with Ledger(out.path / stage) as ledger:
        return ledger.spent_usd


def _index_section(out: RunFolder, name: str, summary: Summary) -> Section:
    files = sorted((out.path / name).iterdir(), key=lambda file: (file.suffix != ".html", file.name))
    lines = _DESCRIPTIONS[name](summary) if name in _DESCRIPTIONS else []
    return Section(
        name, listing=lines, links=[f"{name}/{file.name}" for file in files if file.name[0] != "."]
    )
