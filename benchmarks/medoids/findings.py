"""How often a report on unbiased, simulated judges has any finding. The stated rate is 5%."""

from jurybox.audit.findings import is_bias
from tests.simulated_judges import audit_of, unbiased

DRAWS = 300
SETTINGS = {
    "50 x 6 x 5": {},
    "20 x 3 x 2": {"shape": (20, 3, 2)},
    "10 x 4 x 3": {"shape": (10, 4, 3)},
    "40 x 10 x 20": {"shape": (40, 10, 20)},
    "50 x 6 x 5, on five grades": {"grades": True},
    "100 x 4 x 5, mostly pass": {"shape": (100, 4, 5), "passes": True},
    "30 x 1 x 10, mostly pass": {"shape": (30, 1, 10), "passes": True},
    "200 x 4 x 5, three judges 97% missing": {"shape": (200, 4, 5), "missing": [0, 0, 0.97, 0.97, 0.97]},
    "50 x 6 x 5, heavy tails": {"heavy": True},
    "50 x 6 x 5, 60% missing": {"missing": 0.6},
}

if __name__ == "__main__":
    for label, settings in SETTINGS.items():
        alarms = sum(any(map(is_bias, audit_of(*unbiased(seed, **settings)))) for seed in range(DRAWS))
        print(f"{label}: {alarms / DRAWS:.1%} of {DRAWS} reports", flush=True)
