"""What a release stored opens whole and gives that release's answers. See make_fixtures.sh."""

import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from otoptic import report
from otoptic.inference import PredictOptions, gradcam, predict
from otoptic.regions import read_regions
from otoptic.stats import compare
from otoptic.training import SplitOptions, load_cohort, make_splits

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name, autouse=True)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def records(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@pytest.mark.parametrize("engine", ["onnx", "keras"])
@pytest.mark.parametrize(
    ("model", "inputs", "answers"),
    [
        ("photo-run", ["new/images", "eyes/images"], "photo-answers.jsonl"),
        ("photo-run/fold-1", ["new/images"], "fold-answers.jsonl"),
        ("ct-run", ["ears", "nifti"], "ct-answers.jsonl"),
    ],
)
def test_a_model_gives_the_same_answers(model, inputs, answers, engine):
    expected, found = records(answers), list(predict(model, inputs, PredictOptions(engine=engine)))
    assert np.ptp([max(old["scores"].values()) for old in expected]) > 1e-3
    for old, new in zip(expected, found, strict=True):
        assert new["scores"] == approx(old["scores"], abs=1e-5)
        assert all(new[name] == old[name] for name in ("case", "prediction", "folds"))


@pytest.mark.parametrize(("model", "inputs"), [("photo-run", "new/images"), ("ct-run", "nifti")])
def test_a_model_still_gives_heatmaps(model, inputs):
    found = list(gradcam(model, inputs))
    assert found and all(np.isfinite(np.load(each["heatmap"])).all() for each in found)


def test_regions_keep_their_geometry_and_fields():
    for old in records("ears.jsonl"):
        (region,) = read_regions(Path("ears", Path(old.pop("image")).name))
        assert region.voxels.shape == (16, 16, 16) and region.mirrored
        assert region.affine.tolist() == old["affine"]
        assert {name: region.record[name] for name in old} == old


def test_a_runs_tables_give_the_same_figures():
    (old,), (new,) = records("result.json")[0]["curves"], compare("photo-run")["curves"]
    assert (new["class"], new["auc"], new["se"]) == (old["class"], old["auc"], approx(old["se"]))


def test_a_runs_folds_can_be_reused():
    cohort = load_cohort("eyes/labels.csv")
    folds = make_splits(cohort, SplitOptions(file="photo-run/splits.csv")).folds
    found = {(cohort.records[i]["case"], str(f.number)) for f in folds for i in f.tests["test"]}
    with Path("photo-run/predictions.csv").open() as file:
        assert found == {(row["case"], row["fold"]) for row in csv.DictReader(file)}


def test_a_saved_result_opens_whole():
    def cells(text):
        rows = csv.DictReader(io.StringIO(text))
        return [{name: cell.removesuffix(".0") for name, cell in r.items() if cell} for r in rows]

    result = report.read_result("result.json")
    assert cells(report.to_csv_text(result)) == cells(Path("result.csv").read_text())
    report.write_report(result, "report.html")
    page = Path("report.html").read_text()
    assert "A saved result" in page and f"{result['curves'][0]['auc']:.3f}" in page
