"""How often `auto` finds the planted counts in the tensor block model's published setting."""

from benchmarks.medoids import planted
from jurybox import multiway_pam

if __name__ == "__main__":
    fits = (multiway_pam(planted((40, 40, 40), 4, 4, seed), method="paper") for seed in range(20))
    print(f"4, 4, 4 in {sum([*map(len, fit.medoids)] == [4, 4, 4] for fit in fits)} of 20 draws")
