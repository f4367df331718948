import csv
import json
import logging
import shutil

import imageio_ffmpeg
import numpy as np
import pytest
from msgspec.structs import replace

from otoptic.errors import UsageError
from otoptic.images import read_image, write_image
from otoptic.inference import PredictOptions, engines, open_model, predict, predict_table
from otoptic.otoscopy import read_video
from otoptic.training.card import InputSpec, ViewSpec
from otoptic.training.model_folder import load_keras
from otoptic.training.preprocess import prepare
from small_models import EYE_CARD, PHOTO, eye_run, network, save  # noqa: F401
from support import damaged_copies


def ulcer(records):
    return np.array([record["scores"]["ulcer"] for record in records])


@pytest.fixture
def run(eye_run):  # noqa: F811
    return eye_run[0]


@pytest.fixture
def photos(eye_run):  # noqa: F811
    return eye_run[1]


@pytest.fixture(scope="module")
def by_keras(eye_run):  # noqa: F811
    """(fold, photograph) scores straight from the Keras models."""
    batch = np.array([prepare({"image": str(p)}, PHOTO) for p in eye_run[1]], np.float32)
    return np.array([load_keras(eye_run[0] / f"fold-{n}")(batch) for n in (1, 2, 3)])[..., 0]


@pytest.mark.parametrize("engine", ["onnx", "keras"])
def test_training_cases_get_their_own_fold_and_new_ones_the_mean(engine, run, photos, by_keras):
    found = list(predict(run, photos, PredictOptions(engine=engine)))
    np.testing.assert_allclose(
        ulcer(found), [*by_keras.diagonal(), *by_keras.mean(axis=0)[3:]], atol=1e-5
    )
    assert [record["folds"] for record in found] == [[1], [2], [3], *[[1, 2, 3]] * 3]
    assert [n for n, record in enumerate(found) if record.get("trained_on")] == [3]
    assert [record["prediction"] for record in found] == ["ulcer", "clear", "clear", *["ulcer"] * 3]


def test_a_training_case_is_known_by_content_not_by_name(run, photos, tmp_path):
    renamed = shutil.copy(photos[1], tmp_path / "new.png")
    namesake = shutil.copy(photos[5], tmp_path / photos[1].name)
    assert [record["folds"] for record in predict(run, [renamed, namesake])] == [[2], [1, 2, 3]]


def test_a_fold_that_saw_one_image_of_a_case_judges_none_of_them(run, photos, by_keras):
    records = [{"case": c, "image": photos[n]} for c, n in (("a", 5), ("b", 4), ("a", 1))]
    first, second = predict(run, records, PredictOptions(by_case=True))
    assert (first["folds"], second["folds"]) == ([2], [1, 2, 3])
    assert first["scores"]["ulcer"] == pytest.approx(by_keras[1, [5, 1]].mean(), abs=1e-5)


def test_per_fold_answers_use_each_folds_threshold(run, photos, by_keras):
    found = list(predict(run, photos[5:], PredictOptions(per_fold=True)))
    np.testing.assert_allclose(ulcer(found), by_keras[:, 5], atol=1e-5)
    assert [(r["fold"], r["prediction"]) for r in found] == [
        (1, "ulcer"),
        (2, "clear"),
        (3, "clear"),
    ]
    assert next(predict(run, photos[5:], PredictOptions(threshold=1)))["prediction"] == "clear"


def test_an_ensemble_weighs_its_models_equally_whatever_their_inputs(run, photos, tmp_path):
    card = replace(EYE_CARD, input=InputSpec(size=(32, 48)), views=ViewSpec((10,), flip=True))
    other = save(tmp_path / "other", card, seed=7)
    apart = [ulcer(predict(model, photos)) for model in (run, other)]
    np.testing.assert_allclose(ulcer(predict([run, other], photos)), np.mean(apart, axis=0))
    swapped = save(tmp_path / "swapped", replace(EYE_CARD, classes=("ulcer", "clear")))
    with pytest.raises(UsageError, match="its classes are ulcer, clear"):
        predict([run, swapped], photos)


def test_folds_that_share_a_backbone_run_it_once(photos, tmp_path):
    model, apart = network(EYE_CARD), []
    for number in (1, 2):
        model.get_layer("logits").bias.assign([number])
        folder = save(tmp_path / f"fold-{number}", replace(EYE_CARD, fold=number), model)
        apart.append(ulcer(predict(folder, photos)))
    (tmp_path / "fold-1" / "model.onnx").unlink()
    np.testing.assert_allclose(ulcer(predict(tmp_path, photos)), np.mean(apart, axis=0), atol=1e-6)


def test_an_unfinished_run_says_so(run, photos, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("otoptic"), "propagate", True)
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("fold-1"))
    held_out_by_the_missing_fold = next(predict(tmp_path / "run", photos[:1]))
    assert held_out_by_the_missing_fold["trained_on"]
    assert "only 2 of 3 folds" in caplog.text


def test_the_table_has_the_truth_as_training_read_it(photos, tmp_path):
    model = save(tmp_path / "model", replace(EYE_CARD, merge=("ulcer=fungal,bacterial",)))
    rows = ["File;Finding;Patient ID", "œil 4;CLEAR;007", "œil 5.png;Fungal;007", "œil 0;scar;8"]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    options = PredictOptions(labels=tmp_path / "labels.csv")
    table = csv.DictReader(predict_table(model, [*photos[4:], photos[0]], options).splitlines())
    found = [(row["truth"], row["group"], row["set"]) for row in table]
    assert found == [("clear", "007", "test"), ("ulcer", "007", "test"), ("", "8", "test")]


def test_video_frames_score_as_their_stills_do(run, photos, tmp_path):
    writer = imageio_ffmpeg.write_frames(clip := str(tmp_path / "clip.mp4"), (96, 96))
    writer.send(None)
    for photo in photos:
        writer.send(read_image(photo))
    writer.close()
    stills = [write_image(tmp_path / f"{f.index}.png", f.pixels) for f in read_video(clip, [1, 4])]
    errors = []
    records = [{"video": clip, "frame": frame} for frame in (4, 1, 99)]
    found = list(predict(run, records, on_error=errors.append))
    assert [record["frame"] for record in found] == [1, 4] and json.dumps(found)
    assert ulcer(found).tolist() == ulcer(predict(run, stills)).tolist()
    assert "no frame 99" in str(errors[0])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_every_damaged_picture_is_scored_or_named(suffix, run, photos, tmp_path):
    whole = write_image(tmp_path / f"whole{suffix}", read_image(photos[0])).read_bytes()
    for number, content in enumerate(damaged_copies(whole)):
        (tmp_path / f"{number}{suffix}").write_bytes(content)
    errors = []
    found = list(predict(run, [tmp_path], on_error=errors.append))
    assert len(found) + len(errors) == 13 and len(errors) >= 6
    assert all(str(tmp_path) in str(error.source) for error in errors)


@pytest.mark.parametrize(("count", "on_keras"), [(2, False), (6, True)])
def test_a_gpu_is_used_only_for_enough_work(count, on_keras, run, photos, monkeypatch):
    assert engines.gpu_break_even([open_model(run)]) > 10_000
    made, keras_engine = [], engines.KerasEngine
    monkeypatch.setattr("otoptic.inference.batches.gpu_in_sight", lambda: True)
    monkeypatch.setattr(engines, "gpu_break_even", lambda _: 3)
    monkeypatch.setattr("otoptic.nets.runtime.has_gpu", lambda: True)
    monkeypatch.setattr(engines, "KerasEngine", lambda m: made.append(m) or keras_engine(m))
    assert len(list(predict(run / "fold-1", photos[:count]))) == count
    assert bool(made) == on_keras
