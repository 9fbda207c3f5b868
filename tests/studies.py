"""Small studies written to disk, as a user would write them."""

import csv

import yaml


def write_study(folder, spec, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    (folder / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return folder / "study.yaml"


def api_judges(url, *names, **limits):
    return {
        "providers": {"lab": {"api_base": url, **limits}},
        "judges": {name: {"provider": "lab", "model": f"openai/{name}"} for name in names},
        "criteria": {"worth": "How good is it?"},
        "range": [0, 100],
    }


def fill_study(folder, spec, questions=3, answerers=2):
    """The answer of answerer a to question q deserves 10 a + q."""
    answers = [
        (f"q{q}", f"a{a}", f"quality {10 * a + q}") for q in range(questions) for a in range(answerers)
    ]
    return write_study(
        folder,
        spec | {"fill": {"questions": "questions.csv", "answers": "answers.csv"}},
        questions=[("id", "text"), *((f"q{q}", f"Question {q}?") for q in range(questions))],
        answers=[("question", "answerer", "text"), *answers],
    )


def rated_study(folder, backbone, criteria=("worth",), **train):
    """Good cases get 60 more than bad ones, and kind people add 30. Later criteria are the reverse."""
    things = ["food", "wine", "staff"]
    cases = [(f"{word}-{n}", f"{n} {things[n % 3]} {word}") for word in ("good", "bad") for n in range(12)]
    people = [(f"p{n}", "kind" if n % 2 else "harsh") for n in range(4)]
    ratings = [
        (
            person,
            case,
            criterion,
            100 - score if turn else score,
            "test" if case[-2:] in ("10", "11") else "train",
        )
        for turn, criterion in enumerate(criteria)
        for person, mood in people
        for case, text in cases
        for score in [5 + 60 * text.endswith("good") + 30 * (mood == "kind")]
    ]
    settings = {"backbone": backbone, "targets": "ratings", "learning_rate": 0.01, "validation": 0.3}
    spec = {
        "criteria": {name: f"How is it? {name}" for name in criteria},
        "cases": "cases.csv",
        "people": "people.csv",
        "ratings": "ratings.csv",
        "pairs": "pairs.csv",
        "history": 2,
        "train": settings | {"sft_epochs": 6, "bpo_epochs": 3} | train,
    }
    return write_study(
        folder,
        spec,
        cases=[("id", "text"), *cases],
        people=[("id", "mood"), *people],
        pairs=[("person", "case"), *(rating[:2] for rating in ratings if rating[-1] == "test")],
        ratings=[("person", "case", "criterion", "score", "split"), *ratings],
    )
