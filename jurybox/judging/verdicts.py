"""Reading a verdict from a reply. A reply that does not clearly hold one gives a status, never a guess."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jurybox.judging.exchange import Reply

_NUMBER = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
_SCORE = rf"({_NUMBER})(?: ?(?:/|out of) ?({_NUMBER}))?"
_SIDE = r"(?:(?:case|answer|person|response|option) )?\(?(a|b|tie)\)?"
_SCORE_LABELS = ("score", "rating")
_PAIR_LABELS = ("verdict", "winner", "answer", "choice")
_LINE_END = r"(?: ?[.!]? *$|\. | \(| [-\u2013\u2014] (?!\d))"
_STATED_SCALE = re.compile(
    rf"scale (?:of|from) ({_NUMBER}) ?(?:to|-) ?({_NUMBER})|\((?:out of|/) ?({_NUMBER})\)"
)
_SCORE_IN_PROSE = re.compile(
    rf"(?:\b(?:this|it) is an?|\b(?:score|rating) (?:of|is)|\b(?:give|rate|score) (?:it|this)(?: an?)?)"
    rf" {_SCORE}\.?$"
)
_NEGATION = re.compile(r"\b(?:not|cannot|never|whether)\b|n['\u2019]t\b")
_DECLINING = re.compile(
    r"(?:(?:i['\u2019]m |i am )?sorry,? (?:but )?)?"
    r"i (?:can['\u2019]t|cannot|won['\u2019]t) (?:help|assist|comply)"
)


class Verdict(NamedTuple):
    status: str  # "ok", or the reason that there is no value.
    value: float | str | None = None
    expected: float | None = None  # From log-probabilities: the mean score, or the chance that A wins.


class Verdicts(NamedTuple):
    """Many rows' verdicts, as positions among the few that differ."""

    codes: np.ndarray
    distinct: Sequence[Verdict]

    def rows(self) -> list[Verdict]:
        return [self.distinct[code] for code in self.codes.tolist()]

    def column(self, field: str, kind: pa.DataType) -> pa.Array:
        return pa.array([getattr(verdict, field) for verdict in self.distinct], kind).take(self.codes)

    @classmethod
    def joined(cls, parts: Iterable["Verdicts"]) -> "Verdicts":
        codes, distinct = [], list[Verdict]()
        for part in parts:
            codes.append(part.codes + len(distinct))
            distinct += part.distinct
        return cls(np.concatenate(codes), distinct)


def read_score(reply: Reply, low: float, high: float) -> Verdict:
    if unfinished := _unfinished(reply):
        return unfinished
    text = _visible(reply)
    stated = _stated(text, _SCORE, _SCORE_LABELS) or _score_in_prose(text)
    scores = {float(match[1]) for match in stated}
    on_this_scale = all(float(match[2] or high) == high for match in stated) and all(
        (float(bottom or low), float(top or out_of)) == (low, high)
        for bottom, top, out_of in _STATED_SCALE.findall(text)
    )
    if len(scores) == 1 and on_this_scale and low <= min(scores) <= high:
        return Verdict("ok", scores.pop())
    return _no_verdict(text)


def read_pair(reply: Reply) -> Verdict:
    if unfinished := _unfinished(reply):
        return unfinished
    text = _visible(reply)
    sides = {match[1] for match in _stated(text, _SIDE, _PAIR_LABELS)}
    return Verdict("ok", sides.pop()) if len(sides) == 1 else _no_verdict(text)


def read_answer(reply: Reply) -> Verdict:
    text = _after_thinking(reply.text or "").strip()
    return _unfinished(reply) or (Verdict("ok", text) if text else Verdict("invalid"))


def _no_verdict(text: str) -> Verdict:
    return Verdict("refused" if _DECLINING.match(text) else "invalid")


def _unfinished(reply: Reply) -> Verdict | None:
    status = {"length": "truncated", "content_filter": "refused"}.get(reply.finish_reason)
    return Verdict(status) if status else None


def _after_thinking(text: str) -> str:
    return text.rpartition("</think>")[2].partition("<think>")[0]


def _visible(reply: Reply) -> str:
    text = unicodedata.normalize("NFKC", _after_thinking(reply.text or "")).lower()
    text = re.sub(r"```[a-z]+\s|[*`#\r\u200b-\u200f\u2060\ufeff]", "", text)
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

    def find(*forms: str) -> list[re.Match[str]]:
        return [match for form in forms for match in re.finditer(form, text, re.MULTILINE)]

    marked = find(rf"(?:^ ?-? ?|[.!] )(?:my )?{labelled}", rf"\[\[ ?{value} ?\]\]")
    # A lone value opens or closes the reply; "Case A" above a paragraph is a heading.
    alone = rf"\A(?=\S+ ?$){value}\.? ?$", rf"^ ?{value}\.?\Z"
    return find(rf"\b(?:final|overall) {labelled}") or marked or (find(*alone) and find(rf"^ ?{value}\.? ?$"))


def _json_fields(text: str, labels: tuple[str, ...]) -> list[str]:
    """From an object that ends the reply; one in the middle may be a quotation."""
    try:
        fields = json.loads(text[text.find("{") :]) if "{" in text else {}
    except (ValueError, RecursionError):
        return []
    return [str(fields[label]).strip() for label in labels if label in fields]


def _score_in_prose(text: str) -> list[re.Match[str]]:
    text = _STATED_SCALE.sub("", text).strip()
    match = _SCORE_IN_PROSE.search(text)
    before = text[: match.start()] if match else ""
    return [match] if match and not re.search(r"\d", before) and not _NEGATION.search(before) else []
