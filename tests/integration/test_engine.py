"""The engine in this process, against plain peft on full prompts."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import peft
import pytest
import torch

from jurybox import InputError, Person, Rated, Scorer
from jurybox.engine import lanes
from jurybox.engine.engine import Engine
from jurybox.engine.linear import merge
from jurybox.engine.queries import Overloaded, Query
from jurybox.language.loading import load_model, load_tokenizer
from jurybox.scorer.saved import adapter_folder
from jurybox.study import Case
from tests.integration.commands import rows
from tests.lessons import plan, train
from tests.studies import rated_study
from tests.tiny_models import save_tiny


def trained(folder, backbone, *criteria):
    return train(plan(rated_study(folder, backbone, criteria, max_steps=2)), folder).saved


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_llama):
    return trained(tmp_path_factory.mktemp("model"), tiny_llama, "worth")


def someone(number):
    history = [Rated(f"{n} wine " * (1 + 9 * number % 40), 10 * n) for n in range(number % 4)]
    return Person({"mood": number}, history)


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text", "gpt2"])
def test_a_crowd_on_two_models_of_one_backbone_gets_the_scores_of_full_prompts(tmp_path, family):
    backbone, random = save_tiny(family, tmp_path / "backbone"), np.random.default_rng(0)
    models = [
        trained(tmp_path / "a", backbone, "worth", "reverse"),
        trained(tmp_path / "b", backbone, "third"),
    ]
    engine, tokenizer = Engine(models, cache_bytes=400_000), load_tokenizer(backbone)
    assert len({id(lane.model) for lane in engine.lanes.values()}) == 1
    queries = [
        Query([Case("good " * size + "food") for size in random.integers(30, size=3)], someone(n % 7), [name])
        for n, name in enumerate(random.choice(list(engine.lanes), 30).tolist())
    ]
    with ThreadPoolExecutor(8) as threads:
        answers = [own for (own,) in threads.map(engine.answer, [[query] for query in queries])]
    assert 0 < engine.figures()["cache_bytes"] <= 400_000
    plain = {
        name: peft.PeftModel.from_pretrained(
            load_model(backbone), adapter_folder(own.folder, own.layout, name)
        )
        for own in models
        for name in own.layout.criteria
    }
    for (cases, person, (name,)), answer in zip(queries, answers, strict=True):
        prompter = engine.lanes[name].prompter
        for case, chances in zip(cases, answer.chances[:, 0], strict=True):
            prompt = tokenizer(prompter.whole_text(name, person, case.text), return_tensors="pt")
            expected = plain[name](**prompt).logits[0, -1, prompter.digits].softmax(0)
            assert chances == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_new_person_is_read_and_tokenised_once_and_known_people_pass_them(model, monkeypatch):
    engine, events, read_on = Engine([model]), [], lanes.read_on
    engine.answer([known := Query([Case("good")], someone(1))])
    monkeypatch.setattr(lanes, "read_on", lambda *given: events.append(given[1].read) or read_on(*given))
    frames, prompter = [], engine.lanes["worth"].prompter
    monkeypatch.setattr(
        prompter, "_frame", lambda *own, frame=prompter._frame: frames.append(1) or frame(*own)
    )
    pending = [engine.submit(Query([Case(f"{n}")], Person({"mood": "x" * 600}))) for n in range(5)]
    pending.append(engine.submit(known))
    pending[-1].add_done_callback(lambda _: events.append("known"))
    engine.finish(pending[4])
    assert [own.result().was_known for own in pending] == [False] * 5 + [True]
    assert (events, frames) == ([0, "known", 384], [1])


def test_new_people_are_refused_first_under_overload(model):
    engine = Engine([model])
    engine.answer([known := Query([Case("good")], someone(1))])
    waiting = engine.submit(Query([Case("good")], someone(2)))
    with pytest.raises(Overloaded):
        engine.submit(Query([Case("good")], someone(3)), most_wait=1e-9)
    passed = engine.submit(known, most_wait=1e-9)
    engine.finish(waiting)
    assert passed.result().was_known and not waiting.result().was_known


@pytest.mark.parametrize("fault", [MemoryError, FloatingPointError])
def test_a_failed_pass_gives_no_number_and_the_engine_goes_on(model, monkeypatch, fault):
    def broken(*_):
        if fault is MemoryError:
            raise MemoryError
        return torch.full((1, 10), torch.nan)

    scorer = Scorer.load(model.folder)
    expected = scorer.score(["good"])
    with monkeypatch.context() as patch, pytest.raises(fault):
        patch.setattr(lanes, "next_token_logits", broken)
        scorer.score(["good"])
    assert scorer.score(["good"]) == expected


def test_bfloat16_is_near_float32(model):
    exact, rounded = (
        Engine([model], precision=own).answer([Query([Case("good food")], someone(3))])[0].chances
        for own in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact - rounded).max() < 0.03


def test_a_merge_in_bfloat16_keeps_a_change_below_its_rounding():
    layer = torch.nn.Linear(500, 500, dtype=torch.bfloat16).requires_grad_(False)
    layer.weight.fill_(1)[250:] = -1
    merge(layer, (torch.full((1, 500), 0.01), torch.full((500, 1), 0.01)), torch.Generator().manual_seed(0))
    assert layer.weight.double().view(2, -1).mean(1).tolist() == pytest.approx([1.0001, -0.9999], abs=1e-5)


def test_a_model_with_another_ones_adapter_is_refused(model, tmp_path):
    shutil.copytree(model.folder, tmp_path / "copy")
    (path,) = (tmp_path / "copy").rglob("adapter_model.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="not the one that was trained"):
        Scorer.load(tmp_path / "copy")


def test_score_goes_on_where_it_stopped_and_scores_only_what_changed(model, tmp_path, command, monkeypatch):
    def counting(engine, query):
        if len(asked) == stop_at:
            raise KeyboardInterrupt
        asked.extend(query.cases)
        return submit(engine, query)

    path, submit, asked, stop_at = rated_study(tmp_path, "unused"), Engine.submit, [], 4
    command("score", model.folder, path, "--out", tmp_path / "whole")
    monkeypatch.setattr("jurybox.engine.bulk._PAIRS_A_PART", 2)
    monkeypatch.setattr(Engine, "submit", counting)
    command("score", model.folder, path, "--out", tmp_path / "out", status=3)
    stop_at = None
    assert "4 of 8 scores are already saved" in command(
        "score", model.folder, path, "--out", tmp_path / "out"
    )
    whole, resumed = (rows(tmp_path / name / "predictions.parquet") for name in ("whole", "out"))
    assert resumed == [row | {"score": pytest.approx(row["score"], abs=1e-3)} for row in whole]
    assert (len(resumed), len(asked)) == (16, 8)  # Two pairs of people are alike.
    (tmp_path / "people.csv").write_text((tmp_path / "people.csv").read_text().replace("harsh", "calm", 1))
    command("score", model.folder, path, "--out", tmp_path / "out")
    changed = {
        a["person"]
        for a, b in zip(resumed, rows(tmp_path / "out/predictions.parquet"), strict=True)
        if a != b
    }
    assert (changed, len(asked)) == ({"p0"}, 12)
