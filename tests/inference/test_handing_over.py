"""A trained run in other hands: strange inputs, class folders, and the exported file."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from otoptic.errors import InputError, UsageError
from otoptic.images import read_image, write_image
from otoptic.inference import (
    PredictOptions,
    export_model,
    gradcam,
    open_model,
    predict,
    predict_table,
)
from otoptic.otoscopy import score
from otoptic.phantoms.examinations import write_examination
from otoptic.phantoms.photos import draw_cornea, draw_volume, write_photos
from otoptic.regions import write_region
from training_support import TINY, plan_of, rows_of, trained


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("secret-folder"), 60, size_px=64)


@pytest.fixture(scope="module", params=["quick", "keratitis-mobilenetv2"])
def run(request, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    trained(plan_of(request.param, photos, *TINY, "epochs=1", folds=2), folder)
    return folder


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("strangers"), np.random.default_rng(0)
    pictures = [np.zeros((64, 64, 3), "u1"), rng.integers(0, 256, (32, 32, 3), "u1")]
    return [write_image(folder / f"{n}.png", picture) for n, picture in enumerate(pictures)]


@pytest.fixture(scope="module")
def new_eye(tmp_path_factory):
    picture = draw_cornea(np.random.default_rng(7), ["fungi"], 64)[0]
    return write_image(tmp_path_factory.mktemp("new") / "eye.png", picture)


def test_a_stranger_gets_scores_but_no_diagnosis(run, strangers, new_eye, tmp_path, caplog):
    *declined, eye = predict(run, [*strangers, new_eye])
    assert [(a["prediction"], a["unfamiliar"]) for a in declined] == [(None, True)] * 2
    assert "2 of 3 cases are unlike" in caplog.text
    assert eye["prediction"] and not eye["unfamiliar"] and "withheld" not in eye
    forced = list(predict(run, declined, PredictOptions(always=True)))
    assert [a["prediction"] for a in forced] == [a["withheld"] for a in declined]
    assert [a["scores"] for a in forced] == [a["scores"] for a in declined]
    assert [each["prediction"] for each in gradcam(run, strangers[0], tmp_path)] == [None]
    assert "1 of 1 case is unlike" in caplog.text
    assert next(predict(run, strangers[0], PredictOptions(engine="keras")))["unfamiliar"]


def test_a_case_is_decided_by_its_familiar_images(run, strangers, new_eye):
    images = [{"case": "eye", "image": image} for image in (strangers[0], new_eye)]
    (case,), (alone,) = (
        predict(run, each, PredictOptions(by_case=True)) for each in (images, new_eye)
    )
    assert (case["scores"], case["unfamiliar"]) == (alone["scores"], False)


def test_the_runs_table_keeps_every_case_and_flags_those_that_predict_would(run, photos):
    rows = {row["image"]: row for row in rows_of(run / "predictions.csv")}
    assert len(rows) == 60 and all(row["prediction"] for row in rows.values())
    answers = list(predict(run, photos))
    assert all(
        rows[a["image"]]["unfamiliar"].lower() == json.dumps(a["unfamiliar"]) for a in answers
    )
    assert sum(answer["unfamiliar"] for answer in answers) <= 3


def test_a_training_picture_saved_again_or_its_patient_goes_to_the_fold_that_held_it_out(
    run, new_eye, tmp_path
):
    row = rows_of(run / "predictions.csv")[0]
    again = write_image(tmp_path / "again.bmp", read_image(row["image"]))
    answers = list(predict(run, [again, {"image": new_eye, "patient": row["patient"]}, new_eye]))
    assert [answer["folds"] for answer in answers] == [[int(row["fold"])]] * 2 + [[1, 2]]
    assert [answer.get("recognised") for answer in answers] == [True, True, None]


def test_another_site_that_counts_its_patients_alike_is_asked_about(run, photos, tmp_path):
    other_site = write_photos(tmp_path, 8, seed=77, size_px=64)
    with pytest.raises(UsageError, match=r"4 patients .* --patients new"):
        next(predict(run, other_site))
    with pytest.raises(UsageError, match="--patients new"):
        next(gradcam(run, other_site, tmp_path / "maps"))
    new, same = (
        list(predict(run, other_site, PredictOptions(patients=p))) for p in ("new", "same")
    )
    assert all(answer["folds"] == [1, 2] and "recognised" not in answer for answer in new)
    assert all(len(answer["folds"]) == 1 and answer["recognised"] for answer in same)
    own = predict(run, photos, PredictOptions(patients="new"))
    assert all(len(answer["folds"]) == 1 for answer in own)


def test_frames_of_the_room_and_the_canal_have_no_say(run, tmp_path):
    write_examination(tmp_path / "exam.mp4")
    scores = list(score(tmp_path / "exam.mp4"))
    at_the_drum = [record["frame"] for record in scores if record["usable"]]
    assert 0 < len(at_the_drum) < len(scores) / 2
    assert [answer["frame"] for answer in predict(run, scores)] == at_the_drum


def test_class_folders_are_the_truth_and_other_folders_are_not(run, new_eye, tmp_path, caplog):
    for folder in ("test/Fungal", "test/bacterial", "visit 1"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(new_eye, tmp_path / folder)
    answers = list(predict(run, tmp_path))
    assert [answer.get("truth") for answer in answers] == ["fungal", "bacterial", None]
    assert "label" not in answers[2] and "name no class: visit 1" in caplog.text


def test_an_export_gives_the_runs_answers_and_names_no_patient(run, photos, new_eye, tmp_path):
    file = export_model(run, tmp_path / "model.zip")
    assert predict_table(file, [photos, new_eye]) == predict_table(run, [photos, new_eye])
    ours, theirs = (np.load(next(gradcam(m, new_eye, tmp_path))["heatmap"]) for m in (run, file))
    assert np.array_equal(ours, theirs)
    for private in (b"secret-folder", b"eye00", b"p001", b"training.npz"):
        assert private not in file.read_bytes()
    page = zipfile.ZipFile(file).read("MODEL_CARD.md").decode()
    threshold = json.loads((run / "run.json").read_text())["thresholds"]["fungal"]
    assert f"fungal from a score of {threshold:.3f}" in page and "| test | fungal |" in page
    groups = {row["group"] for row in rows_of(run / "predictions.csv")}
    assert f"60 cases in {len(groups)} groups" in page
    with pytest.raises(UsageError, match="--force"):
        export_model(run, file)
    file.write_bytes(file.read_bytes().replace(b'"trained"', b'"strange"'))
    with pytest.raises(InputError, match=r"model\.zip: not a readable exported model"):
        list(predict(file, new_eye))


def test_folds_copied_without_their_run_keep_its_threshold_but_cannot_be_exported(
    run, new_eye, tmp_path, caplog
):
    for fold in ("fold-1", "fold-2"):
        shutil.copytree(run / fold, tmp_path / fold)
    copied = open_model(tmp_path)
    wanted = json.loads((run / "run.json").read_text())["thresholds"]
    assert copied.thresholds(copied.folds) == wanted and "not the run's" not in caplog.text
    with pytest.raises(InputError, match="only a complete run"):
        export_model(tmp_path, tmp_path / "model.zip")
    (tmp_path / "fold-2/run.json").unlink()  # as the first release wrote it
    list(predict(tmp_path, new_eye))
    assert "not the run's" in caplog.text
    shutil.rmtree(tmp_path / "fold-2")
    open_model(tmp_path)
    assert "only 1 of 2 folds" in caplog.text


def test_ct_of_far_thicker_slices_is_declined_and_another_cut_is_refused(tmp_path):
    rng = np.random.default_rng(0)

    def region(number, **fields):
        record = {"case": str(number), "label": number % 2, "slice_mm": 0.6, "aligned": True}
        return write_region(
            tmp_path / f"{number}.npy", draw_volume(rng, number % 2)[0], record | fields
        )

    trained(plan_of("quick", [region(n) for n in range(40)], *TINY), tmp_path / "run")
    answers = predict(tmp_path / "run", [region(40, slice_mm=0.8), region(41, slice_mm=3.0)])
    assert [answer["unfamiliar"] for answer in answers] == [False, True]
    with pytest.raises(InputError, match="cut without --align"):
        list(predict(tmp_path / "run", region(42, aligned=False)))
    with pytest.raises(InputError, match="cut with --center-on both"):
        list(predict(tmp_path / "run", region(43, center_on="both")))
