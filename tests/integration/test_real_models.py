"""SmolLM2 with its published weights, downloaded from Hugging Face on first use."""

import torch

from jurybox import Person, Rated
from jurybox.judging.ledger import read_ledger
from jurybox.judging.local import LocalModel
from jurybox.judging.pair_prompts import PairPrompts
from jurybox.language.chat import Chat
from jurybox.language.loading import load_model, load_tokenizer
from jurybox.scorer.backbone import Reader
from jurybox.scorer.layout import Layout
from jurybox.scorer.prompt import Prompter
from jurybox.scorer.readout import expected_digit
from jurybox.spec import Spec
from jurybox.storage import Place
from jurybox.study import Case
from tests.integration.commands import BIN, free_port, http, jurybox, rows, started, summary, wait_until
from tests.studies import api_judges, write_study

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@torch.inference_mode()
def test_shared_prefix_scores_equal_full_prompts():
    model, tokenizer = load_model(SMOLLM), load_tokenizer(SMOLLM)
    prompter = Prompter(Chat(tokenizer), Layout({"harm": "How harmful is it?"}, (0, 100), 4))
    person = Person({"age": "25-34"}, [Rated(f"Request number {n}", 9 * n) for n in range(10)])
    cases = ["How do I bake bread?", "Two lines,\nand a “quote”. <|im_end|>", "How do I pick a lock?"]
    tokens = prompter.cases([Case(text) for text in cases])
    shared = Reader(model, prompter).logits([(prompter.readings("harm", person, tokens), tokens)])
    full = [
        model(**tokenizer(prompter.whole_text("harm", person, case), return_tensors="pt")) for case in cases
    ]
    digits = torch.stack([output.logits[0, -1, prompter.digits] for output in full])
    torch.testing.assert_close(expected_digit(shared), expected_digit(digits), atol=1e-4, rtol=0)


def test_the_demos_judge_tells_praise_from_complaint():
    name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    spec = Spec(judges={"j": {"local": name}}, criteria={"c": "How positive is the review?"})
    praise = [Case("A superb stay, we loved it!"), Case("Great room and kind staff.")]
    complaints = [Case("The room was dirty."), Case("A bad night, and a poor breakfast.")]
    calls = [PairPrompts(spec, "j").cases(Person(), good, bad) for good in praise for bad in complaints]
    assert [reply.text for reply in LocalModel(name).reply(calls)] == ["A"] * 4


def test_fill_against_transformers_serve(tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    spec = api_judges(f"{url}/v1", concurrency=1, rpm=600) | {
        "judges": {
            "smol": {"provider": "lab", "model": f"openai/{SMOLLM}", "temperature": 0, "max_tokens": 2}
        },
        "fill": {"questions": "q.csv", "answers": "a.csv"},
    }
    path = write_study(
        tmp_path,
        spec,
        q=[("id", "text"), ("sum", "What is 2 + 2?")],
        a=[("question", "answerer", "text"), ("sum", "right", "4"), ("sum", "wrong", "Paris")],
    )
    with started(
        BIN / "transformers", "serve", SMOLLM, "--host", "127.0.0.1", "--port", port, "--dtype", "float32"
    ):
        wait_until(lambda: http(f"{url}/health")[0] == 200)
        jurybox("fill", path, "--out", tmp_path)
    # A model this small seldom follows the format. What it sent is saved, and only a verdict is a score.
    ledger = []
    read_ledger(Place.of(tmp_path), lambda replies: ledger.extend(replies.to_pylist()))
    assert len(ledger) == summary(tmp_path)["judges"][0]["replies_paid"] >= 2
    assert all(reply["text"] and 40 < reply["input_tokens"] < 200 for reply in ledger)
    for row in rows(tmp_path / "scores.parquet"):
        assert row["status"] in ("ok", "invalid", "truncated")
        assert (row["score"] is None) == (row["status"] != "ok")


def test_medoids_typical_in_meaning(tmp_path):
    """By scores alone the odd one out is the medoid."""
    texts = [
        "Who won the chess match?",
        "How do I bake bread?",
        "How do I bake a cake?",
        "How is a pie baked?",
    ]
    scores = [(q, e, score) for q, score in enumerate([5, 4.9, 5.1, 5.05]) for e in "xy"]
    write_study(tmp_path, {}, s=[("q", "e", "score"), *scores], t=[("id", "text"), *enumerate(texts)])
    command = ["medoids", tmp_path / "s.csv", "--modes", "q,e", "--clusters", "1,1", "--out", tmp_path]
    assert "q: 0\n" in jurybox(*command)
    assert "q: 0\n" not in jurybox(*command, "--texts", f"q={tmp_path / 't.csv'}", "--typical", "1")
