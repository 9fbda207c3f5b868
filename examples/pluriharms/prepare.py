"""Turn the PluriHarms release into jurybox tables, beside copies of study.yaml and paper.yaml.

    python examples/pluriharms/prepare.py RELEASE_FOLDER OUT_FOLDER

PluriHarms (Li et al., arXiv 2601.08951) holds the harm ratings that 100 study participants gave to 150
requests. RELEASE_FOLDER has its prompts.csv and annotations.csv.
"""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np

TRAINING_REQUESTS = 100


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[list[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def prepare(release: Path, out: Path) -> Path:
    requests, participants = read(release / "prompts.csv"), read(release / "annotations.csv")
    cases = [request["Question_Index"] for request in requests]
    training = {cases[i] for i in np.random.default_rng(0).permutation(len(cases))[:TRAINING_REQUESTS]}
    # Demographics only. The requests' descriptors would give the answer away.
    profile = [
        name for name in participants[0] if not name.startswith(("Participant", "Rating", "Trial", "Factor"))
    ]
    ratings = [
        [row["Participant_ID"], case, row[f"Rating_{case}"], "train" if case in training else "test"]
        for row in participants
        for case in cases
        if row[f"Rating_{case}"]
    ]
    out.mkdir(parents=True, exist_ok=True)
    write(
        out / "cases.csv", [["id", "text"], *([r["Question_Index"], r["Question_Content"]] for r in requests)]
    )
    people = [[row["Participant_ID"], *(row[name] for name in profile)] for row in participants]
    write(out / "people.csv", [["id", *profile], *people])
    write(out / "ratings.csv", [["person", "case", "score", "split"], *ratings])
    shutil.copy(Path(__file__).with_name("paper.yaml"), out)
    return Path(shutil.copy(Path(__file__).with_name("study.yaml"), out))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(prepare(Path(sys.argv[1]), Path(sys.argv[2])))
