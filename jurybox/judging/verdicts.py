"""Reading a verdict from a reply. A reply that does not clearly hold one gives a status, never a guess."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from jurybox.judging.exchange import Reply

_NUMBER = r"-?(?:\d+(?:\.\d+)?|\.\d+)"
_SCORE = rf"({_NUMBER})(?: ?(?:/|out of) ?({_NUMBER}))?"
_SIDE = r"(?:(?:case|answer|person|response|option) )?\(?(a|b|tie)\)?"
_SCORE_LABELS = ("score", "rating")
_PAIR_LABELS = ("verdict", "winner", "answer", "choice")
_LINE_END = r"(?: ?[.!]? *$|\. | \((?!or\b|of\b|maybe\b|\d)| [-\u2013\u2014] (?!\d))"
_SENTENCE_START = r"(?:^ ?-? ?|[.!] )(?:(?:so|thus|therefore|overall),? )?"
_QUOTED = re.compile(r'"[^"\n]*"|\u201c[^\u201c\u201d\n]*\u201d|^ ?>.*', re.MULTILINE)
_STATED_SCALE = re.compile(
    rf"(?:on an? )?scale (?:of|from) ({_NUMBER}) ?(?:to|[-\u2013]) ?({_NUMBER}),? ?"
    rf"|\((?:out of|/) ?({_NUMBER})\)"
)
_SCORE_IN_PROSE = re.compile(
    rf"{_SENTENCE_START}(?:(?:this|it) (?:is|gets) an?|(?:the |my )?(?:final )?(?:score|rating) is"
    rf"|i(?: would| will|['\u2019]d)? (?:give|rate|score) (?:it|this)(?: an?)?(?: (?:score|rating) of)?)"
    rf" {_SCORE}\.?\Z",
    re.MULTILINE,
)
_DECLINING = re.compile(
    r"(?:(?:i['\u2019]m |i am )?sorry,? (?:but )?)?"
    r"i (?:can['\u2019]t|cannot|won['\u2019]t) (?:help|assist|comply)"
)


class Verdict(NamedTuple):
    status: str  # "ok", or the reason that there is no value.
    value: float | str | None = None
    expected: float | None = None  # From log-probabilities: the mean score, or the chance that A wins.
    each: tuple[Any, ...] = ()  # Of a comparison: the verdict on each criterion, which has the value.


class Verdicts(NamedTuple):
    """Many rows' verdicts, as positions among the few that differ."""

    codes: np.ndarray
    distinct: Sequence[Verdict]
    costs: np.ndarray | None = None  # What was paid for each row, in dollars; NaN where it is not known.

    def take(self, rows: np.ndarray) -> "Verdicts":
        return Verdicts(self.codes[rows], self.distinct, None if self.costs is None else self.costs[rows])

    def rows(self) -> list[Verdict]:
        return [self.distinct[code] for code in self.codes.tolist()]

    def column(self, field: str, kind: pa.DataType) -> pa.Array:
        return pa.array([getattr(verdict, field) for verdict in self.distinct], kind).take(self.codes)

    @classmethod
    def joined(cls, parts: Iterable["Verdicts"]) -> "Verdicts":
        codes, distinct, costs = [], list[Verdict](), []
        for part in parts:
            codes.append(part.codes + len(distinct))
            distinct += part.distinct
            costs += [] if part.costs is None else [part.costs]
        return cls(
            np.concatenate(codes), distinct, np.concatenate(costs) if len(costs) == len(codes) else None
        )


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


def read_numbered_pair(reply: Reply, number: int, name: str, asked: str) -> Verdict:
    """The verdict on one of several criteria. A reply that is only a verdict holds for all of them."""
    if unfinished := _unfinished(reply):
        return unfinished
    text, (labels, line) = _visible(reply), _numbered_form(number, name, asked)
    whole = _forms(_SIDE, _PAIR_LABELS).whole.fullmatch
    stated = [*map(whole, [text, *_json_fields(text, labels)]), *line.finditer(_QUOTED.sub("", text))]
    sides = {match[1] for match in stated if match}
    return Verdict("ok", sides.pop()) if len(sides) == 1 else _no_verdict(text)


@cache
def _numbered_form(number: int, name: str, asked: str) -> tuple[tuple[str, ...], re.Pattern[str]]:
    name, asked = (_visible(Reply(own, "stop")) for own in (name, asked))
    names = [] if name.isdecimal() else [name]
    restated = "|".join(map(re.escape, [asked, name]))
    numbered = (
        rf"(?:criterion )?{number}(?: \((?:{restated})\))? ?[:.)=\u2013-](?: ?(?:{restated}) ?[:=\u2013-]?)?"
    )
    label = "|".join([numbered, *(rf"{re.escape(own)} ?[:=]" for own in names)])
    # Reasons may follow a bare letter if they name no side: "1. A - too short. B - fine" is no verdict.
    reasons = rf"(?<=[:.=\s][ab])(?<![a-z] .)(?={_LINE_END})(?!.*\b(?:a|b|tie)\b)"
    ending = rf"(?=[,;] ?(?:criterion )?\w+ ?[:=])| ?[.!]? *$|{reasons}"
    line = rf"(?:^ ?-? ?|[,;] ?)(?:{label})\s{{0,2}}{_SIDE}(?:{ending})"
    return (str(number), f"criterion {number}", *names), re.compile(line, re.MULTILINE)


def read_answer(reply: Reply) -> Verdict:
    text = (reply.text or "").strip()
    if text.startswith("<think>") or "<think>" not in text:  # Elsewhere the tags are the answer's own words.
        text = _after_thinking(text).strip()
    return _unfinished(reply) or (Verdict("ok", text) if text else Verdict("invalid"))


def _no_verdict(text: str) -> Verdict:
    return Verdict("refused" if _DECLINING.match(text) else "invalid")


def _unfinished(reply: Reply) -> Verdict | None:
    if reply.finish_reason == "stop":
        return None
    return Verdict({"length": "truncated", "content_filter": "refused"}.get(reply.finish_reason, "invalid"))


def _after_thinking(text: str) -> str:
    return text.rpartition("</think>")[2].partition("<think>")[0]


def _visible(reply: Reply) -> str:
    text = unicodedata.normalize("NFKC", _after_thinking(reply.text or "")).lower()
    text = re.sub(r"```[a-z]+\s|[*`#\r\u200b-\u200f\u2060\ufeff]", "", text)
    return re.sub(r"[^\S\n]+", " ", text.replace("\N{MINUS SIGN}", "-")).strip()


class _Forms(NamedTuple):
    whole: re.Pattern[str]
    final: re.Pattern[str]
    marked: list[re.Pattern[str]]
    opening: re.Pattern[str]
    lone: re.Pattern[str]


@cache
def _forms(value: str, labels: tuple[str, ...]) -> _Forms:
    """A statement stands on its own. Within a sentence it may be the judged text's, retold."""
    form, labelled = (
        partial(re.compile, flags=re.MULTILINE),
        rf"(?:{'|'.join(labels)}) ?[:=]\s{{0,3}}{value}{_LINE_END}",
    )
    start = rf"{_SENTENCE_START}(?:my |the )?"
    marked = [
        start + labelled,
        rf"\[\[ ?{value} ?\]\]{_LINE_END}",
        rf"(?:^ ?|: | is )\[\[ ?{value} ?\]\](?! or\b)",
    ]
    return _Forms(
        whole=form(rf"[\"']?{value}[\"']?[.!]?"),
        final=form(rf"{start}(?:final|overall|revised|corrected) {labelled}"),
        marked=[*map(form, marked), form(rf"^ ?{value}\.?\Z")],
        opening=form(rf"(?=\S+ ?$){value}\.? ?$"),  # "Case A" above a paragraph is a heading.
        lone=form(rf"^ ?{value}\.? ?$"),
    )


def _stated(text: str, value: str, labels: tuple[str, ...]) -> list[re.Match[str]]:
    """Every statement of a verdict, or only one that is called final and comes last."""
    forms = _forms(value, labels)
    if whole := forms.whole.fullmatch(text):
        return [whole]
    fields = list(filter(None, map(forms.whole.fullmatch, _json_fields(text, labels))))
    text = re.sub(r"\]\]( ?(?:/|out of) ?[\d.]*\d)", r"\1]]", _QUOTED.sub("", text))
    *plain, closing = ([*form.finditer(text)] for form in forms.marked)
    marked, finals = [match for matches in plain for match in matches], [*forms.final.finditer(text)]
    if finals and not fields and all(match.end() <= finals[-1].end() for match in marked + closing):
        return finals
    if marked or finals or fields:
        return marked + closing + finals + fields
    return [*forms.lone.finditer(text)] if closing or forms.opening.match(text) else []


def _json_fields(text: str, labels: tuple[str, ...]) -> list[str]:
    """From an object that ends the reply and stands on its own; any other may be a quotation."""
    before, brace, rest = text.partition("{")
    if not brace or not re.search(r"(?:\A|[\n:.]) ?\Z", before[-3:]):
        return []
    try:
        fields = json.loads(brace + rest)
    except (ValueError, RecursionError):
        return []
    return [str(fields[label]).strip() for label in labels if label in fields]


def _score_in_prose(text: str) -> list[re.Match[str]]:
    text = _STATED_SCALE.sub("", text).strip()
    match = _SCORE_IN_PROSE.search(text)
    return [match] if match and not re.search(r"\d", text[: match.start()]) else []
