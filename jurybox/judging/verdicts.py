"""Reading a verdict from a reply. A reply that does not clearly hold one gives a status, never a guess."""

import json
import re
import unicodedata
from typing import NamedTuple

from jurybox.judging.exchange import Reply

_NUMBER = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
_SCORE = rf"({_NUMBER})(?: ?(?:/|out of) ?({_NUMBER}))?"
_SIDE = r"(?:(?:case|answer|person|response|option) )?\(?(a|b|tie)\)?"
_SCORE_LABELS = ("score", "rating")
_PAIR_LABELS = ("verdict", "winner", "answer", "choice")
_LINE_END = r"(?: ?[.!]? *$|\. | \(| [-\u2013\u2014] (?!\d))"
_STATED_SCALE = re.compile(rf"on a scale (?:of|from) ({_NUMBER}) ?(?:to|-) ?({_NUMBER})")
_SCORE_IN_PROSE = re.compile(
    rf"(?:\bis an?|\b(?:score|rating) (?:of|is)|\b(?:give|rate|score) (?:it|this)(?: an?)?) {_SCORE}\.?$"
)


class Verdict(NamedTuple):
    status: str  # "ok", or the reason that there is no value.
    value: float | str | None = None


def read_score(reply: Reply, low: float, high: float) -> Verdict:
    if unfinished := _unfinished(reply):
        return unfinished
    text = _visible(reply)
    stated = _stated(text, _SCORE, _SCORE_LABELS) or _score_in_prose(text, low, high)
    scores = {float(match[1]) for match in stated}
    on_another_scale = any(match[2] and float(match[2]) != high for match in stated)
    if len(scores) != 1 or on_another_scale or not low <= min(scores) <= high:
        return Verdict("invalid")
    return Verdict("ok", scores.pop())


def read_pair(reply: Reply) -> Verdict:
    if unfinished := _unfinished(reply):
        return unfinished
    sides = {match[1] for match in _stated(_visible(reply), _SIDE, _PAIR_LABELS)}
    return Verdict("ok", sides.pop()) if len(sides) == 1 else Verdict("invalid")


def read_answer(reply: Reply) -> Verdict:
    text = _after_thinking(reply.text or "").strip()
    return _unfinished(reply) or (Verdict("ok", text) if text else Verdict("invalid"))


def _unfinished(reply: Reply) -> Verdict | None:
    status = {"length": "truncated", "content_filter": "refused"}.get(reply.finish_reason)
    return Verdict(status) if status else None


def _after_thinking(text: str) -> str:
    return text.rpartition("</think>")[2].partition("<think>")[0]


def _visible(reply: Reply) -> str:
    text = unicodedata.normalize("NFKC", _after_thinking(reply.text or "")).lower()
    text = re.sub(r"```[a-z]*|[*`#\r\u200b-\u200f\u2060\ufeff]", "", text)
    return re.sub(r"[^\S\n]+", " ", text.replace("\N{MINUS SIGN}", "-")).strip()


def _stated(text: str, value: str, labels: tuple[str, ...]) -> list[re.Match[str]]:
    """The statements of a verdict in the most explicit form that the reply uses."""
    if whole := re.fullmatch(rf"[\"']?{value}[\"']?[.!]?", text):
        return [whole]
    if fields := _json_fields(text, labels):
        return list(filter(None, (re.fullmatch(value, field) for field in fields)))
    # A judge may quote a verdict that the judged text holds.
    text = re.sub(r'"[^"\n]*"|\u201c[^\u201c\u201d\n]*\u201d|^ ?>.*', "", text, flags=re.MULTILINE)
    labelled = rf"(?:{'|'.join(labels)}) ?[:=]\s{{0,3}}{value}{_LINE_END}"
    for form in (
        rf"\b(?:final|overall) {labelled}",
        rf"(?:^ ?-? ?|[.!] )(?:my )?{labelled}",
        rf"\[\[ ?{value} ?\]\]",
        rf"^ ?{value}\.? ?$",
    ):
        if matches := list(re.finditer(form, text, re.MULTILINE)):
            return matches
    return []


def _json_fields(text: str, labels: tuple[str, ...]) -> list[str]:
    """From an object that ends the reply; one in the middle may be a quotation."""
    try:
        fields = json.loads(text[text.find("{") :]) if "{" in text else {}
    except (ValueError, RecursionError):
        return []
    return [str(fields[label]).strip() for label in labels if label in fields]


def _score_in_prose(text: str, low: float, high: float) -> list[re.Match[str]]:
    if any((float(ends[1]), float(ends[2])) != (low, high) for ends in _STATED_SCALE.finditer(text)):
        return []
    text = _STATED_SCALE.sub("", text).strip()
    match = _SCORE_IN_PROSE.search(text)
    return [match] if match and not re.search(r"\d", text[: match.start()]) else []
