"""litellm over real HTTP."""

import asyncio

import pytest

from jurybox import InputError
from jurybox.judging.exchange import Reply, Request
from jurybox.judging.providers import ApiJudges, price_of
from jurybox.spec import Judge, Price, Provider
from tests.provider import completion, refusal


def ask(provider, response, account=None, **settings):
    provider.respond = lambda _: response
    judge = Judge(**{"provider": "lab", "model": "openai/own"} | settings)
    judges = ApiJudges(Provider(api_base=provider.url, **account or {}), {"j": judge})
    return asyncio.run(judges.ask(Request("j", "Be brief.", "Why {x}?", 7)))


def test_a_reply_with_its_usage_and_cost(provider):
    assert ask(provider, completion("4"), price=Price(input=1e4, output=1e6)) == Reply("4", "stop", 100, 2, 3)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why {x}?"}]
    assert provider.seen[0].body == {"model": "own", "messages": messages, "max_tokens": 7}


def test_an_unknown_price_is_not_zero(provider):
    assert ask(provider, completion("4")).cost_usd is None
    assert price_of(Judge(provider="openai", model="openai/gpt-4o-mini")).input == pytest.approx(0.15)


@pytest.mark.parametrize(
    "response",
    [
        completion(None, refusal="I cannot."),
        refusal(400, "No.", "invalid_prompt"),
        refusal(403, "Your input was flagged"),
    ],
)
def test_a_refusal_of_one_text_is_a_reply(provider, response):
    assert ask(provider, response).finish_reason == "content_filter"


@pytest.mark.parametrize(
    ("response", "kind", "retry_after"),
    [
        (refusal(429, "Slow down", Retry_After=12), "passing", 12),
        (refusal(503, "Busy"), "passing", 0),
        (refusal(429, "You exceeded your current quota", "insufficient_quota"), "fatal", 0),
        (refusal(401, "Incorrect API key"), "fatal", 0),
        (refusal(404, "No such model"), "fatal", 0),
        (
            refusal(400, "This model's maximum context length is 8 tokens", "context_length_exceeded"),
            "too_long",
            0,
        ),
        (refusal(400, "Bad field"), "rejected", 0),
    ],
)
def test_errors_are_sorted_and_sent_once(provider, response, kind, retry_after):
    failure = ask(provider, response)
    assert (failure.kind, failure.retry_after, len(provider.seen)) == (kind, retry_after, 1)


def test_keys_go_only_where_they_were_meant_to(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    monkeypatch.setenv("LAB", "lab-secret")
    ask(provider, completion("1"))
    failure = ask(provider, refusal(401, "lab-secret is wrong"), {"api_key_env": "LAB"})
    assert [seen.authorization for seen in provider.seen] == ["Bearer no-key-given", "Bearer lab-secret"]
    assert "[hidden] is wrong" in failure.cause


def test_bad_settings_are_refused_before_a_call(provider):
    with pytest.raises(InputError, match="UNSET_KEY is not set"):
        ask(provider, None, {"api_key_env": "UNSET_KEY"})
    with pytest.raises(InputError, match="'openai/own'"):
        ask(provider, None, model="own")
