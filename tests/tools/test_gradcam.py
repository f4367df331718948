import shutil

import numpy as np
import pytest

from contract import HEAVY, Contract, Example
from otoptic.images import read_image
from small_models import draw_ear, ear_model, eye_run  # noqa: F401
from support import run


class TestContract(Contract):
    command = "gradcam"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, eye_run):  # noqa: F811
        model, photos = eye_run
        return Example(before=[model], inputs=photos[4:], record={"image": photos[4]})


def test_predicts_ears_get_a_map_each_without_tensorflow(ear_model, tmp_path):  # noqa: F811
    rng = np.random.default_rng(4)
    (_, mask) = (ears := [draw_ear(rng, lesion) for lesion in (False, True)])[1]
    np.save(tmp_path / "p07.npy", np.stack([voxels for voxels, _ in ears]))
    predicted = run("predict", ear_model, "p07.npy", cwd=tmp_path).stdout
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = run("gradcam", ear_model, stdin=predicted, cwd=tmp_path, env=env)
    right, left = result.records
    assert right["probability"] < 0.5 and mask.flat[np.load(left["heatmap"]).argmax()]
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & HEAVY


def test_namesakes_classes_and_models_never_share_a_file(eye_run, tmp_path):  # noqa: F811
    model, photos = eye_run
    inputs = [shutil.copy(photos[n], tmp_path / f"eye.{s}") for n, s in ((4, "png"), (5, "jpg"))]
    for folder in (model, model / "fold-1"):
        run("gradcam", folder, *inputs, "--class", "ulcer", "--class", "clear", cwd=tmp_path)
    assert len(list(tmp_path.glob("heatmaps/*.png"))) == 8


def test_saliency_and_a_gallery_leave_stderr_to_our_own_messages(eye_run, tmp_path):  # noqa: F811
    (tmp_path / "labels.csv").write_text("case,diagnosis\nœil 4,clear\nœil 5,ulcer\n")
    options = ["--method", "saliency", "--labels", "labels.csv", "--gallery", "gallery.png"]
    result = run("gradcam", eye_run[0] / "fold-1", *eye_run[1][4:], *options, cwd=tmp_path)
    assert result.stderr == "" and [r["truth"] for r in result.records] == ["clear", "ulcer"]
    assert read_image(tmp_path / "gallery.png").std() > 30


def test_an_unknown_class_and_an_unusable_folder_are_named(eye_run, tmp_path):  # noqa: F811
    call = ("gradcam", eye_run[0], eye_run[1][5])
    assert "one of clear, ulcer" in run(*call, "--class", "scar", status=2).stderr
    (tmp_path / "taken").touch()
    assert "taken" in run(*call, "-o", tmp_path / "taken", status=1).stderr


def test_the_table_names_each_overlay_from_the_current_folder(eye_run, tmp_path):  # noqa: F811
    result = run("gradcam", eye_run[0], eye_run[1][5], "--format", "table", cwd=tmp_path)
    headings, row = result.stdout.decode().splitlines()
    assert headings.split() == ["case", "class", "probability", "overlay"]
    (overlay,) = tmp_path.glob("heatmaps/*.png")
    assert row.split()[-1] == f"heatmaps/{overlay.name}"
