"""Turn the iNews release into jurybox tables, beside a copy of study.yaml.

iNews (Hu and Collier, 2025) holds readers' ratings of how news posts made them feel. This importer was
written from a second-hand description of its columns, and has not met the real files.
"""

import argparse
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from jurybox import InputError
from jurybox.tables import Table

SPLITS = {
    "train.csv": "train",
    "dev.csv": "validation",
    **{f"test_{kind}_public.csv": "test" for kind in ("personalization", "generalization", "cold_start")},
}
CRITERIA = {"V": "valence", "A": "arousal", "D": "dominance"}
TEXTS = ("Message", "Link.Text", "Description")


def prepare(release: Path, out: Path, personas: Path | None = None, images: Path | None = None) -> Path:
    texts: dict[str, str] = {}
    ratings: dict[tuple[str, str, str], tuple[float, str]] = {}
    for name, split in SPLITS.items():
        table = Table.read(release / name, ["Post_ID", "Annotator_ID", *CRITERIA, *TEXTS])
        people, posts = table.texts("Annotator_ID"), table.texts("Post_ID")
        for post, *parts in zip(posts, *(table.texts(own, optional=True) for own in TEXTS), strict=True):
            texts[post] = texts.get(post) or "\n".join(
                dict.fromkeys(part for part in parts if part not in ("", "NA"))
            )
        for column, criterion in CRITERIA.items():
            # A rating that two files hold takes the later one's split, so no test rating is trained on.
            for person, post, score in zip(people, posts, table.numbers(column).tolist(), strict=True):
                ratings[person, post, criterion] = score, split
    pictures = {path.stem: str(path.absolute()) for path in sorted(images.iterdir())} if images else {}
    cases = [{"id": post, "text": text, "image": pictures.get(post, "")} for post, text in texts.items()]
    cases = [case for case in cases if case["text"] or case["image"]]
    if len(cases) < len(texts):
        print(f"{len(texts) - len(cases)} posts have no text or image, and are left out with their ratings.")
    kept, profiles = {case["id"] for case in cases}, read_personas(personas) if personas else {}
    unknown = dict.fromkeys(next(iter(profiles.values()), {}), "")
    columns = ("person", "case", "criterion", "score", "split")
    tables = {
        "cases": cases,
        "people": [
            {"id": name} | profiles.get(name, unknown) for name in sorted({key[0] for key in ratings})
        ],
        "ratings": [
            dict(zip(columns, key + own, strict=True)) for key, own in ratings.items() if key[1] in kept
        ],
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), out / f"{name}.csv")
    return Path(shutil.copy(Path(__file__).with_name("study.yaml"), out))


def read_personas(path: Path) -> dict[str, dict[str, str]]:
    table = Table.read(path, ["Annotator_ID"])
    columns = {name: table.texts(name, optional=True) for name in table.data.column_names}
    if given := columns.keys() & {"Post_ID", *CRITERIA}:
        raise InputError(f"{path} has {', '.join(sorted(given))}. Keep only what describes the person.")
    table.require_unique(people := columns.pop("Annotator_ID"), "Annotator_ID")
    return {person: {name: own[row] for name, own in columns.items()} for row, person in enumerate(people)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "release", type=Path, help="the folder of train.csv, dev.csv and the three test files"
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--personas", type=Path, help="the gated profiles: one row for each Annotator_ID")
    parser.add_argument("--images", type=Path, help="a folder of screenshots, each named by its Post_ID")
    try:
        print(prepare(**vars(parser.parse_args())))
    except (InputError, OSError) as error:
        parser.exit(2, f"{error}\n")
