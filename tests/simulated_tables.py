"""Simulated tables of votes whose true ratings are known, for checking intervals."""

import math

import numpy as np
from scipy.special import expit, logit, ndtr

from jurybox import fit_scale

POINTS = 400 / math.log(10)
_NORMAL = np.random.default_rng(0).normal(size=20_000)


def contest(random, items=12, pairs=400, judges=0, shared=0, questions=0, ties=0, soft=False, spread=1):
    """Each judge votes on each drawn pair. `shared` is the share of a vote's noise that all of them have.

    With `questions`, that noise belongs to the two items' answers to the pair's question.
    """
    truth, panel = random.normal(0, spread, items), max(judges, 1)
    a = random.integers(items, size=pairs)
    b = (a + random.integers(1, items, pairs)) % items
    question = random.integers(max(questions, 1), size=pairs)
    answers = random.normal(size=(max(questions, 1), items)) / math.sqrt(2)
    common = answers[question, a] - answers[question, b] if questions else random.normal(size=pairs)
    noise = math.sqrt(shared) * common + math.sqrt(1 - shared) * random.normal(size=(panel, pairs))
    biases = random.normal(0, 0.5 * (judges > 0), (panel, 1))
    chances = expit(truth[a] - truth[b] + biases)
    # The noise is made uniform, so that each vote alone follows the model exactly.
    lead, width = chances - ndtr(noise), ties * np.minimum(chances, 1 - chances)
    winners = np.where(np.abs(lead) < width, "tie", np.where(lead > 0, "a", "b"))
    table = {"a": np.tile(a, panel), "b": np.tile(b, panel), "winner": winners.ravel()}
    if soft:
        table["chance_a"] = random.beta(3 * chances, 3 * (1 - chances)).ravel()
    table |= {"judge": np.repeat(np.arange(panel), pairs)} if judges else {}
    return table | ({"question": np.tile(question, panel)} if questions else {}), truth


def personal(random, people=20, cases=30, votes=6, judges=3):
    """Objects with person and case effects, and `votes` calls an object, to judges of unequal sharpness."""
    person, case = np.indices((people, cases)).reshape(2, -1)
    truth = random.normal(0, 0.7, people)[person] + random.normal(0, 1.2, cases)[case]
    truth += random.normal(size=len(truth))
    a = random.integers(len(truth), size=votes * len(truth))
    other_case = person[a] * cases + (case[a] + random.integers(1, cases, len(a))) % cases
    other_person = (person[a] + random.integers(1, people, len(a))) % people * cases + case[a]
    b, judge = (
        np.where(random.random(len(a)) < 0.5, other_case, other_person),
        random.integers(judges, size=len(a)),
    )
    odds = np.linspace(0.5, 1.5, judges)[judge] * (truth[a] - truth[b]) + np.linspace(-0.5, 1, judges)[judge]
    table = {
        "a": a,
        "b": b,
        "judge": judge,
        "winner": np.where(random.logistic(size=len(a)) < odds, "a", "b"),
    }
    sides = {"a": a, "b": b}.items()
    return table | {
        f"{n}_{s}": own[e] for n, own in (("person", person), ("case", case)) for s, e in sides
    }, truth


def answers(random, answerers=5, questions=40, judges=3):
    """Every judge votes on every pair of answers to a question. The truth is the answerers' mean log-odds."""
    skill = random.normal(size=answerers)
    quality = skill + random.normal(size=(questions, answerers))
    question, judge, first, second = np.indices((questions, judges, answerers, answerers)).reshape(4, -1)
    question, judge, first, second = (own[first < second] for own in (question, judge, first, second))
    first, second = np.where(random.random(len(first)) < 0.5, [first, second], [second, first])
    wins = random.logistic(size=len(first)) < quality[question, first] - quality[question, second]
    table = {"a": question * answerers + first, "b": question * answerers + second, "judge": judge}
    table |= {"question": question, "answerer_a": first, "answerer_b": second}
    chances = expit((skill[:, None] - skill)[..., None] + math.sqrt(2) * _NORMAL).mean(2)
    return table | {"winner": np.where(wins, "a", "b")}, logit(chances).mean(1)


def coverage(simulate, repeats, answerers=False, **settings):
    """The share of 95% intervals that hold the truth."""
    random, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        table, truth = simulate(random, **settings)
        scale = fit_scale(table, answerers=answerers).drop_null()
        component, low, high = (scale[name].to_numpy() for name in ("component", "low", "high"))
        own = truth[scale["item"].cast("int64").to_numpy()]
        own = 1500 + POINTS * (own - (np.bincount(component, own) / np.bincount(component))[component])
        covered.append(np.mean((low < own) & (own < high)))
    return np.mean(covered)
