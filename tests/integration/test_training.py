"""Training and scoring in this process, on tiny models with random weights."""

import dataclasses
import hashlib
from contextlib import suppress

import numpy as np
import peft
import pyarrow as pa
import pytest
import torch
import yaml

from jobs.cli import main
from jurybox import InputError, Person, Rated, load_spec
from jurybox.language.loading import load_model, load_tokenizer
from jurybox.scorer.adapters import Adapters
from jurybox.scorer.backbone import Reader
from jurybox.scorer.batches import by_person
from jurybox.scorer.calibration import habits_of
from jurybox.scorer.learner import Learner
from jurybox.scorer.state import State
from jurybox.scorer.training import Trainer
from jurybox.study import load_study
from tests.integration.commands import summary
from tests.lessons import first_groups, learner_of, plain_gradients, plan
from tests.lessons import train as train_course
from tests.provider import completion
from tests.provider.judges import turns
from tests.studies import api_judges, rated_study


def train(folder, backbone, **settings):
    course = plan(path := rated_study(folder, backbone, **settings))
    return train_course(course, folder), load_study(load_spec(path), "train"), course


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
    scorer, _, course = two_criteria
    for lesson in course.lessons:
        examples = by_person(lesson.calibration)[0]
        person = lesson.people[examples[0].person]
        digits = np.array(State.read(course.state_of(lesson)).calibration_digits[: len(examples)])
        scores = scorer.score([lesson.cases[e.case].text for e in examples], person)
        expected = scorer.saved.calibration(lesson.criterion)(
            digits, habits_of([*person.ratings(lesson.criterion)])
        )
        assert [score[lesson.criterion] for score in scores] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("backbone", "stage"), [("tiny_llama", "sft"), ("tiny_llama", "bpo"), ("tiny_qwen", "bpo")]
)
def test_gradients_equal_plain_peft_on_full_prompts(tmp_path, request, backbone, stage):
    settings = {"group_people": 2, "group_cases": 3, "recompute": True}
    course = plan(rated_study(tmp_path, request.getfixturevalue(backbone), **settings))
    (learner, trained), groups = learner_of(course), first_groups(course, 2)
    learner.add_gradients(stage, 1, groups)
    expected = plain_gradients(course, stage, groups)
    torch.testing.assert_close([own.grad for own in trained], expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
def test_a_run_stopped_after_every_step_ends_the_same(tmp_path, tiny_llama, bf16):
    def stop(step):
        steps.append(step[1:3])
        raise KeyboardInterrupt

    settings = {"max_steps": 6, "save_minutes": 0, "word_dropout": 0.2, "bf16": bf16}
    whole, stopped = (plan(rated_study(tmp_path / name, tiny_llama, **settings)) for name in "ab")
    Trainer(whole, whole.lessons[0]).run()
    steps = []
    for _ in range(7):
        with suppress(KeyboardInterrupt):
            Trainer(stopped, stopped.lessons[0], stop).run()
    assert steps == [("sft", 1), ("sft", 2), ("sft", 3), ("sft", 4), ("bpo", 1), ("bpo", 2)]
    first, second = (State.read(own.state_of(own.lessons[0])) for own in (whole, stopped))
    torch.testing.assert_close(first.chosen, second.chosen, atol=0, rtol=0)
    assert first.calibration_digits == second.calibration_digits


def test_changed_data_or_settings_never_resume(tmp_path, tiny_llama):
    def identity(table="cases", old="", new="", **settings):
        path = rated_study(tmp_path, tiny_llama, **settings)
        (tmp_path / f"{table}.csv").write_text((tmp_path / f"{table}.csv").read_text().replace(old, new, 1))
        return plan(path).identity

    edits = [("cases", "food", "fish"), ("people", "kind", "calm"), ("ratings", "65", "66")]
    others = [*(identity(*edit) for edit in edits), identity(temperature=2), identity(accumulate=2)]
    assert len({identity(), *others}) == 6
    assert identity(save_minutes=9, recompute=True) == identity()


@pytest.mark.parametrize(("skipped", "kept"), [("sft", "bpo"), ("bpo", "sft")])
def test_either_stage_runs_alone_and_shortened_inputs_are_counted(tmp_path, tiny_llama, skipped, kept):
    path = rated_study(tmp_path, tiny_llama, max_steps=1, max_tokens=128, **{f"{skipped}_epochs": 0})
    path.write_text(path.read_text().replace("history: 2", "history: 20"))
    scorer = train_course(course := plan(path), tmp_path)
    (result,) = scorer.saved.results.values()
    assert (list(result["stages"]), result["shortened_inputs"]) == ([kept], 7)
    assert (result["examples_seen"], result["training_examples"]) == (7, 56)
    assert course.data["ratings"] == hashlib.sha256((tmp_path / "ratings.csv").read_bytes()).hexdigest()
    assert course.data["ratings"] in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("backbone", ["tiny_llama", "tiny_qwen"])
def test_scores_equal_plain_peft_on_full_prompts(tmp_path, request, backbone):
    backbone = request.getfixturevalue(backbone)
    scorer, study, _ = train(tmp_path, backbone, max_steps=2)
    plain, tokenizer = (
        peft.PeftModel.from_pretrained(load_model(backbone), tmp_path / "adapters/criterion-0"),
        load_tokenizer(backbone),
    )
    person, texts = study.people()["p1"], ["good wine", "a much longer bad case\nof two lines", "0 food good"]
    expected = []
    for text in texts:
        prompt = tokenizer(scorer.prompter.whole_text("worth", person, text), return_tensors="pt")
        logits = plain(**prompt).logits[0, -1, tokenizer.convert_tokens_to_ids(list("0123456789"))]
        digit, habits = (
            (logits.softmax(0) @ torch.arange(10.0)).item(),
            habits_of([*person.ratings("worth", [text])]),
        )
        expected.append(scorer.saved.calibration("worth")(np.array([digit]), habits)[0])
    for _ in ("new person", "known person"):
        scores = [score["worth"] for score in scorer.score(texts, person)]
        assert scores == pytest.approx(expected, abs=0.005)


def test_no_label_reaches_an_input_that_scores_it(tmp_path, tiny_llama, monkeypatch):
    """Over a whole run: every input's tokens, with the case that it scores."""

    def inputs(is_changed):
        ratings = [r._replace(score=100 - r.score) if is_changed(r) else r for r in study.ratings]
        course, seen = plan(path, study=dataclasses.replace(study, ratings=ratings)), []

        def record(learner, hands, *rest):
            prompts = []
            with monkeypatch.context() as patch:
                patch.setattr(Reader, "logits", lambda *own: prompts.append(own[1:]) or read(*own))
                result = logits(learner, hands, *rest)
            seen.append(({e.case for hand in hands for e in hand}, prompts))
            return result

        monkeypatch.setattr(Learner, "logits", record)
        Trainer(course, course.lessons[0]).run()
        course.states.delete()
        return seen

    path = rated_study(tmp_path, tiny_llama, sft_epochs=1, bpo_epochs=0, group_people=2, group_cases=7)
    path.write_text(path.read_text().replace("history: 2", "history: 20"))
    study, logits, read = load_study(load_spec(path), "train"), Learner.logits, Reader.logits
    before = inputs(lambda _: False)
    assert inputs(lambda rating: rating.is_test or rating.case in before[-1][0]) == before
    for case in sorted(before[0][0])[:2]:
        after = inputs(lambda rating: rating.case == case)  # noqa: B023
        assert after != before
        assert [own for own in after if case in own[0]] == [own for own in before if case in own[0]]


def test_evaluate_counts_a_judges_invalid_replies(two_criteria, provider, command, tmp_path):
    def respond(body):
        case = turns(body)[1].rpartition("Case:")[2]
        return completion("Hmm." if "11" in case else "65" if "good" in case else "5")

    provider.respond, path = respond, rated_study(tmp_path, "unused")
    judges = api_judges(provider.url, "j")
    path.write_text(yaml.safe_dump(judges | yaml.safe_load(path.read_text())))
    for _ in range(2):
        printed = command("evaluate", two_criteria[0].saved.folder, path, "--judge", "j", "--out", tmp_path)
    assert (
        "judge j, with 8 invalid replies" in printed and len(provider.seen) == 4 + 3 * 4
    )  # Twins share a call.
    figures = summary(tmp_path)["metrics"]["worth"]
    assert (figures["judge:j"]["exact"], figures["judge:j"]["mae"]) == (0.25, (15 + 80) / 2)
    assert list(figures["parts"]) == ["known people, unseen cases"]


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


def test_bfloat16_keeps_the_whole_of_a_small_first_adapter(tiny_llama):
    model = load_model(tiny_llama, bf16=True)
    adapters, before = Adapters(model, 4), model.model.layers[0].mlp.up_proj.weight.clone()
    for parameter in adapters.add("sft"):
        torch.nn.init.constant_(parameter, 0.001)
    trained, layer = adapters.add("bpo"), model.model.layers[0].mlp.up_proj
    assert {own.dtype for own in trained} == {torch.float32} and torch.equal(layer.weight, before)
    layer.weight.data.zero_()
    assert layer(torch.ones(32, dtype=torch.bfloat16)).tolist() == pytest.approx([32 * 4e-6] * 64, rel=0.01)


def test_a_mistyped_module_is_named(tmp_path, tiny_llama):
    with pytest.raises(InputError, match="Did you mean 'v_proj'"):
        train(tmp_path, tiny_llama, lora_modules=["v_prj"])
