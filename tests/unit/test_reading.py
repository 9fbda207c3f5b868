from datetime import date

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jurybox import InputError, load_spec
from jurybox.sources import TableFile
from jurybox.study import load_study
from jurybox.tables import Table
from tests.studies import write_study


def read(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    table = Table.read(tmp_path / name, ["id", "score"])
    return table.ids(), np.nan_to_num(table.numbers("score"), nan=-1).tolist()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("id,score\n007,1.5\n7,\nNA,3", "t.csv"),
        ("\ufeffid,score\r\n007,1.5\r\n7,\r\nNA,3\r\n", "t.csv"),
        ('"id", "score"\n"007", "1,5"\n"7", \n"NA", 3\n', "t.csv"),
        ("id;score\n007;1,5\n7;\nNA;3\n", "t.csv"),
        (" ID \t Score\n007\t 1.5\n 7\tN/A\nNA\t3\n", "t.tsv"),
        ("Scores, March\n\nid,score,\n007,1.5,\n\n,,\n7,,\nNA,3,\n\n", "t.CSV"),
        ('{"id": "007", "score": 1.5}\n\n{"id": 7}\n{"id": "NA", "score": "3"}\n', "t.jsonl"),
        ('[{"id": "007", "score": 1.5}, {"id": 7.0, "score": null}, {"id": "NA", "score": 3}]', "t.json"),
    ],
)
def test_files_as_people_save_them(tmp_path, content, name):
    assert read(tmp_path, content, name) == (["007", "7", "NA"], [1.5, -1, 3])


def test_typed_ids_and_line_breaks(tmp_path):
    pq.write_table(
        pa.table({"id": [7.0, 8.5], "kind": pa.array(["x", "y"]).dictionary_encode()}), tmp_path / "t.parquet"
    )
    table = Table.read(tmp_path / "t.parquet", ["id"])
    assert (table.ids(), table.texts("kind")) == (["7", "8.5"], ["x", "y"])
    assert read(tmp_path, 'id,score\r\n"a\r\nb, ""c""",1\r\n') == (['a\nb, "c"'], [1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("id,score\n", "no rows"),
        ("id,scroe\na,1\n", "Did you mean 'scroe'"),
        ("id,score,Score\na,1,2\n", "two columns named 'score'"),
        ("Title\nid,score\na,1\n\nb,high\n", "row 5, column 'score': 'high' is not a number"),
        ("id,score\n \n,,\na,x\n \n", "row 4, column 'score'"),
        ('id,score\na,"1,234"\n', "thousands or decimals"),
        ("id,score\na,1\na,2\n", "'a' is already in row 2"),
        ("id,score\n,1\n", "row 2, column 'id': the cell is empty"),
        ('id,score\na,"1\nb,2\n', "row 2 opens with a quote"),
        ('id\tscore\n"Great\t1\nbad\t2\na 12" pizza\t3\n', "row 2 opens with a quote"),
        ("id,score\na,1\nb,1,2\n", "row 3"),
        ("id,score\ncafé,1\n".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_bad_files_name_the_place(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("critera: {}", "unknown key 'critera'. Did you mean 'criteria'"),
        ("vote: {oponents: 4}", "vote: unknown key 'oponents'. Did you mean 'opponents'"),
        ("judges: {j: {provider: lab, model: m}}", "unknown provider 'lab'"),
        ("judges: {j: {model: m}}", "either 'provider' and 'model', or 'local'"),
        ("judges: {j: {local: a}, j: {local: b}}", "'j' is given twice"),
        ("vote: {judges: [nobody]}", "unknown judge 'nobody'"),
        ("range: [5, 1]", "low end comes first"),
        ("budget_usd: .nan", "budget_usd"),
        ("- a list", "is not a spec"),
    ],
)
def test_bad_specs_name_the_key(tmp_path, text, cause):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_spec(tmp_path / "s.yaml")


def test_a_pasted_key_is_not_echoed(tmp_path):
    (tmp_path / "s.yaml").write_text("providers: {lab: {api_key_env: gsk_secret1}}")
    with pytest.raises(InputError, match="api_key_env") as refusal:
        load_spec(tmp_path / "s.yaml")
    assert "secret" not in str(refusal.value)


def test_names_stay_text_and_paths_follow_the_spec(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "criteria: {no: Is it?, 007: Or?}\ncases: c.csv\nbudget_usd: 1e2\nvote:\n"
    )
    spec = load_spec(tmp_path / "s.yaml")
    assert (list(spec.criteria), spec.cases.file, spec.budget_usd) == (["no", "007"], tmp_path / "c.csv", 100)
    assert spec.vote.opponents == 20


@pytest.mark.parametrize(
    ("rating", "cause"),
    [
        (("ann", "c9", 5, "train"), "unknown case 'c9'"),
        (("bob", "c2", 5, "train"), "unknown person 'bob'"),
        (("ann", "c2", 101, "train"), "outside the spec's range"),
        (("ann", "c2", 5, "dev"), "not 'train', 'validation' or 'test'"),
        (("ann", "c1", 5, "test"), "already in row 2"),
    ],
)
def test_bad_ratings_are_found_before_any_work(tmp_path, rating, cause):
    path = write_study(
        tmp_path,
        {"criteria": {"c": "?"}, "cases": "cases.csv", "people": "people.csv", "ratings": "ratings.csv"},
        cases=[("id", "text"), ("c1", "one"), ("c2", "two")],
        people=[("id",), ("ann",)],
        ratings=[("person", "case", "score", "split"), ("ann", "c1", 1, "train"), rating],
    )
    with pytest.raises(InputError, match=f"row 3.*{cause}"):
        load_study(load_spec(path), "train")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = [
        ["Scores"],
        [],
        [None, " ID", "Score", "day"],
        [None, "007", 1.5, date(2020, 1, 2)],
        [],
        [None, 7],
        [None, "NA", 3],
    ]
    book = workbook(path := tmp_path / "t.xlsx", notes=[["Read me"]], data=rows)
    book["data"].merge_cells("A1:D1")
    book["data"]["D6"] = date(2020, 1, 3)
    book["data"].merge_cells("D6:D7")
    book.save(path)
    assert read(tmp_path, path.read_bytes(), "t.xlsx") == (["007", "7", "NA"], [1.5, -1, 3])
    assert Table.read(path, ["id"]).texts("day") == ["2020-01-02", "2020-01-03", "2020-01-03"]
    with pytest.raises(InputError, match="sheet 'data', row 4, column 'day'"):
        Table.read(path, ["id"]).numbers("day")
    workbook(path, one=rows, two=[["id", "score", "more"], ["x", "#DIV/0!"]])
    with pytest.raises(InputError, match="sheet 'one' or 'two'"):
        Table.read(path, ["id", "score"], ["more"])
    with pytest.raises(InputError, match="'#DIV/0!' is not a number"):
        Table.read(TableFile(path, sheet="two"), ["id"]).numbers("score")
    with pytest.raises(InputError, match="Cannot read"):
        read(tmp_path, "id,score", "t.xlsx")


def test_users_name_their_own_columns(tmp_path):
    def study(**changes):
        spec = {
            "criteria": {"c": "?"},
            "cases": {"file": "t.xlsx", "columns": {"id": "Post", "text": "body"}},
        }
        spec["ratings"] = {"file": "r.csv", "columns": {"case": "post", "score": "Stars"} | changes}
        return load_study(
            load_spec(write_study(tmp_path, spec, r=[("post", "stars", "score"), ("7", 4, 999)])), "train"
        )

    workbook(tmp_path / "t.xlsx", posts=[["Title"], ["post", "Body", "text"], [7, "one", "other"]])
    assert (study().cases["7"].text, study().ratings[0].score) == ("one", 4)
    with pytest.raises(InputError, match="Did you mean 'split'"):
        study(spilt="stars")
    with pytest.raises(InputError, match="row 2, column 'stars': '4' is not 'train'"):
        study(split="stars")
