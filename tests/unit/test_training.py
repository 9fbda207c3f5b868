"""Training and scoring in this process, on tiny models with random weights."""

import dataclasses

import numpy as np
import peft
import pyarrow as pa
import pytest
import torch

from jobs.cli import main
from jurybox import InputError, Person, Rated, Scorer, load_spec
from jurybox.language.loading import load_model, load_tokenizer
from jurybox.scorer.batches import by_person
from jurybox.scorer.examples import from_ratings, plan_lesson
from jurybox.scorer.layout import Layout
from jurybox.scorer.readout import expected_digit
from jurybox.scorer.recipe import Recipe
from jurybox.scorer.saved import SavedModel, adapter_folder
from jurybox.scorer.training import Trainer
from jurybox.study import load_study
from tests.studies import rated_study


def trainers(spec, study):
    recipe, layout = Recipe.of(spec.train, 0, on_gpu=False), Layout(spec.criteria, spec.range, spec.history)
    return [
        Trainer(plan_lesson(study, criterion, examples, recipe), layout, recipe, lambda _: None)
        for criterion, examples in from_ratings(study, spec).items()
    ]


def train(folder, backbone, **settings):
    spec = load_spec(rated_study(folder, backbone, **settings))
    study = load_study(spec, "train")
    own = trainers(spec, study)
    layout = own[0].prompter.layout
    results = {t.lesson.criterion: t.run(adapter_folder(folder, layout, t.lesson.criterion)) for t in own}
    load_tokenizer(backbone).save_pretrained(folder / "tokenizer")
    SavedModel(folder, layout, vars(own[0].recipe), "ratings", results).write()
    return Scorer.load(folder), study, own


@pytest.fixture(scope="module")
def two_criteria(tmp_path_factory, tiny_llama):
    return train(tmp_path_factory.mktemp("model"), tiny_llama, criteria=("worth", "reverse"))


def test_each_adapter_learns_its_own_criterion_for_unseen_cases(two_criteria):
    scorer, study, _ = two_criteria
    people = study.people()
    tests = [rating for rating in study.ratings if rating.is_test]
    errors = [
        r.score - scorer.score([study.cases[r.case].text], people[r.person])[0][r.criterion] for r in tests
    ]
    assert np.abs(errors).mean() < 15  # A person's median is off by 30.


def test_the_saved_adapter_equals_both_stages_merged(two_criteria):
    scorer, _, own = two_criteria
    for trainer in own:
        lesson = trainer.lesson
        examples = by_person(lesson.validation)[0]
        digits = expected_digit(trainer.logits([examples])).detach().numpy()
        scores = scorer.score([lesson.texts[e.case] for e in examples], lesson.people[examples[0].person])
        expected = scorer.saved.calibration(lesson.criterion)(digits)
        assert [score[lesson.criterion] for score in scores] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("backbone", ["tiny_llama", "tiny_qwen"])
def test_scores_equal_plain_peft_on_full_prompts(tmp_path, request, backbone):
    backbone = request.getfixturevalue(backbone)
    scorer, study, _ = train(tmp_path, backbone, max_steps=2)
    plain, tokenizer = (
        peft.PeftModel.from_pretrained(load_model(backbone), tmp_path / "adapters/criterion-0"),
        load_tokenizer(backbone),
    )
    person, texts = study.people()["p1"], ["good wine", "a much longer bad case\nof two lines", "0 food good"]
    digits = []
    for text in texts:
        prompt = tokenizer(scorer.prompter.whole_text("worth", person, text), return_tensors="pt")
        logits = plain(**prompt).logits[0, -1, tokenizer.convert_tokens_to_ids(list("0123456789"))]
        digits.append((logits.softmax(0) @ torch.arange(10.0)).item())
    for _ in ("new person", "known person"):
        scores = [score["worth"] for score in scorer.score(texts, person)]
        assert scores == pytest.approx(scorer.saved.calibration("worth")(digits), abs=0.005)


def test_a_person_is_read_once(two_criteria, monkeypatch):
    from jurybox.scorer import scorer as module

    reads, read_prefix = [], module.read_prefix
    monkeypatch.setattr(module, "read_prefix", lambda *given: reads.append(1) or read_prefix(*given))
    for text in ("good", "bad"):
        two_criteria[0].score([text, "wine"], Person({"mood": "new"}), ["worth"])
    assert len(reads) == 1


def test_no_label_reaches_the_input_that_scores_it(tmp_path, tiny_llama):
    spec = load_spec(rated_study(tmp_path, tiny_llama))
    study = load_study(spec, "train")
    (trainer,) = trainers(spec, study)
    batch = [own[:3] for own in by_person(trainer.lesson.training)[:2]]
    hidden = {example.case for example in [*batch[0], *trainer.lesson.validation]}

    def logits_after_changing(is_changed):
        ratings = [r._replace(score=100 - r.score) if is_changed(r) else r for r in study.ratings]
        return trainers(spec, dataclasses.replace(study, ratings=ratings))[0].logits(batch)

    assert torch.equal(logits_after_changing(lambda r: r.is_test or r.case in hidden), trainer.logits(batch))
    assert not torch.equal(logits_after_changing(lambda r: True), trainer.logits(batch))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((["x"], None, ["wroth"]), "Did you mean 'worth'"),
        ((["x", " "],), "cases.1: the text is empty"),
        (("x",), "a list of texts"),
        ((["x"], Person({}, [Rated("y", 101, "worth")])), "outside 0 to 100"),
        ((["x"], Person({}, [Rated("y", 1)])), "name its criterion"),
    ],
)
def test_bad_calls_name_the_cause(two_criteria, arguments, cause):
    with pytest.raises(InputError, match=cause):
        two_criteria[0].score(*arguments)


def test_cases_may_be_a_table_or_a_column(two_criteria):
    texts = ["good food", "bad wine", "staff"]
    table = pa.table({"id": [1, 2, 3], "text": texts})
    for cases in (table, table.to_pandas(), table["text"], np.array(texts)):
        assert two_criteria[0].score(cases) == two_criteria[0].score(texts)


def test_evaluate_refuses_ratings_that_the_model_learnt(two_criteria, tmp_path, capsys):
    path = rated_study(tmp_path, "unused")
    (tmp_path / "ratings.csv").write_text((tmp_path / "ratings.csv").read_text().replace("train", "test", 3))
    assert main(["evaluate", str(two_criteria[0].saved.folder), str(path), "--out", str(tmp_path)]) == 2
    assert "trained on 3 of the 19 test pairs" in capsys.readouterr().err


def test_train_replaces_nothing_but_a_model(tmp_path, capsys):
    (tmp_path / "model" / "train" / "model").mkdir(parents=True)
    (tmp_path / "model" / "train" / "model" / "subjudge.json").touch()
    assert main(["train", str(rated_study(tmp_path, "unused")), "--out", str(tmp_path)]) == 2
    assert "is not a model" in capsys.readouterr().err
