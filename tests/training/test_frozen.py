"""Ridge heads on a shared, frozen backbone."""

import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from otoptic.images import write_image
from otoptic.inference import gradcam, predict
from otoptic.phantoms.photos import draw_volume, write_photos
from otoptic.training import SplitOptions
from otoptic.training.card import read_card
from otoptic.training.frozen.features import Extractor
from otoptic.training.preprocess import prepare
from training_support import TINY, plan_of, rows_of, scores_of, trained


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 40, size_px=64)


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    trained(plan_of("best", photos, *TINY, folds=2), folder)
    return folder


def test_folds_store_the_backbone_once_and_a_copied_one_works_alone(run, photos, tmp_path):
    assert (run / "fold-1/backbone.onnx").samefile(run / "fold-2/backbone.onnx")
    assert (run / "fold-2/model.onnx").stat().st_size < 0.2 * (
        run / "fold-2/backbone.onnx"
    ).stat().st_size
    copy, image = (
        shutil.copytree(run / "fold-2", tmp_path / "copy"),
        photos.parent / "images/eye000.png",
    )
    pixels = prepare({"image": str(image)}, read_card(copy).input).astype("f")
    session = onnxruntime.InferenceSession(run / "fold-2/model.onnx")
    views = session.run(["scores"], {"image": np.stack([pixels, pixels[::-1, ::-1]])})[0]
    assert next(predict(copy, image))["scores"]["fungal"] == pytest.approx(views.mean(), abs=1e-5)


def test_keras_can_run_it_and_save_it_as_a_whole_network(run, photos, tmp_path):
    from otoptic.training.model_folder import load_keras, save_model

    fold, image = run / "fold-1", photos.parent / "images/eye001.png"
    save_model(tmp_path / "whole", load_keras(fold), read_card(fold))
    shared, whole = (next(gradcam(each, image, tmp_path)) for each in (fold, tmp_path / "whole"))
    assert whole["scores"] == pytest.approx(shared["scores"], abs=1e-4)


def test_the_gpu_path_gives_the_same_scores(run, photos, tmp_path):
    trained(plan_of("best", photos, *TINY, folds=2), tmp_path, accelerated=True)
    on_cpu, on_gpu = (scores_of(rows_of(each / "predictions.csv")) for each in (run, tmp_path))
    assert read_card(tmp_path / "fold-1").accelerated and np.abs(on_cpu - on_gpu).max() < 1e-3


def test_a_second_run_imports_no_keras(run, photos, tmp_path):
    script = (
        "import sys; from otoptic.training import *\n"
        f"list(train(make_plan(load_recipe('best', {TINY}), sys.argv[1]), sys.argv[2]))\n"
        "assert 'keras' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, photos, tmp_path], check=True)


def test_features_go_on_from_where_a_kill_left_them(run, photos, tmp_path, monkeypatch):
    plan, steps = plan_of("best", photos, *TINY, folds=2), []

    def stop_at_25(advance=0, **_):
        steps.append(advance)
        if sum(steps) == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(plan, tmp_path, on_progress=stop_at_25)
    (features,) = tmp_path.glob(".work/*/features")
    features.write_bytes(features.read_bytes()[:-3])
    asked, each = [], Extractor.each
    monkeypatch.setattr(Extractor, "each", lambda self, r: asked.append(len(r)) or each(self, r))
    trained(plan, tmp_path)
    assert asked == [16]
    assert (tmp_path / "predictions.csv").read_bytes() == (run / "predictions.csv").read_bytes()


def test_runs_share_features_only_in_a_named_folder_and_only_if_they_are_the_same(
    run, photos, tmp_path, monkeypatch
):
    computed, pooled = [], Extractor._pooled
    monkeypatch.setattr(Extractor, "_pooled", lambda *given: computed.append(1) or pooled(*given))

    def computed_for(name, *settings, **options):
        computed.clear()
        trained(plan_of("best", photos, *TINY, *settings, folds=2, **options), tmp_path / name)
        return len(computed)

    assert [computed_for("unasked"), computed_for("unasked again")] == [40, 40]
    monkeypatch.setenv("OTOPTIC_FEATURES", str(kept := tmp_path / "features"))
    assert computed_for("first", positive="bacterial") == 40
    damaged = next(kept.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"flaw")
    assert computed_for("other labels") == 1
    predictions = [folder / "predictions.csv" for folder in (run, tmp_path / "other labels")]
    assert predictions[0].read_bytes() == predictions[1].read_bytes()
    assert computed_for("other views", "views.rotations_deg=[90]") == 40
    assert computed_for("other weights", seed=1) == 40


def test_named_validation_rows_calibrate_but_are_not_fitted(photos, tmp_path):
    records = [
        {"image": photos.parent / row["image"], "label": row["label"], "part": part}
        for row, part in zip(
            rows_of(photos), ["train"] * 24 + ["val"] * 12 + ["test"] * 4, strict=True
        )
    ]
    kernels = []
    for name, table in (("all", records), ("fewer", records[:24] + records[28:])):
        trained(plan_of("quick", table, *TINY, splits=SplitOptions(column="part")), tmp_path / name)
        kernels.append(np.load(tmp_path / name / "fold-1/head.npz")["kernel"].ravel())
    assert np.corrcoef(kernels)[0, 1] > 0.99999 and not np.allclose(*kernels)


def test_quick_finds_a_lesion_in_a_volume_and_points_at_it(tmp_path):
    rng, records, masks = np.random.default_rng(0), [], []
    for number in range(72):
        lesion = number % 2 or number >= 60
        voxels, mask = draw_volume(rng, lesion)
        np.save(path := tmp_path / f"{number}.npy", voxels)
        records.append({"image": path, "label": ("normal", "lesion")[lesion]})
        masks.append(mask)
    summary = trained(plan_of("quick", records[:60], folds=3), tmp_path / "run")
    assert summary["sets"]["test"]["auc"] > 0.95
    explained = list(gradcam(tmp_path / "run", records[60:], tmp_path))
    found = [np.load(record["heatmap"]) for record in explained]
    hits = [mask.flat[heat.argmax()] for heat, mask in zip(found, masks[60:], strict=True)]
    assert np.mean(hits) >= 0.75  # chance is 0.04


@pytest.mark.parametrize(("label", "classes"), [("label", ("OD", "OS")), ("Side", ("0", "1"))])
def test_best_tells_left_from_right_which_its_half_turn_would_hide(label, classes, tmp_path):
    rng, records = np.random.default_rng(0), []
    for number in range(40):
        picture = rng.integers(0, 120, (32, 32, 3), np.uint8)
        picture[:, :16] += 100
        turned = np.rot90(picture, 2 * (number % 2))
        image = write_image(tmp_path / f"{number}.png", turned)
        records.append({"image": image, label: classes[number % 2]})
    plan = plan_of("best", records, *TINY, folds=2, label=(label,), positive=classes[1])
    assert trained(plan, tmp_path / "run")["sets"]["test"]["auc"] > 0.95


def test_only_a_side_changes_a_recipes_turns_and_mirrors(photos):
    records = [
        {
            "image": photos.parent / row["image"],
            "eye": "LR"[n % 2],
            "type": ("A", "Ad", "As")[n % 3],
        }
        for n, row in enumerate(rows_of(photos))
    ]
    side = plan_of("tuned", records, "mirror=true", label=("eye",), positive="L").recipe
    assert (side.augment.max_rotation_deg, side.views.rotations_deg) == (30, ())
    assert not side.augment.flip_left_right and not side.training.mirror
    tympanogram = plan_of("tuned", records, label=("type",)).recipe
    assert tympanogram.augment.flip_left_right and len(tympanogram.views.rotations_deg) == 7
