"""Anthropic's and Gemini's requests as OpenAI's, and OpenAI's replies as theirs."""


def from_anthropic(body):
    messages = [{"content": body["system"]}, *body["messages"]]
    schema = body.get("output_format") or body.get("output_config", {}).get("format")
    return {"model": body["model"], "messages": messages, "response_format": schema}


def to_anthropic(reply):
    choice, usage = reply["choices"][0], reply["usage"]
    text, cached = (
        choice["message"]["content"],
        usage.get("prompt_tokens_details", {}).get("cached_tokens", 0),
    )
    reasons = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [{"type": "text", "text": text}] if text else [],
        "stop_reason": reasons[choice["finish_reason"]],
        "usage": {
            "input_tokens": usage["prompt_tokens"] - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": usage["completion_tokens"],
        },
    }


def from_gemini(body, model):
    system, settings = body.get("system_instruction") or body["systemInstruction"], body["generationConfig"]
    messages = [{"content": turn["parts"]} for turn in (system, *body["contents"])]
    return {"model": model, "messages": messages, "response_format": settings.get("response_mime_type")}


def to_gemini(reply):
    choice, usage = reply["choices"][0], reply["usage"]
    candidate = {
        "finishReason": {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}[
            choice["finish_reason"]
        ]
    }
    if text := choice["message"]["content"]:
        candidate["content"] = {"role": "model", "parts": [{"text": text}]}
    counts = {
        "promptTokenCount": usage["prompt_tokens"],
        "cachedContentTokenCount": usage.get("prompt_tokens_details", {}).get("cached_tokens", 0),
        "candidatesTokenCount": usage["completion_tokens"],
        "totalTokenCount": usage["total_tokens"],
    }
    return {"candidates": [candidate], "usageMetadata": counts}
