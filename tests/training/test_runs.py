"""The RUN folder: resuming, sharing between jobs, and replacing."""

import errno
import json
import shutil

import numpy as np
import pytest

from otoptic.errors import InputError, UsageError
from otoptic.phantoms.photos import write_photos, write_volumes
from otoptic.training import train
from training_support import TINY, contents, plan_of, rows_of, trained


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 32, size_px=64)


def quick(photos, seed=0, folds=2):
    return plan_of("quick", photos, *TINY, folds=folds, seed=seed)


@pytest.fixture(scope="module")
def finished(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    trained(quick(photos), folder)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "é run [1]")


def stop_at(stretch, error=KeyboardInterrupt):
    def on_progress(description="", **_):
        if description.startswith(stretch):
            raise error

    return on_progress


def same_results(a, b):
    names = ("predictions.csv", "history.csv", "run.json", "fold-2/model.onnx")
    return all((a / name).read_bytes() == (b / name).read_bytes() for name in names)


def test_a_finished_run_holds_its_results_and_no_copy_of_the_pixels(finished):
    names = {path.name for path in finished.iterdir()} - {".work"}
    assert names == {"fold-1", "fold-2", "run.json", "traces.json", "learning.png"} | {
        f"{name}.csv" for name in ("splits", "cohort", "predictions", "validation", "history")
    }
    assert sum(path.stat().st_size for path in (finished / ".work").rglob("*")) < 1000
    assert json.loads((finished / "run.json").read_text())["format_version"] == 1


@pytest.fixture
def slow_epochs(monkeypatch):
    monkeypatch.setattr("otoptic.training.fitting.epochs.CHECKPOINT_EVERY_S", 0)


def test_short_epochs_write_no_checkpoint(photos, tmp_path):
    plan = plan_of("keratitis-mobilenetv2", photos, *TINY, "epochs=2", "phases.tune.epochs=0")
    with pytest.raises(KeyboardInterrupt):
        trained(plan, tmp_path, on_progress=stop_at("fold 1, head 2"))
    assert not list(tmp_path.glob(".work/*/checkpoint-*"))


def test_resuming_repeats_no_epoch_and_ends_as_an_unbroken_run_does(photos, tmp_path, slow_epochs):
    plan = plan_of("keratitis-mobilenetv2", photos, *TINY, "epochs=2", "batch_size=4", folds=2)
    trained(plan, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        trained(plan, tmp_path / "broken", on_progress=stop_at("fold 2, tune 2"))
    assert not (tmp_path / "broken/predictions.csv").exists()
    seen = []
    trained(plan, tmp_path / "broken", force=True, on_progress=lambda **news: seen.append(news))
    stretches = [news["description"] for news in seen if "description" in news]
    assert [stretch for stretch in stretches if "/" in stretch] == ["fold 2, tune 2/2"]
    assert same_results(tmp_path / "whole", tmp_path / "broken")


def test_a_damaged_checkpoint_restarts_its_fold(photos, tmp_path, caplog, slow_epochs):
    plan = plan_of("keratitis-mobilenetv2", photos, *TINY, "epochs=2", "phases.tune.epochs=0")
    with pytest.raises(KeyboardInterrupt):
        trained(plan, tmp_path, on_progress=stop_at("fold 1, head 2"))
    (checkpoint,) = tmp_path.glob(".work/*/checkpoint-1.npz")
    checkpoint.write_bytes(checkpoint.read_bytes()[:300])
    trained(plan, tmp_path)
    assert "starts again" in caplog.text
    assert [row["epoch"] for row in rows_of(tmp_path / "history.csv")] == ["1", "2"]


def test_folds_trained_apart_and_in_any_order_make_the_same_run(photos, finished, tmp_path):
    assert [record.get("fold") for record in train(quick(photos), tmp_path, fold=2)] == [2]
    assert json.loads((tmp_path / "run.json").read_text())["thresholds"] is None
    assert [record.get("fold") for record in train(quick(photos), tmp_path, fold=1)] == [1, None]
    assert same_results(finished, tmp_path)
    with pytest.raises(UsageError, match="from 1 to 2"):
        trained(quick(photos), tmp_path, fold=3)


def test_the_same_command_again_trains_nothing_unless_forced(photos, run):
    before = contents(run)
    trained(quick(photos), run, on_progress=stop_at("", AssertionError))
    assert contents(run) == before
    (run / "fold-1/model.onnx").write_bytes(b"damaged")
    trained(quick(photos), run, force=True)
    assert (run / "fold-1/model.onnx").read_bytes() in before.values()


def test_another_plan_is_refused_and_a_forced_one_replaces_only_when_complete(photos, run):
    (run / "notes.txt").write_text("mine")
    before, other = contents(run), quick(photos, seed=1, folds=3)
    with pytest.raises(UsageError, match="--force"):
        trained(other, run)
    with pytest.raises(KeyboardInterrupt):
        trained(other, run, force=True, on_progress=stop_at("fold 3"))
    assert contents(run) == before
    records = list(train(other, run, force=True, on_progress=stop_at("fold 1", AssertionError)))
    assert [record["model"] for record in records[:3]] == [str(run / f"fold-{i}") for i in "123"]
    trained(quick(photos), run, force=True)
    assert contents(run).keys() == before.keys()


def test_a_users_own_results_are_not_overwritten(photos, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(UsageError, match="--force"):
        trained(quick(photos), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["predictions.csv"]


def test_a_folder_in_use_by_another_plan_is_refused_even_when_forced(photos, tmp_path):
    running = train(quick(photos), tmp_path)
    next(running)
    with pytest.raises(InputError, match="another train-cnn"):
        trained(quick(photos, seed=1), tmp_path, force=True)
    assert list(running)[-1]["folds"] == 2


def test_a_disk_that_fills_within_an_epoch_is_reported_as_such(photos, tmp_path, monkeypatch):
    from otoptic.training.fitting.activations import Activations

    calls, remember = [], Activations._remember

    def fill_up(*arguments):
        calls.append(remember(*arguments))
        if len(calls) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Activations, "_remember", fill_up)
    plan = plan_of("keratitis-mobilenetv2", photos, *TINY, "batch_size=2", "phases.tune.epochs=0")
    with pytest.raises(OSError, match="No space"):
        trained(plan, tmp_path)


def test_every_volume_of_another_size_is_named_before_training(tmp_path):
    table = write_volumes(tmp_path, 12, side=16)
    for index in (3, 8):
        path = tmp_path / f"volumes/v{index:03}.npy"
        np.save(path, np.load(path)[:12])
    with pytest.raises(InputError, match=r"(?s)v003.*12x16x16.*v008"):
        trained(plan_of("com-3d", table), tmp_path / "run")


def test_a_folds_model_folder_names_no_case_or_patient(finished):
    shared = b"".join(contents(finished / "fold-1").values())
    first = rows_of(finished / "predictions.csv")[0]
    assert first["case"].encode() not in shared and b"patient" not in shared
