"""The four make targets, from phantoms to a report, with as few and as small runs as will do."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from otoptic.images import write_image
from otoptic.phantoms.eardrums import draw_eardrum
from otoptic.phantoms.studies import write_corneas, write_scans, write_videos
from otoptic.tables import read_table, write_csv
from support import ROOT

BRIEF = "--set epochs=1 --set folds=2"
TINY = f"{BRIEF} --set backbone=tiny --set size=[32,32]"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def study(tmp_path):
    return tmp_path / "l'étude (2)"


def make(target, study, status=0, **variables):
    """Run a target into `study/out`, and return the commands that it ran."""
    variables = {"INSTALLED": "", "VENV": sys.prefix, "OUT": study / "out"} | variables
    line = ["make", "-j2", "-C", ROOT, target, *(f"{k}={v}" for k, v in variables.items())]
    clean = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    done = subprocess.run(line, capture_output=True, text=True, env=clean)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def results(study, name="results"):
    return json.loads((study / "out" / f"{name}.json").read_text())


def curve_names(result):
    return {curve["name"] for curve in result["curves"]}


def page(study):
    return (study / "out" / "report.html").read_text()


def test_otoxnet_pairs_its_runs_and_rebuilds_only_what_changed(study):
    rows = read_table(write_videos(study, 16)).records()
    rows = [row | {"label": row["label"].replace("normal", MARKUP)} for row in rows]
    for seed, row in enumerate(rows):
        write_image(study / "own" / f"{row['video'][:-4]}.jpg", draw_eardrum("normal", seed, 96))
    variables = {
        "DATA": study / "clips",
        "LABELS": write_csv(study / "my labels.csv", rows),
        "KEYFRAMES": study / "own",
        "INPUTS": "keyframe",
        "ABLATIONS": "no-balancing",
        "TRAIN": f"{TINY} --set repeats=1",
    }
    make("otoxnet", study, **variables)
    assert curve_names(results(study, "inputs")) == {"two-composites", "keyframe"}
    assert results(study, "inputs")["fold_tests"]
    assert len(read_table(study / "out/two-composites/predictions.csv").records()) == 16
    assert MARKUP not in page(study) and "&lt;img src=x" in page(study)

    assert "roc-compare" not in make("otoxnet", study, **variables)
    noted = make("otoxnet", study, **variables, NOTE="It's synthetic")
    assert noted.count("roc-compare") == 1 and "train-cnn" not in noted
    assert "s synthetic" in page(study)


def test_a_damaged_video_stops_the_pipeline_with_nothing_half_made(study):
    labels = write_videos(study, 2)
    (study / "clips" / "ear01.mp4").write_bytes(b"not a video")
    assert "ear01.mp4" in make("otoxnet", study, 2, DATA=study / "clips", LABELS=labels)
    assert not list((study / "out").glob("*.jsonl"))


def test_missing_inputs_are_named(study):
    assert "DATA=clips" in make("keratitis", study, 2)
    assert "LABELS: cannot read" in make("keratitis", study, 2, DATA=ROOT, LABELS="absent.csv")


def test_otitis_ct_reports_both_tasks_with_an_external_set_and_readers(study):
    make(
        "otitis-ct",
        study,
        DATA=study / "scans",
        LABELS=write_scans(study, 9),
        LABEL="diagnosis",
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
    assert "reader3" in page(study) and "Heatmaps" in page(study)


def test_keratitis_tests_at_another_site_against_and_with_graders(study):
    make(
        "keratitis",
        study,
        DATA=study / "images",
        LABELS=write_corneas(study, 60),
        GRADERS=study / "graders.csv",
        TRAIN_ON="north",
        VALIDATE_ON="south",
        NETWORKS="mobilenetv2 xception",
        TRAIN=f"{TINY} --set phases.tune.epochs=0",
    )
    ensembles = {"networks", "graders", "networks and graders", "best network and best grader"}
    assert curve_names(results(study)) >= {"mobilenetv2", "xception", "reader1", *ensembles}
    assert {curve["set"] for curve in results(study)["curves"]} == {"east"}
    assert (study / "out" / "gallery.png").exists()


def test_keratitis_multilabel_has_subgroups_and_the_joint_matrix(study):
    labels = write_corneas(study, 48)
    shutil.copy(study / "masks/eye000.png", study / "images/unlabelled.png")
    make(
        "keratitis-multilabel",
        study,
        DATA=study / "images",
        LABELS=labels,
        VARIANTS="v1-cost",
        SINGLES="amoeba",
        TRAITS="age",
        TRAIN=f"{TINY} --set phases.tune.epochs=0",
    )
    thresholds = results(study, "thresholds")
    assert {curve["class"] for curve in thresholds["curves"]} >= {"bacteria", "fungi", "amoeba"}
    assert all(thresholds[name] for name in ("subgroup_tests", "combinations", "correlations"))
    assert "65+" in page(study) and "amoeba alone" in page(study)
