"""The Python API takes what a researcher has in hand."""

import importlib
import inspect
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

from otoptic.errors import InputError
from otoptic.images import read_image
from otoptic.inference import PredictOptions, gradcam, open_model, predict
from otoptic.phantoms.photos import write_photos
from otoptic.training import CohortOptions, SplitOptions, load_recipe, make_plan
from small_models import EAR_CARD, EYE_CARD, save
from support import ROOT


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 40)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api") / "model"
    save(folder, EYE_CARD)
    return open_model(folder)


def scores(answers):
    return [list(answer["scores"].values())[-1] for answer in answers]


def test_predict_takes_paths_generators_frames_and_pixels(model, labels):
    paths = [str(path) for path in sorted((labels.parent / "images").iterdir())[:2]]
    expected = scores(predict(model.path, paths))
    assert len(set(expected)) == 2
    for inputs in (
        ({"image": path} for path in paths),
        pd.DataFrame({"File Name": paths}),
        pl.DataFrame({"image": paths}),
        np.array(paths),
        np.stack([read_image(path) for path in paths]),
        [Image.open(paths[0]), paths[1]],
    ):
        assert scores(predict(model, inputs)) == expected
    for one in (paths[0], read_image(paths[0]), Image.open(paths[0])):
        assert scores(predict(model, one)) == expected[:1]
    assert list(predict(model, [])) == []


def test_labels_may_be_a_frame(model, labels):
    table = pd.DataFrame({"image": ["eye000.png"], "label": [EYE_CARD.classes[1]]})
    (answer,) = predict(model, labels.parent / "images/eye000.png", PredictOptions(labels=table))
    assert answer["truth"] == EYE_CARD.classes[1]


def test_an_array_whose_scale_is_unknown_is_refused(model):
    with pytest.raises(InputError, match=r"input 1: a picture is uint8.*got float64"):
        list(predict(model, np.zeros((64, 64, 3))))


def test_gradcam_takes_an_array(model, labels, tmp_path):
    path = labels.parent / "images/eye000.png"
    (by_path,), (by_array,) = (gradcam(model, each, tmp_path) for each in (path, read_image(path)))
    np.testing.assert_array_equal(np.load(by_array["heatmap"]), np.load(by_path["heatmap"]))


def test_predict_takes_ears_in_memory(tmp_path):
    save(tmp_path / "model", EAR_CARD)
    voxels = np.random.default_rng(0).integers(-1000, 2000, (32, 32, 32), dtype=np.int16)
    np.save(tmp_path / "ear.npy", voxels)
    expected = scores(predict(tmp_path / "model", tmp_path / "ear.npy"))
    assert scores(predict(tmp_path / "model", voxels)) == expected
    (answer,) = predict(tmp_path / "model", [(voxels, {"case": "p1:left", "side": "left"})])
    assert (answer["case"], scores([answer])) == ("p1:left", expected)


def test_options_left_out_of_a_plan_are_the_recipes(labels):
    recipe = load_recipe("multilabel-sex", ["backbone=tiny", "folds=2"])

    def tests(plan):
        return [fold.tests["test"].tolist() for fold in plan.splits.folds]

    plain = make_plan(recipe, labels, seed=3)
    given = make_plan(recipe, labels, CohortOptions(group="patient"), SplitOptions(), seed=3)
    assert given.cohort.labels == ("sex",) and len(tests(given)) == 2
    assert tests(given) == tests(plain) != tests(make_plan(recipe, labels, seed=4))


@pytest.mark.parametrize(
    "area", ["otoscopy", "ct", "training", "inference", "stats", "report", "tables"]
)
def test_every_export_has_its_parameters_and_an_example(area):
    package = importlib.import_module(f"otoptic.{area}")
    lacking = []
    for name in package.__all__:
        export = getattr(package, name)
        text = inspect.getdoc(export) or ""
        explained = any(word in text.lower() for word in ("args:", "attributes:", "parameters"))
        if "Example" not in text or (inspect.signature(export).parameters and not explained):
            lacking.append(name)
    assert not lacking


def test_no_folder_has_more_than_15_modules():
    modules = Counter(path.parent for path in (ROOT / "lib").rglob("[!_]*.py"))
    assert max(modules.values()) <= 15
