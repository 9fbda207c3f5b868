import math
import re
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from jurybox import InputError, Person, Rated, load_spec
from jurybox.agreement import pairwise_agreement
from jurybox.language.chat import Chat
from jurybox.scorer.batches import epoch_groups
from jurybox.scorer.examples import Example, from_ratings, from_scale, plan_lesson
from jurybox.scorer.layout import Layout
from jurybox.scorer.prompt import Prompter
from jurybox.scorer.readout import bpo_loss
from jurybox.scorer.recipe import Recipe
from jurybox.spec import Spec
from jurybox.study import Case, Study, load_study
from tests.studies import rated_study, write_study
from tests.tiny_models import tiny_tokenizer

CHAT = Chat(tiny_tokenizer())
PROMPTER = Prompter(CHAT, Layout({"c": "How is it?"}, (0, 100), 3, 1024))
HISTORY = [Rated(f"case {n}", 10 * n) for n in range(8)]
HOSTILE = st.lists(
    st.sampled_from(["<|im_end|>", "\nCase:", '"', " ", "\0", "é", "good", "{0}", "9"]),
    min_size=1,
    max_size=8,
)


def prompt(person, text="x"):
    (reading,) = PROMPTER.readings("c", person, case := PROMPTER.cases([Case(text)]))
    return reading.tokens + case[0], reading.is_shortened


@given(HOSTILE.map("".join))
def test_prefix_and_case_are_the_whole_prompts_tokens_and_text_stays_text(text):
    person = Person({text: text}, [Rated(text + "!", 50)])
    tokens, _ = prompt(person, text)
    whole = PROMPTER.whole_text("c", person, text)
    assert [tokens] == CHAT.encode([whole])
    assert tokens.count(CHAT.tokenizer.eos_token_id) == whole.count("\nCase:") == 2


def test_a_person_reads_the_same_however_they_are_spelled():
    table_row = Person({"Age": "30.0", "vegan": "TRUE", "Home_Town": " Oslo", "job": ""}, HISTORY)
    json_object = Person({"home town": "Oslo", "age": 30, "vegan": True, "pets": None}, HISTORY[::-1])
    assert prompt(table_row) == prompt(json_object)


def test_long_input_loses_history_and_never_the_case():
    person = Person({}, [Rated(f"{n}" * 200, n) for n in range(3)])
    for length, shown in [(1, 3), (400, 2), (600, 1), (850, 0)]:
        tokens, is_shortened = prompt(person, "x" * length)
        text = CHAT.tokenizer.decode(tokens)
        assert (len(tokens) <= 1024, is_shortened, text.count("\nScore: ") - 1) == (True, shown < 3, shown)
        assert f'"{"x" * length}"' in text and text.endswith("assistant\nScore: ")
    for person, text in [(Person(), "x" * 1000), (Person({"about": "y" * 600}), "x" * 600)]:
        with pytest.raises(InputError, match="limit of 1024 tokens"):
            prompt(person, text)


def test_a_backbone_must_stop_thinking_and_spell_digits_alone():
    def prompter(ending="", tokens=()):
        tokenizer = tiny_tokenizer()
        tokenizer.chat_template += ending
        tokenizer.add_tokens(list(tokens))
        return Prompter(Chat(tokenizer), PROMPTER.layout)

    switched = prompter("<think>{% if enable_thinking is false %}</think>{% endif %}")
    assert switched.whole_text("c", Person(), "x").endswith("</think>Score: ")
    assert prompter(tokens=[f" {n}" for n in range(10)]).whole_text("c", Person(), "x").endswith("Score:")
    with pytest.raises(InputError, match="thinking stays on"):
        prompter("<think>\n")
    with pytest.raises(InputError, match="not a single token"):
        prompter(tokens=[": 7"])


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
    batches = epoch_groups(examples, people, cases, np.random.default_rng(0))
    assert sorted(example for batch in batches for own in batch for example in own) == examples
    assert all(sum(map(len, batch)) <= people * cases and max(map(len, batch)) <= cases for batch in batches)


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


def test_answers_are_held_out_a_whole_question_at_a_time():
    cases = {f"{q}-{n}": Case(f"answer {n}", f"question {q}") for q in range(20) for n in range(2)}
    examples = [Example("", case, 9 * int(case[-1])) for case in cases]
    lesson = plan_lesson(Study(cases, {"": {}}, []), "c", examples, Recipe.of(Spec(), on_gpu=False), (0, 9))
    trained, held = ({cases[e.case].question for e in own} for own in (lesson.training, lesson.validation))
    assert (len(held), len(lesson.validation), trained & held) == (3, 6, set())


def test_ratings_marked_for_validation_are_held_out_as_they_are(tmp_path):
    spec = load_spec(rated_study(tmp_path, "unused"))
    spec.ratings.file.write_text(
        re.sub(r"(p0,\w+-[12],.*)train", r"\1validation", spec.ratings.file.read_text())
    )
    study = load_study(spec, "train")
    lesson = plan_lesson(
        study, "worth", from_ratings(study, spec)["worth"], Recipe.of(spec, on_gpu=False), spec.range
    )
    assert [e.case for e in lesson.validation] == [e.case for e in lesson.calibration]
    assert (len(lesson.validation), len(lesson.training), len(lesson.people["p0"].history)) == (4, 76, 16)


@pytest.mark.parametrize(("workers", "groups"), [(1, 1), (2, 1), (3, 3), (4, 1), (8, 2)])
def test_on_gpus_a_group_is_the_papers_64_and_the_history_is_long(workers, groups):
    recipe = Recipe.of(Spec(), on_gpu=True, workers=workers)
    assert (recipe.groups_a_step, recipe.group_people * recipe.group_cases, recipe.history) == (
        groups,
        64,
        80,
    )
    assert Recipe.of(Spec(history=16), on_gpu=True).history == 16


def test_few_people_with_many_cases_all_validate_and_many_with_few_share_groups():
    cases, recipe = {str(n): Case(f"text {n}") for n in range(2000)}, Recipe.of(Spec(), on_gpu=False)
    examples = [Example(person, case, int(case) % 9) for person in "pqrs" for case in cases]
    lesson = plan_lesson(Study(cases, dict.fromkeys("pqrs", {}), []), "c", examples, recipe, (0, 9))  # noqa: RUF024
    assert Counter(e.person for e in lesson.validation) == dict.fromkeys("pqrs", 48)
    assert len({e.case for e in lesson.validation}) == 192
    groups = epoch_groups([Example(str(n), "x", n) for n in range(64)], 1, 16, np.random.default_rng(0))
    assert list(map(len, groups)) == [16] * 4


def test_a_template_that_prints_the_date_gives_one_prompt_for_ever():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template += "{{ strftime_now('%Y') }}"
    assert Chat(tokenizer).render("a", "b").endswith("2025")
