"""Small studies written to disk, as a user would write them."""

import csv

import PIL.Image
import PIL.ImageDraw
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
    settings |= {
        "lora_layers": 1,
        "lora_modules": [],
        "lora_rank": 8,
        "word_dropout": 0,
        "opening": "Score: ",
    }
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


def image_study(folder, backbone, side, **train):
    """A disc goes from blue to red over 30 cases. Its rating rises from 1 to 6, and kind people add 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for n in range(30):
        picture, margin = PIL.Image.new("RGB", (side, side), "white"), side * (n % 3) / 16
        PIL.ImageDraw.Draw(picture).ellipse([margin, margin, side - margin, side], (8 * n, 40, 240 - 8 * n))
        picture.save(folder / f"{n}.png")
    spec = {"criteria": {"red": "How red is it?"}, "range": [1, 7], "history": 1}
    spec |= {name: f"{name}.csv" for name in ("cases", "people", "ratings")}
    ratings = [
        (p, n, 1 + n // 5 + p % 2, "test" if n % 5 == 2 else "train") for p in range(6) for n in range(30)
    ]
    return write_study(
        folder,
        spec | {"train": {"backbone": backbone, "validation": 0.3} | train},
        cases=[("id", "image"), *((n, f"{n}.png") for n in range(30))],
        people=[("id", "mood"), *((p, "kind" if p % 2 else "harsh") for p in range(6))],
        ratings=[("person", "case", "score", "split"), *ratings],
    )
