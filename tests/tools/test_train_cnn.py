import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from contract import Contract, Example
from otoptic.files import write_bytes
from otoptic.images import write_image
from otoptic.phantoms.photos import write_photos
from otoptic.tables import write_csv
from otoptic.training import recipe_names
from otoptic.training.card import read_card
from support import command_line, run
from training_support import LEARNING, TINY, rows_of, scores_of


def settings(*values):
    return [word for value in values for word in ("--set", value)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("cornées 1"), 96, size_px=64)


class TestContract(Contract):
    command = "train-cnn"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, photos):
        options = [*settings(*TINY), "--folds", 2]
        return Example(inputs=[photos], before=["quick"], options=options, batch=False)


def test_list_shows_every_recipe():
    lines = run("train-cnn", "--list").stdout.decode().splitlines()
    assert [line.split()[0] for line in lines] == recipe_names()


@pytest.mark.parametrize(
    "options", [["--bands", "young"], ["--set", "rate=1"], ["--fold", 9], ["-o", __file__]]
)
def test_wrong_options_are_refused_before_anything_is_written(photos, tmp_path, options):
    result = run("train-cnn", "quick", photos, *options, cwd=tmp_path, status=2)
    assert not result.stdout and not list(tmp_path.iterdir())


def test_fold_jobs_share_a_run_and_one_killed_with_sigkill_resumes(photos, tmp_path):
    recipe = [
        "keratitis-mobilenetv2",
        *settings(*LEARNING, "phases.head.epochs=0", "phases.tune.epochs=12"),
    ]
    arguments = [*recipe, photos, "--folds", 2, "-o", tmp_path]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    script = (
        "from otoptic.training.fitting import epochs; epochs.CHECKPOINT_EVERY_S = 0\n"
        "from otoptic_tools.train_cnn import main; main()"
    )
    line = [sys.executable, "-c", script, *command_line("train-cnn", *arguments)[1:]]
    first, second = (subprocess.Popen([*line, "--fold", fold], **pipes) for fold in "12")
    with first, second:
        assert any("tune 2/12" in line and "left" in line for line in second.stderr)
        second.kill()
        assert "CPU (tensorflow)" in first.stderr.read()
    assert (first.returncode, second.returncode) == (0, -9)
    model = (tmp_path / "fold-1/model.keras").stat()

    result = run("train-cnn", *arguments)
    assert "fold 2: resuming after tune epoch" in result.stderr
    assert "tune 2/12" not in result.stderr
    assert (tmp_path / "fold-1/model.keras").stat().st_mtime_ns == model.st_mtime_ns
    assert len(rows_of(tmp_path / "history.csv")) == 24
    assert result.records[-1]["sets"]["test"]["cases"] == 96


def test_jax_trains_from_records_by_site_and_predict_reproduces_it(photos, tmp_path):
    pytest.importorskip("jax")
    rows = rows_of(photos)
    records = [{"image": photos.parent / row["image"]} for row in rows]
    sites = sorted({row["site"] for row in rows})
    result = run(
        "train-cnn",
        "keratitis-mobilenetv2",
        *settings(
            *LEARNING,
            "phases.head.frozen=1",
            "l2=0",
            "phases.head.epochs=1",
            "phases.tune.epochs=20",
        ),
        *("--labels", photos, "--positive", "bacterial", "-o", tmp_path),
        *("--split-by", "site", "--train-on", sites[0], "--train-on", sites[1]),
        stdin=records,
        env={"KERAS_BACKEND": "jax"},
    )
    assert "CPU (jax)" in result.stderr
    assert read_card(tmp_path / "fold-1").classes == ("fungal", "bacterial")
    sets = result.records[-1]["sets"]
    assert list(sets) == sites[2:]
    assert sets[sites[2]]["auc"] > 0.9
    tested = rows_of(tmp_path / "predictions.csv")
    predicted = run("predict", tmp_path, *(row["image"] for row in tested)).records
    scores = [[record["scores"]["bacterial"]] for record in predicted]
    assert np.abs(scores - scores_of(tested)).max() < 1e-5


def test_quick_on_real_eardrums(data, tmp_path):
    result = run(
        "train-cnn", "quick", data / "eardrums/labels.csv", "--group", "ear", "-o", tmp_path
    )
    assert 0.865 < result.records[-1]["sets"]["test"]["accuracy"] < 0.96  # a leak gives 0.98


def test_a_dry_run_refuses_what_training_would_and_writes_nothing(photos, tmp_path):
    run("train-cnn", "best", photos, "--dry-run", cwd=tmp_path)
    refused = run("train-cnn", "best", photos, "--dry-run", "--folds", 60, cwd=tmp_path, status=1)
    assert "too little data" in refused.stderr and not list(tmp_path.iterdir())


def test_the_check_s_findings_are_excluded_from_a_run_in_the_same_folder(photos, tmp_path):
    rows = [row | {"image": photos.parent / row["image"]} for row in rows_of(photos)]
    black = write_image(tmp_path / "black.png", np.zeros((64, 64, 3), np.uint8))
    rows[0]["image"], rows[2]["image"], rows[5]["label"] = black, tmp_path / "gone.png", "bacterial"
    table, folder = write_csv(tmp_path / "t.csv", rows), tmp_path / "run"
    checked = run("train-cnn", "quick", table, "--check", "-o", folder)
    worst = [(record["finding"], Path(record["case"]).name) for record in checked.records[:3]]
    assert worst == [
        ("poor picture", "gone"),
        ("poor picture", "black"),
        ("suspect label", "eye005"),
    ]
    assert [path.name for path in folder.iterdir()] == ["check.html"]

    listed = write_bytes(tmp_path / "out.jsonl", b"\n".join(checked.stdout.splitlines()[:3]))
    run("train-cnn", "quick", table, *settings(*TINY), "--exclude", listed, "-o", folder)
    reasons = [
        row["reason"] for row in rows_of(folder / "cohort.csv") if row["status"] == "excluded"
    ]
    assert reasons == ["poor picture", "poor picture", "suspect label"]
    assert len(rows_of(folder / "predictions.csv")) == 93 and (folder / "check.html").exists()
