import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jurybox.agreement import pairwise_agreement
from jurybox.scales.adaptive import Planner
from jurybox.scales.calls import Calls, Field, Outcomes
from jurybox.scales.fit import Method
from jurybox.scales.schedule import schedule
from jurybox.scales.votes import components_of
from jurybox.spec import Vote
from tests.simulated_voters import Voters, field_of, grid, play, votes_of

FIELD, RATINGS = grid(20, 25, seed=0)


def planner(field=FIELD, judges=5, **vote):
    return Planner(field, Vote(**vote), [2] * judges, 0)


def voters(**odd):
    return Voters(RATINGS, FIELD.parts["case"], 0, **odd)


def agreement(calls, shares, method="bradley-terry"):
    values = Method(method).rough_ratings(votes_of(FIELD, calls, shares)).values
    return pairwise_agreement(values, RATINGS, np.zeros(len(RATINGS)))


def test_a_tenth_of_the_calls_beats_majority_elo():
    pairs = schedule(FIELD, 20, 0)
    panels = Calls.of(np.repeat(pairs, 5, 0), np.tile(np.arange(5), len(pairs)), 0)
    calls, shares = play(planner(max_calls=panels.size // 10), voters())
    assert calls.size <= panels.size // 10
    assert agreement(calls, shares) > agreement(panels, voters()(panels), "elo") + 0.01


def test_useless_judges_lose_their_calls_and_dear_ones_some():
    calls, shares = play(planner(judges=7, max_calls=5000), voters(odd=["random", "first"]))
    late = np.bincount(calls.judge[2500:], minlength=7) / 2500
    assert late[0] > 0.4 and late[5:].max() < 0.02
    assert agreement(calls, shares) > agreement(*play(planner(max_calls=5000), voters())) - 0.01
    calls, _ = play(planner(max_calls=5000), voters(prices=[20, 1, 1, 1, 1]))
    assert np.mean(calls.judge[2500:] == 0) < 0.05


def test_it_stops_when_the_scale_has_settled_and_stays_stopped():
    calls, shares = play(own := planner(reliability=0.9), voters())
    assert (own.ending, 0.9 <= own.reliability < 0.94) == ("settled", True)
    assert play(planner(reliability=0.9), voters(), calls, shares)[0].size == calls.size


def test_any_round_follows_from_those_before_it():
    calls, shares = play(planner(max_calls=3000), voters())
    for number in range(calls.round.max() + 1):
        before = calls.round < number
        outcomes = Outcomes(shares[None, before], shares[None, before], np.ones(before.sum()))
        again = planner(max_calls=3000).next_round(calls.take(before), outcomes)
        assert np.array_equal(again, calls.take(calls.round == number))


@pytest.mark.parametrize("part", ["person", "case"])
def test_newcomers_are_placed_without_new_calls_among_the_rest(part):
    is_old = FIELD.parts[part] < 18
    old, judges = np.flatnonzero(is_old), voters()
    field = field_of(FIELD.parts["person"][old], FIELD.parts["case"][old])
    few = Voters(RATINGS[old], field.parts["case"], 0)
    few.seen = judges.seen[:, old]
    calls, shares = play(planner(field, reliability=0.95), few)
    calls = calls._replace(a=old[calls.a], b=old[calls.b])
    more, shares = play(own := planner(reliability=0.95), judges, calls, shares)
    added = more.take(slice(calls.size, None))
    assert own.ending == "settled" and not (is_old[added.a] & is_old[added.b]).any()
    ratings = Method().rough_ratings(votes_of(FIELD, more, shares))
    assert not ratings.components.any()
    assert np.corrcoef(ratings.values[~is_old], judges.seen.mean(0)[~is_old])[0, 1] > 0.93


def test_an_object_that_is_always_refused_is_given_up():
    judges = voters()

    def refusing(calls):
        return np.where((calls.a == 7) | (calls.b == 7), np.nan, judges(calls))

    refusing.prices = judges.prices
    calls, shares = play(own := planner(reliability=0.9), refusing)
    assert own.ending == "settled" and np.isnan(shares).sum() < 12
    assert np.flatnonzero(Method().rough_ratings(votes_of(FIELD, calls, shares)).components).tolist() == [7]


@settings(max_examples=15)
@given(
    st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(1, 3), st.sampled_from([None, 9, 999])
)
def test_calls_stay_in_their_pools_never_repeat_and_keep_to_the_estimate(sizes, judges, max_calls):
    pools = np.repeat(np.arange(len(sizes) + 1), [2, *sizes])
    field = Field([pools], np.arange(len(pools)), {})
    own = planner(field, judges, max_calls=max_calls, reliability=1)
    calls, _ = play(own, Voters(np.linspace(0, 1, len(pools)), pools, 0))
    assert (pools[calls.a] == pools[calls.b]).all() and (calls.a != calls.b).all()
    assert len(set(zip(*calls[:3], strict=True))) == calls.size <= own.stand_ins(Calls.none()).size
    if max_calls != 9:
        components = components_of(len(pools), calls.a, calls.b)
        assert components.max() == sum(size > 1 for size in sizes)
