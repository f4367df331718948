import pandas as pd
import polars as pl
import pytest

from otoptic.errors import InputError
from otoptic.files import write_bytes
from otoptic.tables.inputs import expand_folder, gather


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("study/clips/p1.mp4", "study/clips/e\u0301.mp4"):
        write_bytes(name, b"")


def test_a_path_becomes_a_record_and_a_missing_one_an_error(tmp_path):
    errors = []
    records = list(gather(["absent.mp4", "study/clips/p1.mp4"], "video", errors.append))
    assert records == [{"case": "study/clips/p1", "video": str(tmp_path / "study/clips/p1.mp4")}]
    assert [str(error) for error in errors] == ["absent.mp4: No such file or directory"]


def test_manifest_paths_are_relative_to_the_table_however_they_are_spelled(tmp_path):
    write_bytes("study/t.CSV", "File Name;Patient\nclips\\p1.mp4;007\nclips/é.mp4;8\n".encode())
    first, second = gather(["study/t.CSV"], "video")
    assert (first["video"], first["Patient"]) == (str(tmp_path / "study/clips/p1.mp4"), "007")
    assert second == {
        "case": "clips/é",
        "video": str(tmp_path / "study/clips/e\u0301.mp4"),
        "Patient": "8",
    }


def test_a_manifest_may_name_cases_and_frames():
    write_bytes("t.csv", b"Case,Video,Frame\nx,study/clips/p1.mp4,3\ny,,4\n")
    errors = []
    [record] = gather(["t.csv"], "image", errors.append)
    assert (record["case"], record["frame"]) == ("x", 3)
    assert "entry 2 has no path" in str(errors[0])


def test_a_table_without_paths_lists_its_columns():
    write_bytes("t.csv", b"a,b\n1,2\n")
    with pytest.raises(InputError, match=r"no column 'video' or .*the columns are a, b"):
        list(gather(["t.csv"], "video"))


def test_a_folder_expands_to_the_cases_that_its_files_would_have():
    [folder] = gather(["study/"], "video")
    assert expand_folder(folder, "video", [".mp4"])[1:] == list(
        gather(["study/clips/p1.mp4"], "video")
    )


def test_a_missing_file_is_not_replaced_by_a_namesake_in_the_current_folder(tmp_path):
    write_bytes("clips/p2.mp4", b"")
    write_bytes("study/t.csv", b"video\nclips/p2.mp4\nclips/p1.mp4\n")
    assert next(gather(["study/t.csv"], "video"))["video"] == str(tmp_path / "study/clips/p2.mp4")
    write_bytes("study/t.csv", b"video\nclips/p2.mp4\n")
    assert next(gather(["study/t.csv"], "video"))["video"] == str(tmp_path / "clips/p2.mp4")


def test_a_file_of_records_never_takes_a_missing_path_from_the_current_folder(tmp_path):
    write_bytes("clips/p2.mp4", b"another patient's")
    write_bytes("study/r.jsonl", b'{"video": "clips/p1.mp4"}\n{"video": "clips/p2.mp4"}\n')
    found = [record["video"] for record in gather(["study/r.jsonl"], "video")]
    assert found == [str(tmp_path / "study/clips" / name) for name in ("p1.mp4", "p2.mp4")]


def test_inputs_may_be_one_or_many_and_none_is_not_stdin():
    path = "study/clips/p1.mp4"
    expected, columns = list(gather([path], "video")), {"video": [path]}
    for inputs in (
        path,
        iter([path]),
        {"video": path},
        columns,
        pl.DataFrame(columns),
        pd.DataFrame(columns),
    ):
        assert list(gather(inputs, "video")) == expected
    assert list(gather([], "video")) == []


@pytest.mark.parametrize(
    ("column", "cell"), [("Operated Ear", "Lt."), ("Seite", "links"), ("ear", "Left (AS)")]
)
def test_a_scans_side_is_found_under_any_usual_name(column, cell):
    row = {"scan": "study", column: cell, "ear_id": "e1", "tympanogram": "Ad"}
    for inputs in (row, pl.DataFrame([row])):
        assert [record["side"] for record in gather(inputs, "scan")] == ["left"]


@pytest.mark.parametrize("cell", ["AS", "AD", "A.S.", "OS", "LE"])
def test_a_side_in_latin_under_any_other_name_is_asked_about(cell):
    row = {"scan": "study", "Location": cell, "diagnosis": "cholesteatoma"}
    for inputs in (row, pl.DataFrame([row])):
        with pytest.raises(InputError, match="side from 'Location'"):
            list(gather(inputs, "scan"))


def test_a_tympanogram_or_a_diagnosis_is_no_side():
    row = {"scan": "study", "Tympanogram": "AS", "curve": "Ad", "diagnosis": "OS", "arm": "B"}
    assert "side" not in next(gather(row, "scan"))
