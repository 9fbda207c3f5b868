from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jurybox import InputError, multiway_pam
from jurybox.tensor import swaps
from jurybox.tensor.completion import complete
from jurybox.tensor.meaning import typicality
from jurybox.tensor.modes import Pools
from jurybox.tensor.swaps import ModeSearch
from tests.every_swap import every_swap_pam


def medoid_of_each_item(medoids, labels):
    return [np.array(own)[label].tolist() for own, label in zip(medoids, labels, strict=True)]


def planted(shape, clusters, noise, seed):
    random = np.random.default_rng(seed)
    labels = [
        random.permutation(np.arange(size) % count) for size, count in zip(shape, clusters, strict=True)
    ]
    return random.uniform(-3, 3, clusters)[np.ix_(*labels)] + random.normal(0, noise, shape), labels


def same_partition(found, truth):
    return len(set(zip(found, truth, strict=True))) == len(set(truth)) == len(set(found))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("shape", "clusters"),
    [((14, 9), (4, 3)), ((9, 6, 8), (3, 2, 3)), ((7, 1, 5), (1, 1, 5)), ((6, 5, 4, 5), (2, 3, 2, 2))],
)
def test_agrees_with_trying_every_swap(shape, clusters, seed):
    tensor = np.random.default_rng(seed).normal(size=shape)
    medoids, labels, rmse = every_swap_pam(tensor, clusters)
    fit = multiway_pam(tensor, clusters, method="paper")
    assert medoid_of_each_item(fit.medoids, fit.labels) == medoid_of_each_item(medoids, labels)
    assert fit.rmse_m == pytest.approx(rmse)


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_partitions_change_nothing_even_with_ties(seed, parts):
    tensor = np.random.default_rng(seed).integers(0, 3, (11, 4, 6)) / 10
    whole = multiway_pam(tensor, (3, 2, 2), method="paper")
    split = multiway_pam(tensor, (3, 2, 2), method="paper", parts=parts)
    assert medoid_of_each_item(split.medoids, split.labels) == medoid_of_each_item(
        whole.medoids, whole.labels
    )


def test_a_mode_wider_than_one_run_of_columns():
    tensor = np.random.default_rng(0).normal(size=(300, 4))
    assert multiway_pam(tensor, (2, 2), method="paper").rmse_m == pytest.approx(
        every_swap_pam(tensor, (2, 2))[2]
    )


def test_further_starts_improve_on_the_first():
    tensor = np.random.default_rng(1).normal(size=(12, 10, 8))
    assert multiway_pam(tensor, (3, 3, 3)).rmse_m < multiway_pam(tensor, (3, 3, 3), method="paper").rmse_m


@pytest.mark.parametrize("method", ["pam", "paper", "tbm"])
def test_finds_planted_blocks_and_counts_only_known_cells(method):
    tensor, truth = planted((15, 12, 9), (3, 3, 2), 0.1, 0)
    tensor += 50  # Far from zero, where a missing cell taken as 0 would wreck the fit.
    tensor[np.random.default_rng(1).random(tensor.shape) < 0.1] = np.nan
    fit = multiway_pam(tensor, (3, 3, 2), method=method)
    assert all(map(same_partition, fit.labels, truth))
    stand_ins = complete(tensor).values[np.ix_(*medoid_of_each_item(fit.medoids, fit.labels))]
    assert fit.rmse_m == pytest.approx(np.sqrt(np.nanmean((tensor - stand_ins) ** 2)))
    assert fit.rmse_c == pytest.approx(0.1, abs=0.01)


def test_auto_finds_planted_counts():
    tensor, _ = planted((30, 24, 20), (4, 2, 5), 1, 0)
    assert [len(own) for own in multiway_pam(tensor, method="paper").medoids] == [4, 2, 5]


@pytest.mark.parametrize("method", ["pam", "paper", "tbm"])
def test_a_constant_tensor_keeps_every_cluster(method):
    fit = multiway_pam(np.full((4, 3), 7.0), (3, 2), method=method)
    assert (fit.rmse_m, fit.rmse_c) == (0, 0)
    assert [label[own].tolist() for own, label in zip(fit.medoids, fit.labels, strict=True)] == [
        [0, 1, 2],
        [0, 1],
    ]


@pytest.mark.parametrize(
    ("tensor", "clusters", "cause"),
    [
        (np.ones((3, 3)), (4, 1), "has 3 items"),
        (np.ones((3, 3)), (0, 1), "from 1 to 3"),
        (np.ones((3, 3)), (2,), "each of the 2 modes"),
        (np.ones(3), (1,), "two or more modes"),
        ([[1, np.inf], [1, 2]], (1, 1), "infinite"),
        ([[1, np.nan], [1, np.nan]], (1, 1), "Item 1 of mode 1 has no score"),
        ([["a", "b"]], (1, 1), "must hold numbers"),
    ],
)
def test_bad_input_names_its_cause(tensor, clusters, cause):
    with pytest.raises(InputError, match=cause):
        multiway_pam(tensor, clusters)


@given(st.integers(0, 10**6), st.booleans())
def test_exchange_losses_are_those_of_making_each_exchange(seed, has_gaps):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 4, (9 if has_gaps else 1, 3)).astype(float)
    search = ModeSearch(random.normal(size=(9, 3)) * counts, counts, random.normal(size=(9, 3)), 0)
    medoids, others = np.split(random.permutation(9), [random.integers(1, 5)])
    made = [
        [search.assign(np.where(medoids == old, new, medoids)).cost.sum() for old in medoids]
        for new in others
    ]
    assert search.exchange_losses(search.assign(medoids), others) == pytest.approx(np.array(made))


@given(st.integers(0, 10**6))
def test_kept_sums_follow_moving_items(seed):
    random = np.random.default_rng(seed)
    tensor = random.normal(size=(20, 3, 15))
    pools, labels = Pools(tensor), [np.arange(size) % 2 for size in tensor.shape]
    for mode in random.integers(3, size=8):
        labels[mode][random.integers(2, len(labels[mode]))] ^= 1
        assert pools.of(1, labels) == pytest.approx(
            np.einsum("iak,ip,kq->apq", tensor, np.eye(2)[labels[0]], np.eye(2)[labels[2]]).reshape(3, 4)
        )


def test_sampled_candidates_come_close_to_trying_all(monkeypatch):
    tensor, truth = planted((1500, 8, 6), (4, 2, 2), 0.5, 0)
    whole = multiway_pam(tensor, (4, 2, 2), method="paper")
    monkeypatch.setattr(swaps, "MOST_ITEMS_ALL_TRIED", 100)
    sampled, split = (multiway_pam(tensor, (4, 2, 2), method="paper", parts=parts) for parts in (1, 3))
    assert sampled.rmse_m == split.rmse_m == pytest.approx(whole.rmse_m, rel=0.01)
    assert same_partition(sampled.labels[0], truth[0])


def test_a_large_offset_changes_nothing():
    tensor = np.random.default_rng(0).normal(size=(12, 10, 8))
    near, far = (multiway_pam(tensor + offset, (3, 3, 2), method="paper") for offset in (0, 1e7))
    assert medoid_of_each_item(far.medoids, far.labels) == medoid_of_each_item(near.medoids, near.labels)
    assert far.rmse_m == pytest.approx(near.rmse_m)


@pytest.mark.parametrize("method", ["paper", "tbm"])
def test_an_item_between_two_clusters_is_unstable(method):
    random = np.random.default_rng(0)
    tensor = np.array([0, 0, 0, 0, 4, 4, 4, 4, 2.0])[:, None] + random.normal(0, 0.01, (9, 60))
    tensor[8] += np.tile([1, -1], 30) * 3
    if method == "tbm":  # The item would pull its own cluster's mean toward it.
        tensor = np.r_[tensor, tensor[:8].repeat(50, 0)]
    stability = multiway_pam(tensor, (2, 1), method=method).stability[0]
    assert (stability[:8] == 1).all()
    assert 0.3 < stability[8] < 0.7


def test_medoids_become_typical_in_meaning_within_the_slack():
    tensor, _ = planted((40, 6), (2, 2), 1, 0)
    plain = multiway_pam(tensor, (2, 2))
    embeddings = np.random.default_rng(0).normal(1, 1, (40, 5))
    typical = typicality(embeddings, plain.labels[0])
    fits = [multiway_pam(tensor, (2, 2), embeddings={0: embeddings}, slack=slack) for slack in (0, 0.1, 100)]
    for fit, slack in zip(fits, (0, 0.1, 100), strict=True):
        stand_ins = tensor[np.ix_(*medoid_of_each_item(fit.medoids, fit.labels))]
        assert fit.rmse_m == pytest.approx(np.sqrt(np.mean((tensor - stand_ins) ** 2)))
        assert fit.rmse_m <= (1 + slack) * plain.rmse_m + 1e-9
    gains = [typical[fit.medoids[0]].sum() for fit in fits]
    assert (
        gains[0]
        < gains[1]
        <= gains[2]
        == pytest.approx(sum(typical[plain.labels[0] == c].max() for c in (0, 1)))
    )


@pytest.mark.parametrize("shape", [(30, 20), (14, 6, 10), (6, 5, 4, 5)])
def test_completion_learns_interactions(shape):
    random = np.random.default_rng(0)
    truth = 50 + sum(reduce(np.multiply.outer, [random.normal(size=size) for size in shape]) for _ in "12")
    missing = random.random(shape) < 0.4
    partial = np.where(missing, np.nan, truth)
    completion = complete(partial)
    assert (completion.values[~missing] == truth[~missing]).all()
    assert (completion.deviations > 0).tolist() == missing.tolist()
    assert np.sqrt(np.mean((completion.values - truth)[missing] ** 2)) < 0.5 * truth.std()


def test_a_very_large_tensor_is_completed_from_main_effects(monkeypatch):
    monkeypatch.setattr("jurybox.tensor.completion.MOST_CELLS_FOR_FACTORS", 0)
    truth = np.add.outer(np.arange(60.0), np.arange(50.0))
    partial = truth.copy()
    partial[20, 30] = np.nan
    assert complete(partial).values[20, 30] == pytest.approx(50, abs=0.2)
