"""Reading a verdict's log-probabilities, at the token that states it and nowhere else."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from jurybox.judging.exchange import Reply
from jurybox.judging.verdicts import Verdict, read_pair, read_score

_PUNCTUATION = ' \n\t"*[]:{}'
_LEAST_COVERED = 0.5  # Of the probability at that token, on alternatives that are verdicts.
_MOST_AMBIGUOUS = 0.01


def with_expected_score(reply: Reply, low: float, high: float) -> Verdict:
    read = partial(read_score, low=low, high=high)
    verdict = read(reply)
    chances = _chances(reply, verdict, read)
    # Where a tokenizer spells numbers digit by digit, "1" may be the start of "10".
    if not any(abs(score) >= 10 for score in chances):
        unclear = sum(chance for score, chance in chances.items() if 0 < 10 * score <= high)
        if not chances or unclear > _MOST_AMBIGUOUS:
            return verdict
    return verdict._replace(expected=sum(score * chance for score, chance in chances.items()))


def with_chance_of_a(reply: Reply) -> Verdict:
    verdict = read_pair(reply)
    chances = _chances(reply, verdict, read_pair)
    return verdict._replace(expected=chances.get("a", 0) + chances.get("tie", 0) / 2) if chances else verdict


def _chances(reply: Reply, stated: Verdict, read: Callable[[Reply], Verdict]) -> dict[Any, float]:
    """Empty unless one token states the verdict: the one without which the reply would read otherwise."""
    if not reply.logprobs or stated.status != "ok":
        return {}

    def alone(token: str) -> Verdict:
        return read(Reply(token.strip(_PUNCTUATION), "stop"))

    tokens = json.loads(reply.logprobs)
    texts = [text for text, _ in tokens]
    if read(Reply("".join(texts), "stop")) != stated:
        return {}
    for place in reversed(range(len(texts))):
        if alone(texts[place]) != stated:
            continue
        blanked = texts[place].replace(texts[place].strip(_PUNCTUATION), "?")
        if read(Reply("".join([*texts[:place], blanked, *texts[place + 1 :]]), "stop")) != stated:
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
