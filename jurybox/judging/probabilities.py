"""Reading a verdict's log-probabilities, at the token that states it and nowhere else."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from jurybox.judging.exchange import Reply
from jurybox.judging.verdicts import Verdict, read_pair, read_score

_PUNCTUATION = ' \n\t"*[]:{}'
_WITHIN_A_NUMBER = re.compile(r"(\d\.?|/ ?|out of ?)\Z")
_LEAST_COVERED = 0.5  # Of the probability at that token, on alternatives that are verdicts.
_MOST_AMBIGUOUS = 0.01


def with_expected_score(reply: Reply, low: float, high: float) -> Verdict:
    read = _score_reader(low, high)
    verdict = read(reply)
    if low < 0 or high - low <= 1:  # The first token of "-2" or "0.9" does not tell its value.
        return verdict
    chances = _chances(reply, verdict, read)
    # Where a tokenizer spells numbers digit by digit, "1" may be the start of "10".
    if not any(abs(score) >= 10 for score in chances):
        unclear = sum(chance for score, chance in chances.items() if 0 < 10 * score <= high)
        if not chances or unclear > _MOST_AMBIGUOUS:
            return verdict
    return verdict._replace(expected=sum(score * chance for score, chance in chances.items()))


def with_chance_of_a(reply: Reply, read: Callable[[Reply], Verdict] = read_pair) -> Verdict:
    verdict = read(reply)
    chances = _chances(reply, verdict, read)
    return verdict._replace(expected=chances.get("a", 0) + chances.get("tie", 0) / 2) if chances else verdict


def _chances(reply: Reply, stated: Verdict, read: Callable[[Reply], Verdict]) -> dict[Any, float]:
    """Empty unless one token states the verdict: the one without which the reply would read otherwise."""
    if not reply.logprobs or stated.status != "ok":
        return {}

    alone = partial(_alone, read)
    tokens = json.loads(reply.logprobs)
    texts = [text for text, _ in tokens]
    if read(Reply("".join(texts), "stop")) != stated:
        return {}
    for place in reversed(range(len(texts))):
        if alone(texts[place]) != stated:
            continue
        before, after = "".join(texts[:place]), "".join(texts[place + 1 :])
        if _WITHIN_A_NUMBER.search(before[-9:] + texts[place][: -len(texts[place].lstrip())]) or re.match(
            r"\.?\d", after
        ):
            continue
        blanked = texts[place].replace(texts[place].strip(_PUNCTUATION), "?")
        if read(Reply(before + blanked + after, "stop")) != stated:
            chances: dict[Any, float] = defaultdict(float)
            for token, logprob in tokens[place][1]:
                if (value := alone(token).value) is not None and logprob is not None:
                    chances[value] += math.exp(min(logprob, 0))
            covered = sum(chances.values())
            return (
                {value: chance / covered for value, chance in chances.items()}
                if covered >= _LEAST_COVERED
                else {}
            )
    return {}


@cache
def _score_reader(low: float, high: float) -> Callable[[Reply], Verdict]:
    return partial(read_score, low=low, high=high)


@lru_cache(4096)
def _alone(read: Callable[[Reply], Verdict], token: str) -> Verdict:
    return read(Reply(token.strip(_PUNCTUATION), "stop"))
