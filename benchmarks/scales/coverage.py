"""How often 95% intervals hold the true rating, on simulated votes."""

from tests.simulated_tables import answers, contest, coverage, personal

SETTINGS = {
    "12 items, independent votes": (contest, 200, {}),
    "3 items": (contest, 400, {"items": 3, "pairs": 100}),
    "300 items, 10 votes each": (contest, 20, {"items": 300, "pairs": 1500}),
    "5,000 items, 20 votes each": (contest, 2, {"items": 5000, "pairs": 50_000}),
    "a third are ties": (contest, 200, {"ties": 0.5}),
    "soft votes": (contest, 200, {"soft": True}),
    "5 independent judges": (contest, 200, {"judges": 5}),
    "5 judges share half of their noise": (contest, 200, {"judges": 5, "shared": 0.5}),
    "5 judges share all of their noise": (contest, 200, {"judges": 5, "shared": 1}),
    "the same, 300 items": (contest, 20, {"items": 300, "pairs": 1500, "judges": 5, "shared": 1}),
    "the same, 5 items": (contest, 300, {"items": 5, "pairs": 200, "judges": 5, "shared": 1}),
    "the same, 3 items": (contest, 300, {"items": 3, "pairs": 100, "judges": 5, "shared": 1}),
    "5 judges, 40 questions": (contest, 200, {"pairs": 1500, "judges": 5, "shared": 0.7, "questions": 40}),
    "5 judges, 8 questions": (contest, 200, {"judges": 5, "shared": 0.7, "questions": 8}),
    "people by cases, 2 calls an object": (personal, 20, {"votes": 2}),
    "people by cases, 10 calls an object": (personal, 20, {"votes": 10}),
    "10,000 objects, 5 calls each": (personal, 2, {"people": 100, "cases": 100, "votes": 5}),
    "answerers, 40 questions": (answers, 200, {"answerers": True}),
    "answerers, 6 questions": (answers, 200, {"answerers": True, "questions": 6}),
}

if __name__ == "__main__":
    for name, (simulate, repeats, settings) in SETTINGS.items():
        print(f"{name}: {coverage(simulate, repeats, **settings):.1%}", flush=True)
