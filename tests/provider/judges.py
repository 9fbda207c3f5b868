"""Replies in the OpenAI format, as (status, body, headers)."""

import json
import re

_PLANTED = re.compile(r"(?:quality|strictness:) (\d+)")


def completion(text, finish_reason="stop", logprobs=None, usage=None, **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish_reason,
        "logprobs": logprobs,
    }
    usage = usage or {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 102}
    return (
        200,
        {
            "id": "c",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        },
        {},
    )


def refusal(status, message, code=None, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return status, {"error": {"message": message, "type": "error", "code": code}}, headers


def turns(body):
    """The system and user texts."""
    contents = (message["content"] for message in body["messages"])
    return [
        own if isinstance(own, str) else "".join(part.get("text", "") for part in own) for own in contents
    ]


def planted(body):
    system, user = turns(body)
    if "Answer the question" in system:
        return completion(f"An answer of quality {len(system) % 10}")
    numbers, is_structured = [int(number) for number in _PLANTED.findall(user)], body.get("response_format")
    if "Compare A and B" in system:
        a, b = numbers[-2:]
        if "each criterion" in system:  # Every second criterion is the reverse.
            winners = {
                n: "tie" if a == b else "AB"[(a > b) != int(n) % 2]
                for n in re.findall(r"^(\d+)\. ", user, re.M)
            }
            lines = "\n".join(f"{number}: {winner}" for number, winner in winners.items())
            return completion(json.dumps(winners) if is_structured else lines)
        winner = "tie" if a == b else "A" if a > b else "B"
        return completion(json.dumps({"winner": winner}) if is_structured else winner)
    return completion(json.dumps({"score": numbers[-1]}) if is_structured else f"Score: {numbers[-1]}")
