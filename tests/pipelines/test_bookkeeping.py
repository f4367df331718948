"""Listing a sheet's files, noticing changes, going on after failures, and the derived tables."""

import os
from collections import Counter
from pathlib import Path

import pytest

from otoptic.errors import InputError, UsageError
from otoptic.phantoms.clips import write_clip
from otoptic.tables import read_table, write_csv
from otoptic_pipelines import derived, each_case
from otoptic_pipelines.listing import listed_cases
from otoptic_pipelines.losses import load
from otoptic_pipelines.staging import stage


def files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def staged(folder, rows, **variables):
    given = {"DATA": str(folder / "data"), "LABELS": str(write_csv(folder / "ears.csv", rows))}
    stage("otoxnet", given | variables, folder / "out")
    return load(folder / "out/inputs.jsonl")


def test_rows_find_their_files_by_path_or_by_name(tmp_path):
    files(tmp_path, "a/p1.mp4", "b/p1.mp4", "b/007.MOV", "b/007.json", "c/frames/1.png", "a/x.avi")
    names = ["a\\p1.mp4", "b/p1", "7", "frames", "lost.mp4"]
    found = listed_cases(read_table({"File name": names}), tmp_path, "video")
    assert [each["case"] for each in found] == ["a/p1", "b/p1", "b/007", "c/frames", "lost"]
    assert [Path(each["video"]).exists() for each in found] == [True] * 4 + [False]
    with pytest.raises(InputError, match="matches a/p1, b/p1"):
        listed_cases(read_table({"video": ["p1"]}), tmp_path, "video")


def test_the_folder_and_not_the_sheets_own_says_which_pictures(tmp_path):
    files(tmp_path, "images/1.jpg", "cropped/images/1.jpg", "other/2.jpg")
    table = read_table(write_csv(tmp_path / "eyes.csv", [{"image": "images/1.jpg"}]))
    for folder in ("cropped", "images", "other"):
        (case,) = listed_cases(table, tmp_path / folder, "image")
        assert Path(case["image"]).is_relative_to(tmp_path / folder)
        assert Path(case["image"]).exists() == (folder != "other")


def test_stretches_and_sides_are_cases_of_their_own(tmp_path):
    files(tmp_path, "p1.mp4", "p1.zip")
    table = read_table({"video": ["p1"] * 2, "Start": ["0:00", "0:20"], "End": ["20", None]})
    assert [c["case"] for c in listed_cases(table, tmp_path, "video")] == ["p1:0-20", "p1:20-end"]
    table = read_table({"scan": ["p1.zip"], "Affected ear": ["Bilateral"]})
    assert [c["side"] for c in listed_cases(table, tmp_path, "scan")] in (
        ["right", "left"],
        ["left", "right"],
    )


def test_a_swap_is_noticed_whatever_the_dates_and_nothing_else_is(tmp_path):
    data = files(tmp_path / "data", "a.mp4", "b.mp4", "c.mp4")
    rows = [{"video": name, "label": "normal"} for name in "abc"]
    before, written = staged(tmp_path, rows), (tmp_path / "out/inputs.jsonl").stat().st_mtime_ns
    (data / "c.mp4").touch()
    files(data, "unlisted.mp4")
    staged(tmp_path, [rows[0] | {"label": "effusion"}, *rows[1:]])
    assert (tmp_path / "out/inputs.jsonl").stat().st_mtime_ns == written
    for name, content in (("a.mp4", "b.mp4"), ("b.mp4", "a.mp4")):
        dates = (data / name).stat()
        (data / name).write_text(content)
        os.utime(data / name, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert [a == b for a, b in zip(before, staged(tmp_path, rows), strict=True)] == [
        False,
        False,
        True,
    ]


def test_a_few_cases_may_fail_and_many_may_not(tmp_path):
    files(tmp_path / "data", *(f"{name}.mp4" for name in "abcd"))
    rows = [{"video": name, "label": "normal"} for name in "abcdef"] + [{"video": "g"}]
    with pytest.raises(InputError, match=r"2 of 6 cases failed: e \(no such file\).*MAX_FAILED"):
        staged(tmp_path, rows)
    assert len(staged(tmp_path, rows, MAX_FAILED="0.4")) == 4
    assert [each["case"] for each in load(tmp_path / "out/unlabelled.jsonl")] == ["g"]


def test_only_a_changed_case_is_processed_again(tmp_path, monkeypatch):
    for seed, name in enumerate("ab"):
        write_clip(tmp_path / f"data/{name}.mp4", seed=seed, frames=6, size=(160, 120))
    files(tmp_path / "data", "c.mp4")
    rows, ran, run = [{"video": name, "label": "normal"} for name in "abc"], [], each_case._run

    def noting(command, records):
        ran.append([record["case"] for record in records])
        return run(command, records)

    def frames(*options):
        staged(tmp_path, rows)
        monkeypatch.chdir(tmp_path / "out")
        command = ["oto-frames", "--every", "9", *options]
        each_case.run_on_each(Path("inputs.jsonl"), Path("frames.jsonl"), command, None, 0.5)
        return [record["case"] for record in load(Path("frames.jsonl"))]

    monkeypatch.setattr(each_case, "_run", noting)
    assert frames() == ["a", "b"]
    assert [(f["case"], f["status"]) for f in load(Path("frames.failed.jsonl"))] == [
        ("c", "unreadable")
    ]
    write_clip(tmp_path / "data/c.mp4", frames=6, size=(160, 120))
    assert frames() == ["a", "b", "c"] and ran == [["a", "b", "c"], ["c"]]
    with pytest.raises(InputError, match="could not go on"):
        frames("--no-such-option")


def test_sites_are_dealt_as_in_the_paper_and_by_patient():
    sites = ["A"] * 200 + ["B"] * 120 + ["C"] * 20
    cases = [
        {"case": f"e{n}", "patient": f"p{n // 2}", "site": site, "label": "bf"[n // 2 % 2]}
        for n, site in enumerate(sites)
    ]
    dealt = derived.with_parts(cases, "Site", "label", "a", "B")
    assert Counter((c["site"], c[derived.PART]) for c in dealt if c["label"] == "f") == {
        ("A", "train"): 90,
        ("A", "mixed-site"): 10,
        ("B", "validation"): 18,
        ("B", "single-site"): 36,
        ("B", "mixed-site"): 6,
        ("C", "mixed-site"): 10,
    }
    assert len({(c["patient"], c[derived.PART]) for c in dealt}) == 170
    assert derived.with_parts(cases[::-1], "site", "label", "A", "B") == dealt[::-1]
    with pytest.raises(UsageError, match="the sites are A, B, C"):
        derived.with_parts(cases, "site", "label", "D", "")
