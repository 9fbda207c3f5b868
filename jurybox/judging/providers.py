"""One call to an API judge through litellm. Retries and limits are written once, above this."""

import os
import re
from collections.abc import Mapping
from typing import Any

from jurybox.errors import InputError
from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.quiet import LITELLM_ENVIRONMENT
from jurybox.spec import Judge, Price, Provider

os.environ.update(LITELLM_ENVIRONMENT)
import litellm

litellm.suppress_debug_info = True
_SPENT_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")
_TOO_LONG = re.compile(r"context_length_exceeded|exceeds? (the available )?context|maximum context length")
_POLICY = re.compile(r"invalid_prompt|content_filter|content_policy|was flagged|for safety reasons")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET")


def price_of(judge: Judge) -> Price | None:
    if judge.price:
        return judge.price
    try:
        listed = litellm.get_model_info(judge.model)
    except Exception:  # litellm raises a bare Exception for a model that it does not list.
        return None
    rates = listed.get("input_cost_per_token"), listed.get("output_cost_per_token")
    # litellm also gives zeros for prices that it does not know.
    return Price(input=rates[0] * 1e6, output=rates[1] * 1e6) if all(rates) else None


class ApiJudges:
    """The judges of one provider."""

    def __init__(self, provider: Provider, judges: Mapping[str, Judge]) -> None:
        self._provider, self._judges = provider, judges
        self._prices = {name: price_of(judge) for name, judge in judges.items()}
        self._key = _key_of(provider)
        secrets = [
            value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) > 7
        ]
        self._secrets = [self._key, *secrets] if self._key else secrets
        for name, judge in judges.items():
            try:
                litellm.get_llm_provider(judge.model, api_base=provider.api_base)
            except litellm.BadRequestError:
                raise InputError(
                    f"judges.{name}: litellm does not know {judge.model!r}. Start it with its route, "
                    f"such as 'openai/{judge.model}' for an OpenAI-compatible server."
                ) from None

    async def ask(self, request: Request) -> Reply | Failure:
        judge = self._judges[request.judge]
        try:
            response = await litellm.acompletion(
                model=judge.model,
                messages=[
                    {"role": "system", "content": request.system},
                    {"role": "user", "content": request.user},
                ],
                max_tokens=request.max_tokens,
                temperature=judge.temperature,
                api_base=self._provider.api_base,
                api_key=self._key,
                timeout=self._provider.timeout_s,
                max_retries=0,
                num_retries=0,
            )
        except Exception as error:  # litellm's errors share no base class.
            return self._read_error(error)
        if not response.choices:
            return Failure("passing", "the provider's reply has no choices")
        choice, usage = response.choices[0], getattr(response, "usage", None)
        refusal = getattr(choice.message, "refusal", None)
        finish_reason = "content_filter" if refusal else choice.finish_reason
        # A server that reports no usage is counted at the most that the call can have used.
        used_in, used_out = request.most_input_tokens(), request.max_tokens
        if usage and usage.prompt_tokens:
            used_in, used_out = usage.prompt_tokens, usage.completion_tokens
        price = self._prices[request.judge]
        cost = price.of(used_in, used_out) if price else None
        return Reply(choice.message.content, finish_reason, used_in, used_out, cost)

    def _read_error(self, error: Exception) -> Reply | Failure:
        cause = " ".join(str(error).split())
        for secret in self._secrets:
            cause = cause.replace(secret, "[hidden]")
        detail, cause = f"{cause} {getattr(error, 'body', '')}", cause[:400]
        status = getattr(error, "status_code", 500)
        by_policy = status in (400, 403) and _POLICY.search(detail)
        if by_policy or isinstance(error, litellm.ContentPolicyViolationError):
            return Reply(None, "content_filter", cost_usd=0)
        misconfigured = isinstance(error, litellm.UnsupportedParamsError) or "api_key client option" in detail
        if status in (401, 402, 403, 404) or misconfigured or _SPENT_CREDIT.search(detail):
            return Failure("fatal", cause)
        if isinstance(error, litellm.ContextWindowExceededError) or status == 413 or _TOO_LONG.search(detail):
            return Failure("too_long", cause)
        if status in (408, 409, 429) or status >= 500:
            return Failure("passing", cause, _retry_after(error) or float(status == 429))
        return Failure("rejected", cause)


def _key_of(provider: Provider) -> str | None:
    if not provider.api_key_env:
        # Given no key, litellm would send the user's OPENAI_API_KEY to whatever server api_base names.
        return "no-key-given" if provider.api_base else None
    if not (key := os.environ.get(provider.api_key_env, "").strip()):
        raise InputError(f"The variable {provider.api_key_env} is not set where the judges run.")
    return key


def _retry_after(error: Any) -> float:
    headers = getattr(error, "litellm_response_headers", None) or {}
    seconds = re.fullmatch(r"\d+(\.\d+)?", headers.get("retry-after", ""))
    return float(seconds[0]) if seconds else 0
