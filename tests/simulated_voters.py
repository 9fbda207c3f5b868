"""Simulated judges that vote on objects with ratings from 0 to 1, and a planner's rounds against them."""

import numpy as np

from jurybox.scales.calls import Calls, Field, Outcomes
from jurybox.scales.votes import Votes

OWN_ERROR = np.array([0.05, 0.07, 0.09, 0.11, 0.14])
BIAS = np.array([0.02, -0.03, 0.05, 0, 0.08])
NOISE = np.array([0.15, 0.2, 0.25, 0.3, 0.45])
TIE_WITHIN = np.array([0.02, 0.05, 0.03, 0.06, 0.04])


class Voters:
    """Five judges, and after them any of "random" and "first", which always says A."""

    def __init__(self, ratings, cases, seed, odd=(), prices=None):
        self.random = random = np.random.default_rng(seed)
        count, kinds = len(ratings), cases.max() + 1
        shared = ratings + random.normal(0, 0.17, count) + random.normal(0, 0.08, kinds)[cases]
        own = random.normal(size=(5, count)) + random.normal(size=(5, kinds))[:, cases] / 2
        self.seen, self.odd = shared + OWN_ERROR[:, None] * own, odd
        self.judges = 5 + len(odd)
        self.prices = np.ones(self.judges) if prices is None else np.array(prices, float)

    def __call__(self, calls):
        judge = calls.judge.clip(max=4)
        lead = self.seen[judge, calls.a] - self.seen[judge, calls.b] + BIAS[judge]
        lead += self.random.normal(size=calls.size) * NOISE[judge]
        shares = np.where(np.abs(lead) <= TIE_WITHIN[judge], 0.5, lead > 0)
        for number, kind in enumerate(self.odd, 5):
            odd = self.random.integers(2, size=calls.size) if kind == "random" else 1
            shares = np.where(calls.judge == number, odd, shares)
        return shares


def field_of(people, cases):
    return Field([people, cases], np.arange(len(people)), {"person": people, "case": cases})


def grid(people, cases, seed):
    """A field of every person and case, and its ratings."""
    random, (person, case) = np.random.default_rng(seed), np.indices((people, cases)).reshape(2, -1)
    ratings = random.normal(0.5, 0.25, cases)[case] + random.normal(0, 0.12, people)[person]
    return field_of(person, case), ratings + random.normal(0, 0.15, len(case))


def play(planner, voters, calls=None, shares=()):
    """Every round's calls and votes, after any given."""
    calls, shares = calls or Calls.none(), np.array(shares, float)
    while True:
        more = planner.next_round(calls, Outcomes(shares[None], shares[None], voters.prices[calls.judge]))
        if not more.size:
            return calls, shares
        calls, shares = calls.joined(more), np.r_[shares, voters(more)]


def votes_of(field, calls, shares):
    return Votes(len(field.looks), calls.a, calls.b, shares, shares, calls.judge, None, field.parts)
