"""However a table is reshaped, each command gives the clean table's result or refuses it.

Without a damaged cell it must give the result.
"""

import csv
import io
import random

import numpy as np
import openpyxl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from otoptic.ct import Box, Outputs, Settings, save_regions
from otoptic.errors import OtopticError
from otoptic.images import write_image
from otoptic.nifti import write_nifti
from otoptic.stats import compare
from otoptic.tables import write_csv
from otoptic.training import CohortOptions, load_cohort

SEEDS = range(40)
ROWS = 30
TRUTH = [n % 3 == 0 for n in range(ROWS)]

HEADERS = {
    "case": ["case", "Case", "Case No.", "ID", "case_id"],
    "truth": ["truth", "Label", "Ground Truth", "DIAGNOSIS", "y_true"],
    "image": ["image", "File Name", "Photo", "image_path"],
    "scan": ["scan", "Scan", "File", "path"],
    "side": ["side", "Ear", "Affected ear", "Laterality", "Side (L/R)"],
    "cnn": ["cnn", "CNN ", "Probability", "resnet50"],
}
CLASSES = [("0", "1"), ("No", "YES"), ("no effusion", "effusion"), ("Normal", "épanchement")]
SIDES = [("right", "left"), ("R", "L"), ("Rt.", "Lt."), ("AD", "AS"), ("Right ear", "LEFT EAR")]
EXTRAS = {
    "Age": lambda n: str(20 + n),
    "sex": lambda n: "FM"[n % 2],
    "Notes": lambda n: ['2" scar', "", "seen, twice", "total"][n % 4],
    "No.": lambda n: str(n + 1),
    "examined": lambda n: f"{n % 28 + 1}.03.2021",
}
DAMAGE = [lambda cell: "99", lambda cell: "?", lambda cell: "unknown", lambda cell: f"x{cell}"]


def reshaped(columns, rng, path):
    """Save the columns as someone might. Returns whether a cell was damaged."""
    table = {rng.choice(HEADERS[name]): list(cells) for name, cells in columns.items()}
    count = len(next(iter(table.values())))
    damaged = rng.random() < 0.25
    if damaged:
        cells, row = rng.choice(list(table.values())), rng.randrange(count)
        cells[row] = rng.choice(DAMAGE)(cells[row])
    for name in rng.sample(list(EXTRAS), rng.randrange(4)):
        table[name] = [EXTRAS[name](n) for n in range(count)]
    header = rng.sample(list(table), len(table))
    body = [[table[name][n] for name in header] for n in rng.sample(range(count), count)]
    body.insert(rng.randrange(count), [])
    title = rng.choice([[], [["Otitis study, ENT, site 2, spring"], []], [["Exported", "2024"]]])
    rows = [*title * (len(header) > 2), header, *body]
    if rng.random() < 0.25:
        book = openpyxl.Workbook()
        for row in [["variable", "meaning"], ["truth", "what the surgeon saw"]]:
            book.active.append(row)
        sheet = book.create_sheet("Data")
        for row in rows:
            sheet.append(row)
        book.save(path)
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=rng.choice(",;\t")).writerows(rows)
        path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return damaged


def check(path, columns_for, result_of, expected):
    refused = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        classes, sides = rng.choice(CLASSES), rng.choice(SIDES)
        damaged = reshaped(columns_for(rng, classes, sides), rng, path)
        try:
            found = result_of(classes[1])
        except OtopticError as error:
            assert damaged, f"seed {seed}: {error}"
            refused += 1
        else:
            assert found == expected, f"seed {seed}"
    assert 0 < refused < len(SEEDS) / 2


def test_roc_compare(tmp_path):
    scores = np.random.default_rng(0).beta(2 + np.array(TRUTH), 2).round(3)

    def columns(rng, classes, sides):
        point = rng.choice(".,")
        return {
            "case": [f"{n:03}" for n in range(ROWS)],
            "truth": [classes[each] for each in TRUTH],
            "cnn": [str(score).replace(".", point) for score in scores],
        }

    def result(positive):
        return [(row["class"] == positive, row["auc"]) for row in compare(path)["curves"]]

    path = tmp_path / "t.csv"
    check(path, columns, result, [(True, approx(roc_auc_score(TRUTH, scores)))])


def test_train_cnn_labels(tmp_path):
    # The files' numbers are in another order than the rows', so a join on `No.` would show.
    names = [str(n * 7 % ROWS + 1) for n in range(ROWS)]
    for name in names:
        noise = np.random.default_rng(int(name)).integers(256, size=(24, 24, 3), dtype=np.uint8)
        write_image(tmp_path / "img" / f"{name}.png", noise)

    def columns(rng, classes, sides):
        form = rng.choice(["{}.png", "img/{}.png", "img\\{}.PNG", "{}", "{:0>3}.jpg"])
        return {"image": map(form.format, names), "truth": [classes[each] for each in TRUTH]}

    def result(positive):
        cohort = load_cohort(tmp_path / "img", CohortOptions(labels_table=path))
        assert cohort.classes[1:] == (positive,)
        return {r["case"].split("/")[-1]: r["truth"] == positive for r in cohort.records}

    path = tmp_path / "t.csv"
    check(path, columns, result, dict(zip(names, TRUTH, strict=True)))


@pytest.fixture
def landmarks(tmp_path):
    affine = np.diag([4.0, 4, 4, 1])
    affine[:3, 3] = -60
    voxels = np.pad(np.full((24, 24, 24), 40, np.int16), 3, constant_values=-1000)
    voxels[15, 15, 15] = 1500
    points = []
    for n in range(4):
        write_nifti(tmp_path / f"p{n}.nii", voxels, affine)
        for side, x in (("right", -40), ("left", 40)):
            points.append(
                {"scan": f"p{n}", "side": side, "landmark": "hsc", "x": x, "y": 0, "z": 0}
            )
    return write_csv(tmp_path / "landmarks.csv", points)


def test_ct_roi(tmp_path, landmarks):
    def columns(rng, classes, sides):
        return {"scan": [f"p{n}.nii" for n in range(4)], "side": [*sides, *sides]}

    def result(positive):
        settings = Settings(box=Box((4, 4, 4)), landmarks=landmarks)
        ears = save_regions(path, Outputs(tmp_path / "ears"), settings)
        return sorted(ear["case"] for ear in ears)

    path = tmp_path / "t.csv"
    check(path, columns, result, ["p0:right", "p1:left", "p2:right", "p3:left"])
