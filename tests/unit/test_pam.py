import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jurybox import InputError, multiway_pam
from jurybox.tensor.completion import complete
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
