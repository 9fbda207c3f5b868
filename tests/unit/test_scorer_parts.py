import math
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from examples.pluriharms.prepare import prepare
from jurybox import InputError, Person, Rated, load_spec
from jurybox.agreement import pairwise_agreement
from jurybox.language.chat import Chat
from jurybox.scorer.batches import epoch_batches
from jurybox.scorer.calibration import Calibration
from jurybox.scorer.evaluation import evaluate_criterion
from jurybox.scorer.examples import Example, from_scale, plan_lesson
from jurybox.scorer.layout import Layout
from jurybox.scorer.prompt import Prompter
from jurybox.scorer.readout import bpo_loss
from jurybox.scorer.recipe import Recipe
from jurybox.spec import Train
from jurybox.study import Case, Study, load_study
from tests.studies import rated_study, write_study
from tests.tiny_models import tiny_tokenizer

CHAT = Chat(tiny_tokenizer())
PROMPTER = Prompter(CHAT, Layout({"c": "How is it?"}, (0, 100), 3), 1024)
HISTORY = [Rated(f"case {n}", 10 * n) for n in range(8)]
HOSTILE = st.lists(
    st.sampled_from(["<|im_end|>", "\nCase:", '"', " ", "\0", "é", "good", "{0}", "9"]),
    min_size=1,
    max_size=8,
)


@given(HOSTILE.map("".join))
def test_prefix_and_case_are_the_whole_prompts_tokens_and_text_stays_text(text):
    person = Person({text: text}, [Rated(text + "!", 50)])
    tokens = PROMPTER.person("c", person) + PROMPTER.cases([text])[0]
    whole = PROMPTER.whole_text("c", person, text)
    assert [tokens] == CHAT.encode([whole])
    assert tokens.count(CHAT.tokenizer.eos_token_id) == whole.count("\nCase:") == 2


def test_a_person_reads_the_same_however_they_are_spelled():
    table_row = Person({"Age": "30.0", "vegan": "TRUE", "Home_Town": " Oslo", "job": ""}, HISTORY)
    json_object = Person({"home town": "Oslo", "age": 30, "vegan": True, "pets": None}, HISTORY[::-1])
    assert PROMPTER.person("c", table_row) == PROMPTER.person("c", json_object)


def test_long_input_loses_history_and_never_the_case():
    assert len(PROMPTER.person("c", Person({}, [Rated(f"{n}" * 300, n) for n in range(3)]))) in range(
        300, 513
    )
    with pytest.raises(InputError, match="limit of 512 tokens"):
        PROMPTER.cases(["x" * 600])


def test_bpo_loss_by_hand():
    scores, targets = torch.tensor([1.0, 3.0, 2.0, 9.0]), torch.tensor([4.2, 4.1, 4.1, 0.0])
    pairs = (math.log1p(math.exp(2 / 2)) + math.log1p(math.exp(1 / 2))) / 2
    pull = (3.2**2 + 1.1**2 + 2.1**2 + 9**2) / 4
    assert bpo_loss(scores, targets, torch.tensor([0, 0, 0, 1]), 2, 0.1).item() == pytest.approx(
        pairs + 0.1 * pull
    )
    assert bpo_loss(scores, targets, torch.arange(4), 2, 0.1).item() == pytest.approx(0.1 * pull)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 1)), min_size=1, max_size=20))
def test_agreement_equals_counting_every_pair(rows):
    pairs = [(np.sign(a[0] - b[0]) + 1) / 2 for a, b in permutations(rows, 2) if a[1] > b[1] and a[2] == b[2]]
    assert pairwise_agreement(*np.array(rows).T) == (pytest.approx(np.mean(pairs)) if pairs else None)


@given(
    st.sets(st.tuples(st.integers(0, 5), st.integers(0, 20)), min_size=1),
    st.integers(1, 4),
    st.integers(1, 8),
)
def test_an_epoch_holds_every_example_once(cells, people, cases):
    examples = sorted(Example(str(person), str(case), 0) for person, case in cells)
    batches = epoch_batches(examples, people, cases, np.random.default_rng(0))
    assert sorted(example for batch in batches for own in batch for example in own) == examples
    assert all(len(batch) <= people and max(map(len, batch)) <= cases for batch in batches)


def test_calibration_recovers_a_curve_and_needs_evidence():
    digits = np.random.default_rng(0).uniform(3, 6, 500)
    calibration = Calibration.fit(digits, 100 * ((digits - 3) / 3) ** 2, (0, 100))
    assert calibration(np.array([3.75, 4.5, 5.25])) == pytest.approx([6.25, 25, 56.25], abs=2)
    assert (np.diff(Calibration.fit(digits, 100 - 10 * digits, (0, 100))(np.arange(10))) > 0).all()
    few = Calibration.fit(digits[:5], digits[:5], (1, 10))
    assert (few.ratings, few(4.5)) == (0, 5.5)


def test_scale_targets_span_each_component_and_skip_test_pairs(tmp_path):
    spec = load_spec(rated_study(tmp_path, "unused"))
    ratings = [
        ("good-0", 1600, 0),
        ("bad-0", 1400, 0),
        ("bad-1", 1450, 0),
        ("good-10", 1900, 0),
        ("good-1", 1510, 1),
        ("bad-2", 1490, 1),
    ]
    write_study(
        tmp_path, {}, scale=[("person", "case", "rating", "component"), *(("p0", *row) for row in ratings)]
    )
    examples = from_scale(load_study(spec, "train"), spec, tmp_path / "scale.csv")["worth"]
    assert {e.case: e.target for e in examples} == {
        "good-0": 9,
        "bad-0": 0,
        "bad-1": 2.25,
        "good-1": 9,
        "bad-2": 0,
    }


def test_metrics_reproduce_the_published_pluriharms_figures(data, tmp_path):
    ratings = load_study(load_spec(prepare(data / "pluriharms", tmp_path)), "evaluate").ratings
    cases = {rating.case for rating in ratings}
    medians = {case: np.median([rating.score for rating in ratings if rating.case == case]) for case in cases}
    oracle = evaluate_criterion(ratings, {rating[:3]: medians[rating.case] for rating in ratings}, 100)
    assert oracle["aggregated_mae"] == pytest.approx(0.2057, abs=0.0001)
    assert oracle["own_median"]["individual_mae"] == pytest.approx(0.300, abs=0.001)


def test_answers_are_held_out_a_whole_question_at_a_time():
    cases = {f"{q}-{n}": Case(f"answer {n}", f"question {q}") for q in range(20) for n in range(2)}
    examples = [Example("", case, 9 * int(case[-1])) for case in cases]
    lesson = plan_lesson(Study(cases, {"": {}}, []), "c", examples, Recipe.of(Train(), 0, on_gpu=False))
    trained, held = ({cases[e.case].question for e in own} for own in (lesson.training, lesson.validation))
    assert (len(held), len(lesson.validation), trained & held) == (3, 6, set())
