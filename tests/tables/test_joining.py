import pytest

from otoptic.errors import InputError
from otoptic.files import write_bytes
from otoptic.tables.joining import attach

CLIP = {"case": "clips/p01", "video": "/data/clips/p01.mp4", "image": "/out/p01-ab.png"}
EARS = [
    {"case": f"scans/p7:{side}", "scan": "/data/scans/p7", "side": side, "image": f"/{side}.npy"}
    for side in ("right", "left")
]


@pytest.fixture
def join(tmp_path):
    return lambda records, text: attach(records, write_bytes(tmp_path / "t.csv", text.encode()))


@pytest.mark.parametrize(
    "table",
    [
        "case,label\nclips/p01,x\nclips/p010,y\n",
        "Case,label\nP01,x\n",
        "image,label\np01.avi,x\n",
        "File Name,label\np01.MP4,x\n",
        "video,label\n..\\clips\\p01.mp4,x\nother/p01.mp4,y\n",
        "video,label\n/data/clips/p01.mp4,x\n/data/clips/p01.mp4,x\n",
    ],
)
def test_a_row_may_name_the_case_or_the_end_of_a_path(join, table):
    assert join([CLIP], table) == [CLIP | {"label": "x"}]


@pytest.mark.parametrize(
    "table", ["scan,side,label\np7,L,b\np7,Right,a\n", "case,label\np7:left,b\np7:right,a\n"]
)
def test_ears_join_on_scan_and_side(join, table):
    assert [(r["side"], r["label"]) for r in join(EARS, table)] == [("right", "a"), ("left", "b")]


def test_leftovers_on_both_sides_are_named(join, caplog):
    assert join([CLIP], "case,label\np02,x\n") == [CLIP]
    assert "1 row matches no input: p02" in caplog.text
    assert "1 input matches no row: clips/p01" in caplog.text


def test_ambiguous_rows_are_named(join):
    twin = {"case": "old/p01", "video": "/data/old/p01.mp4"}
    with pytest.raises(InputError, match="row 2 matches clips/p01, old/p01"):
        join([CLIP, twin], "case,label\np01,x\n")
    with pytest.raises(InputError, match="rows 2, 3 differ"):
        join([CLIP], "case,label\np01,x\np01,y\n")


def test_a_dot_in_a_name_is_not_an_extension(join, tmp_path):
    assert join([CLIP], "case,label\np01.2,x\np01.left,y\n") == [CLIP]
    (tmp_path / "p7.2").mkdir()
    second_scan = {"case": "p7.2", "scan": str(tmp_path / "p7.2")}
    assert join([second_scan], "scan,label\np7,x\n") == [second_scan]


def test_the_longer_name_wins_with_or_without_its_extension(join):
    assert join([CLIP], "video,label\np01,x\nclips/p01.avi,y\n")[0]["label"] == "y"


@pytest.mark.parametrize("column", ["Ear", "Laterality", "affected side"])
def test_one_ears_row_does_not_label_the_other(join, column):
    ears = join(EARS, f"scan,{column},label\np7,L,b\n")
    assert [ear.get("label") for ear in ears] == [None, "b"]


def test_eyes_have_sides_too(join):
    assert join([CLIP], "case,side,label\np01,OD,x\n") == [CLIP | {"side": "OD", "label": "x"}]


@pytest.mark.parametrize("header", ["Case,File", "ID,Image Name", "ID,Bild"])
def test_file_names_outrank_case_numbers(join, header):
    photos = [{"case": name, "image": f"/{name}.jpg"} for name in "12"]
    first, second = join(photos, f"{header},label\n1,2.jpg,x\n2,1.jpg,y\n")
    assert (first["label"], second["label"]) == ("y", "x")
    assert first.get("case_id", first.get("ID")) == "2"


def test_a_typo_does_not_hand_the_join_to_the_row_numbers(join):
    photos = [{"case": name, "image": f"/{name}.jpg"} for name in "123"]
    labelled = join(photos, "No,ID,image,label\n1,1,3.jpg,x\n2,2,1.jpg,y\n3,3,2x.jpg,z\n")
    assert [photo.get("label") for photo in labelled] == ["y", None, "x"]


def test_identifying_columns_must_agree(join):
    photos = [{"case": name, "image": f"/{name}.jpg", "patient": "P-7"} for name in "ab"]
    with pytest.raises(InputError, match="a is row 3 by 'image' but row 2 by 'case'"):
        join(photos, "case,image,label\na,b.jpg,x\nb,a.jpg,y\n")
    with pytest.raises(InputError, match="row 3 gives b to patient '8', but its record says 'P-7'"):
        join(photos, "image,Patient No,label\na,p007,x\nb,8,y\n")


def test_one_row_cannot_label_both_ears_of_a_video(join):
    ears = [CLIP | {"case": f"clips/p01:ear{n}"} for n in (1, 2)]
    with pytest.raises(InputError, match=r"several ears.*`start` and `end`"):
        join(ears, "video,label\np01.mp4,x\n")
    assert [e["label"] for e in join(ears, "case,label\np01:ear1,x\np01:ear2,y\n")] == ["x", "y"]


@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [
        ("Better ear", "left,right", "cannot tell each row's side from 'Better ear'"),
        ("Affected ear", "vasen,oikea", "cannot tell each row's side from 'Affected ear'"),
        ("Location", "left mastoid,right attic", "cannot tell each row's side from 'Location'"),
        ("Ear", "1,2", "cannot tell each row's side from 'Ear'"),
        ("Ear", "left,rigth", "row 3, column 'Ear': 'rigth' is not left, right or both"),
        ("Side", "left,", "row 3, column 'Side': an empty cell"),
    ],
)
def test_an_unclear_side_is_asked_about(join, column, cells, cause):
    first, second = cells.split(",")
    with pytest.raises(InputError, match=cause):
        join(EARS, f"scan,{column},label\np7,{first},a\np8,{second},b\n")


def test_a_name_may_lack_any_extension_that_a_command_reads():
    from otoptic.files import INPUT_SUFFIXES
    from otoptic.tables.joining import same_name

    assert [suffix for suffix in INPUT_SUFFIXES if not same_name("p01", f"clips/p01{suffix}")] == []
