"""The four pipelines, from phantoms to a report, with as few and as small runs as will do."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import openpyxl
import pytest

from otoptic.images import write_image
from otoptic.nifti import write_nifti
from otoptic.phantoms.eardrums import draw_eardrum
from otoptic.phantoms.examinations import write_examination
from otoptic.phantoms.studies import write_corneas, write_scans, write_videos
from otoptic.report.flow import flow_of
from otoptic.stats import compare
from otoptic.tables import read_table, write_csv
from otoptic_pipelines.losses import load
from stats_support import only
from support import ROOT

BRIEF = "--set epochs=1 --set folds=2"
TINY = f"{BRIEF} --set backbone=tiny --set size=[32,32]"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def study(tmp_path):
    return tmp_path / "l'étude (2)"


def make(target, study, status=0, clone=False, **variables):
    """Run a pipeline into `study/out`, and return what it printed."""
    line = [sys.executable, "-m", "otoptic_pipelines", "-j2", target]
    if clone:
        line = ["make", "-j2", "-C", ROOT, target, "INSTALLED=", f"VENV={sys.prefix}"]
    line += [f"{name}={value}" for name, value in ({"OUT": study / "out"} | variables).items()]
    clean = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    done = subprocess.run(line, capture_output=True, text=True, env=clean)
    assert done.returncode == status or (status is None and done.returncode), done.stderr
    return done.stdout + done.stderr


def workbook(path, rows):
    """The rows on the second sheet, after a codebook."""
    book = openpyxl.Workbook()
    for line in (["Column", "Meaning"], *([name, "see the protocol"] for name in rows[0])):
        book.active.append(line)
    sheet = book.create_sheet("Ears")
    for line in (list(rows[0]), *(list(row.values()) for row in rows)):
        sheet.append(line)
    book.save(path)
    return path


def results(study, name="results"):
    return json.loads((study / "out" / f"{name}.json").read_text())


def curve_names(result):
    return {curve["name"] for curve in result["curves"]}


def page(study):
    return (study / "out" / "report.html").read_text()


def test_otoxnet_goes_on_without_a_damaged_video_and_redoes_only_what_changed(study):
    rows = read_table(write_videos(study, 16)).records()
    rows = [row | {"label": row["label"].replace("normal", MARKUP)} for row in rows]
    for seed, row in enumerate(rows):
        write_image(study / "own" / f"{row['video'][:-4]}.jpg", draw_eardrum("normal", seed, 96))
    rows = [row | {"end": None} for row in rows]
    rows[2]["end"] = "0:00.4"
    write_examination(study / "clips/ear03.mp4", kinds=())
    for name in ("ear01.mp4", "not listed.mp4"):
        (study / "clips" / name).write_bytes(b"not a video")
    variables = {
        "DATA": study / "clips",
        "LABELS": workbook(study / "my labels.xlsx", rows),
        "KEYFRAMES": study / "own",
        "INPUTS": "keyframe",
        "ABLATIONS": "no-augmentation",
        "TRAIN": f"{TINY} --set repeats=1",
    }
    said = make("otoxnet", study, clone=True, **variables)
    assert "going on without 2 of 16 cases: ear01" in said and "not listed" not in said
    inputs, flow = results(study, "inputs"), flow_of(results(study, "inputs"))
    assert curve_names(inputs) == {"two-composites", "keyframe"} and inputs["fold_tests"]
    assert (flow.given, flow.unreadable, flow.excluded) == (16, 1, {"no eardrum": 1})
    frames = Counter(record["case"] for record in load(study / "out/scores.jsonl"))
    assert (frames["ear00"], frames["ear02"]) == (20, 12)
    assert any(item["mistake"] for item in inputs["pictures"][0]["items"])
    expected = [
        "ear01",
        "0.8 to 1 and 0.5 to 0.8",
        "in 99 views",
        "scored once",
        "Accuracy in each",
    ]
    assert [text for text in expected if text not in page(study)] == []
    assert MARKUP not in page(study) and "&lt;img src=x" in page(study)
    assert list((study / "out/figures").glob("figure-*-flow-of-cases.pdf"))

    assert "roc-compare" not in make("otoxnet", study, **variables)
    noted = make("otoxnet", study, **variables, NOTE="It's $ynthetic")
    assert noted.count("roc-compare") == 1 and "train-cnn" not in noted
    assert "s $ynthetic" in page(study)


@pytest.mark.parametrize(
    ("change", "variables", "expected"),
    [
        ({"label": "nromal"}, {}, "nromal"),
        ({"video": "ear00.mp4"}, {}, "give each its own `start` and `end`"),
        ({"start": "soon"}, {}, "row 5"),
        ({}, {"LABEL": "grade"}, "LABEL= names the column"),
        ({}, {"TRAIN.keyframe": "--set epoks=1"}, "epoks"),
    ],
)
def test_a_slip_stops_the_study_before_any_video_is_opened(study, change, variables, expected):
    rows = [{"video": f"ear{n:02}.mp4", "label": ("normal", "effusion")[n % 2]} for n in range(40)]
    (study / "clips").mkdir(parents=True)
    for row in rows:
        (study / "clips" / row["video"]).write_text(row["video"])
    rows[3] |= change
    given = {"DATA": study / "clips", "LABELS": write_csv(study / "labels.csv", rows)}
    said = make("otoxnet", study, None, **given, **variables, INPUTS="keyframe", ABLATIONS="")
    assert expected in said and "oto-score" not in said


def test_missing_inputs_are_named(study):
    assert "DATA=clips" in make("keratitis", study, 2)
    assert "LABELS: cannot read" in make("keratitis", study, 2, DATA=ROOT, LABELS="absent.csv")


def water_cylinder():
    x, y, _ = np.indices((80, 80, 40)) - 40
    return np.where(np.hypot(x, y) < 30, 0, -1000).astype(np.int16)


def test_otitis_ct_reports_both_tasks_with_an_external_set_and_readers(study):
    rows = read_table(write_scans(study, 9)).records()
    write_nifti(study / "scans/no ear.nii.gz", water_cylinder(), np.diag([2, 2, 2, 1]))
    labels = write_csv(study / "labels.csv", [*rows, rows[0] | {"scan": "scans/no ear.nii.gz"}])
    make(
        "otitis-ct",
        study,
        DATA=study / "scans",
        LABELS=labels,
        EXTERNAL=study / "external/scans",
        EXTERNAL_LABELS=study / "external/labels.csv",
        READERS1=study / "readers.csv",
        ROI="--size 16 --spacing 2",
        BASELINES="",
        TRAIN=f"{BRIEF} --set filters=[4,4] --set validation_fraction=0",
    )
    first, second = results(study, "task1"), results(study, "task2")
    counts = {(c["set"], c["positives"], c["negatives"]) for c in first["curves"]}
    assert counts == {("test", 12, 6), ("external", 4, 2)}
    assert {(c["positives"], c["negatives"]) for c in second["curves"]} == {(6, 6), (2, 2)}
    assert flow_of(first).excluded == {"no ear found": 1} and flow_of(second).given == 25
    assert only(first["curves"], name="aeration", set="test")["auc"] > 0.9
    expected = ["reader3", "Heatmaps", "midway between", "drawn template", "between sets"]
    assert [text for text in expected if text not in page(study)] == []


def test_keratitis_has_the_papers_test_sets_where_small_sites_see_one_class(study):
    rows = read_table(write_corneas(study, 100)).records()
    rows = [row | {"site": row["label"]} if row["site"] == "east" else row for row in rows]
    (study / rows[0]["image"]).write_bytes(b"no picture")
    make(
        "keratitis",
        study,
        DATA=study / "images",
        LABELS=write_csv(study / "labels.csv", rows),
        GRADERS=study / "graders.csv",
        TRAIN_ON="north",
        VALIDATE_ON="south",
        NETWORKS="mobilenetv2 xception",
        TRAIN=f"{TINY} --set phases.tune.epochs=0",
    )
    result = results(study)
    ensembles = {"networks", "graders", "networks and graders", "best network and best grader"}
    assert curve_names(result) >= {"mobilenetv2", "xception", "reader1", *ensembles}
    assert {c["set"] for c in result["curves"] if c["auc"] is not None} == {
        "single-site",
        "mixed-site",
    }
    assert any(c["a"] == "networks" and c["b"].startswith("reader") for c in result["comparisons"])
    assert (flow_of(result).given, flow_of(result).unreadable) == (100, 1)
    assert [each["set"] for each in result["development"]] == ["train", "validation"]
    assert "<h1>Classifying fungal or bacterial from photographs" in page(study)
    assert len(load(study / "out/heatmaps.jsonl")) <= 20 and (study / "out/gallery.png").exists()


def test_keratitis_multilabel_compares_heads_thresholds_and_single_models(study):
    labels = write_corneas(study, 48)
    shutil.copy(study / "masks/eye000.png", study / "images/unlabelled.png")
    make(
        "keratitis-multilabel",
        study,
        DATA=study / "images",
        LABELS=labels,
        LABEL="fungi,amoeba",
        VARIANTS="v1",
        TRAITS="age",
        TRAIN=f"{TINY} --set phases.tune.epochs=0",
    )
    variants = results(study, "variants")
    rules = {row["name"]: (row["rule"], row["chosen_on"]) for row in variants["operating_points"]}
    assert rules == {
        "v1": ("as given", None),
        "v1-youden": ("youden", "validation, per fold"),
        "single-task": ("as given", None),
    }
    alone = compare(study / "out/only-fungi")["operating_points"][0]
    together = only(variants["operating_points"], name="single-task", class_="fungi")
    assert (together["tp"], together["fp"]) == (alone["tp"], alone["fp"])
    shown = load(study / "out/saliency-amoeba.jsonl")
    assert {str(record["truth_amoeba"]) for record in shown} == {"0", "1"}
    assert {row["over"] for row in variants["subgroup_tests"]} == {"cases", "folds"}
    assert "Subgroups of v1." in page(study) and variants["correlations"]
