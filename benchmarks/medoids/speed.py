"""One start beside the every-swap reference on HANNA, and beside FasterPAM on a large tensor's unfoldings."""

from functools import partial

import kmedoids
import numpy as np

from benchmarks.medoids import hanna, planted
from benchmarks.timing import best_time
from jurybox import multiway_pam
from jurybox.tensor.modes import unfold
from tests.every_swap import every_swap_pam, loss


def faster_pam(tensor: np.ndarray, kind: type) -> list[kmedoids.KMedoidsResult]:
    """With squared distances from one matrix product, which is the quickest way to get them."""
    fits, tensor = [], tensor.astype(kind, copy=False)
    for mode in range(tensor.ndim):
        slices = unfold(tensor, mode)
        products = slices @ slices.T
        distances = np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0)
        fits.append(kmedoids.fasterpam(distances, 5, random_state=0))
    return fits


def on_hanna() -> None:
    tensor = hanna()
    slow, (_, _, rmse) = best_time(lambda: every_swap_pam(tensor, (5, 5, 5)), 2)
    print(f"HANNA, every swap: {slow:.2f} s, RMSE-M {rmse:.4f}")
    for method, repeats in (("paper", 20), ("pam", 2), ("tbm", 2)):
        seconds, fit = best_time(partial(multiway_pam, tensor, (5, 5, 5), method=method), repeats)
        print(
            f"HANNA, {method}: {seconds:.4f} s ({slow / seconds:.0f}x), "
            f"RMSE-M {fit.rmse_m:.4f}, RMSE-C {fit.rmse_c:.4f}"
        )
    errors = [multiway_pam(tensor, (5, 5, 5), seed=seed).rmse_m for seed in range(10)]
    print(f"HANNA, pam, ten seeds: RMSE-M {min(errors):.4f} to {max(errors):.4f}")


def beside_faster_pam(label: str, tensor: np.ndarray) -> None:
    seconds, fit = best_time(partial(multiway_pam, tensor, (5, 5, 5), method="paper"))
    print(f"{label}, one start: {seconds:.2f} s, RMSE-M {fit.rmse_m:.4f}")
    for kind in (np.float64, np.float32):
        seconds, fits = best_time(partial(faster_pam, tensor, kind))
        error = loss(tensor, [fit.medoids for fit in fits], [fit.labels for fit in fits]) / tensor.size
        print(f"{label}, FasterPAM in {kind.__name__}: {seconds:.2f} s, RMSE-M {error**0.5:.4f}")


if __name__ == "__main__":
    beside_faster_pam("2,000 x 200 x 100", planted((2000, 200, 100)))
    on_hanna()
