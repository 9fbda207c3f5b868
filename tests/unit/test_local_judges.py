import asyncio

import pytest
import torch

from jurybox import Person
from jurybox.judging.local import LocalModel
from jurybox.judging.pair_prompts import PairPrompts
from jurybox.judging.prompts import Prompts
from jurybox.language.loading import load_model, load_tokenizer
from jurybox.spec import Spec
from jurybox.study import Case


@pytest.fixture(scope="module")
def local(tiny_llama):
    spec = Spec(judges={"j": {"local": tiny_llama}}, criteria={"c": "How good is it?"}, range=(10, 100))
    return Prompts(spec, "j"), PairPrompts(spec, "j"), LocalModel(tiny_llama)


def test_a_score_is_the_expected_digit_on_the_range(local, tiny_llama):
    prompts, _, model = local
    request = prompts.score("", "c", Case("How is it?"), Case("good food"))
    tokenizer = load_tokenizer(tiny_llama)
    text = f"<|im_start|>system\n{request.system}<|im_end|>\n<|im_start|>user\n{request.user}<|im_end|>\n"
    logits = load_model(tiny_llama)(
        **tokenizer(text + "<|im_start|>assistant\nScore: ", return_tensors="pt")
    ).logits
    digit = logits[0, -1, tokenizer.convert_tokens_to_ids(list("0123456789"))].softmax(0) @ torch.arange(10.0)
    assert prompts.read_score(model.reply([request])[0]).value == pytest.approx(
        10 + 10 * digit.item(), abs=0.01
    )


def test_a_pair_has_no_position_bias(local):
    _, pairs, model = local
    good, bad = Case("good food"), Case("bad wine")
    calls = [pairs.cases(Person(), *pair) for pair in [(good, bad), (bad, good), (bad, bad)]]
    texts = [reply.text for reply in model.reply(calls)]
    assert texts in (["A", "B", "tie"], ["B", "A", "tie"])


def test_a_mixed_batch_gives_what_each_call_gives_alone(local):
    prompts, pairs, model = local
    requests = [
        prompts.answer("kind", Case("How is the food and the wine?"), 6),
        pairs.cases(Person(), Case("good"), Case("bad")),
        prompts.answer("", Case("How?"), 6),
        prompts.score("", "c", Case("?"), Case("x" * 2000)),
    ]

    async def together():
        turn = asyncio.Lock()
        return await asyncio.gather(*(model.ask(request, turn) for request in requests))

    replies = asyncio.run(together())
    assert replies == [model.reply([request])[0] for request in requests]
    assert (replies[0].finish_reason, replies[3].kind) == ("length", "too_long")


def test_several_criteria_in_one_call_give_what_each_gives_alone(local, tiny_llama):
    criteria = {f"c{n}": f"How {word} is it?" for n, word in enumerate(["good", "bad", "kind"])}
    spec, model = Spec(judges={"j": {"local": tiny_llama}}, criteria=criteria), local[2]
    together = PairPrompts(spec, "j")
    for pair in [("good food", "bad wine"), ("bad staff", "good"), ("wine", "wine")]:
        sides = Person(), *map(Case, pair)
        alone = model.reply([PairPrompts(spec, "j", [name]).cases(*sides) for name in criteria])
        verdict = together.read(model.reply([together.cases(*sides)])[0])
        assert [own.value for own in verdict.each] == [reply.text.lower() for reply in alone]
