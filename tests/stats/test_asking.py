"""What has two readings is asked about, and what has one is read, whatever its spelling."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from otoptic.errors import OtopticError
from otoptic.stats import compare
from stats_support import two_models

COLUMNS = two_models(40, decimals=3)
TRUTH, SCORE = COLUMNS["truth"], COLUMNS["a"]
PLAIN = {"case": np.arange(40), "truth": TRUTH, "cnn": SCORE}
AUC = approx([roc_auc_score(TRUTH, SCORE)])
FILES = np.array([f"e{n}.jpg" for n in range(40)])
RATING = np.ceil(SCORE * 5)


def aucs(*tables, **choices):
    return [row["auc"] for row in compare(*tables, **choices)["curves"]]


def changed(values, cell, rows=(3,)):
    return [cell if n in rows else str(value) for n, value in enumerate(values)]


def without(table, name):
    return {column: cells for column, cells in table.items() if column != name}


@pytest.mark.parametrize("names", [("B", "F", "N"), ("T", "Y", "no")])
def test_classes_are_never_merged_for_spelling_one_answer(names):
    truth = np.arange(60) % 3
    odds = np.exp(np.eye(3)[truth] + np.random.default_rng(0).normal(size=(60, 3)))
    scores = odds / odds.sum(axis=1, keepdims=True)
    table = {"truth": np.array(names)[truth]} | {
        f"p_{n}": scores[:, k] for k, n in enumerate(names)
    }
    found = {row["class"]: row["auc"] for row in compare(table)["curves"]}
    assert [found[name] for name in names] == approx(
        [roc_auc_score(truth == k, scores[:, k]) for k in range(3)]
    )


@pytest.mark.parametrize(
    ("tables", "choices", "message"),
    [
        (
            [PLAIN | {"truth": changed(TRUTH, "pending", (3, 4))}],
            {"positive": "1"},
            "row 4, .*pend",
        ),
        ([PLAIN | {"truth": changed(TRUTH, "9", (3, 4, 5))}], {"positive": "1"}, "row 4, .*'9'"),
        (
            [PLAIN | {"truth": changed(np.where(TRUTH, "effusion", "normal"), "efusion")}],
            {"positive": "effusion"},
            "row 4, .*'efusion' is not one of effusion, normal",
        ),
        ([PLAIN | {"cnn": changed(SCORE, "85")}], {}, "row 4, .*'85' is far outside"),
        ([PLAIN | {"cnn": changed(SCORE, "-1")}], {}, "row 4, .*'-1' is far outside"),
        ([PLAIN | {"cnn": changed(RATING, "9")}], {}, "row 4, .*'9' is far outside"),
        ([PLAIN | {"cnn": changed(RATING, "-1")}], {}, "row 4, .*'-1' is far outside"),
        ([PLAIN | {"cnn": changed(SCORE * 100, "999")}], {"score": "cnn"}, "row 4, .*'999'"),
        ([PLAIN | {"reader1": changed(TRUTH, "2")}], {}, "row 4, column 'reader1'"),
        ([PLAIN | {"cnn": changed(RATING, "77", (3, 4, 5))}], {}, "row 4, .*'77' is far outside"),
        ([PLAIN | {"truth": changed(TRUTH, "7", (3, 4, 5))}], {"positive": "1"}, "row 4, .*'7'"),
        ([PLAIN | {"truth": changed(TRUTH, "maybe", (3, 4))}], {"positive": "1"}, "row 4, .*maybe"),
        ([PLAIN | {"truth": np.where(TRUTH, "not intact", "intact")}], {}, "--positive"),
        ([PLAIN | {"pain_score": RATING, "prednisolone": TRUTH}], {}, "pain_score, prednisolone"),
        ([PLAIN | {"cup_disc_ratio": SCORE}], {}, "cup_disc_ratio.*--score cnn"),
        ([PLAIN | {"img": FILES}, PLAIN | {"Bild": FILES[::-1]}], {}, "--case 'Bild'"),
        ([PLAIN | {"study_id": range(40)}, PLAIN | {"Study ID": range(1, 41)}], {}, "--case"),
        ([PLAIN | {"visit": ["pre"] * 40}, PLAIN | {"visit": ["post"] * 40}], {}, "visit 'post'"),
        ([{"case": [1, 2], "truth": [0]}], {}, "equally long columns"),
        ([PLAIN | {"cnn": changed(SCORE, "2")}], {}, "row 4, .*'2' is far outside"),
        ([PLAIN | {"p_1": changed(SCORE, "1.3")}], {}, "row 4, .*'1.3' is no probability"),
        ([PLAIN | {"hearing_db": np.arange(40)}], {}, "hearing_db.*--score cnn"),
        ([without(PLAIN, "truth") | {"status": TRUTH, "perforation": TRUTH}], {}, "--truth"),
        ([PLAIN | {"truth": np.where(TRUTH, "M", "F")}], {}, "F or M.*--positive"),
        ([PLAIN | {"truth": np.where(TRUTH, "F", "N")}], {}, "F or N.*--positive"),
        ([PLAIN | {"patient": np.where(TRUTH, "yes", "no")}], {}, "--cluster or --no-cluster"),
        ([PLAIN], {"truth": "cnn", "score": "cnn"}, "different values|both the truth and a score"),
        ([PLAIN | {"File": FILES}, PLAIN | {"photo": FILES[::-1]}], {}, "--case 'photo'"),
        ([PLAIN | {"eye": ["OD"] * 40}, PLAIN | {"Side": ["L"] * 40}], {}, "Side 'L', but 'OD'"),
        ([PLAIN | {"MRN": FILES}, PLAIN | {"patient": FILES[::-1]}], {}, "patient.*--unpaired"),
        (
            [PLAIN | {"case": [f"{'ab'[n % 2]}/{n // 2}" for n in range(40)]}, PLAIN],
            {},
            "'0' could be any of a/0, b/0",
        ),
    ],
)
def test_what_has_two_readings_is_refused(tables, choices, message):
    with pytest.raises(OtopticError, match=message):
        compare(*tables, **choices)


def test_the_flags_that_the_messages_name_settle_it():
    rare = PLAIN | {"truth": changed(TRUTH, "2")}
    kept = np.array(rare["truth"]) == "1"
    assert aucs(rare, positive="1", order="0,1,2") == approx([roc_auc_score(kept, SCORE)])
    assert aucs(PLAIN | {"hearing_db": np.arange(40)}, score="cnn") == AUC
    shuffled = {"case": np.arange(40), "image": FILES[::-1], "reader1": SCORE[::-1]}
    assert aucs(PLAIN | {"image": FILES}, shuffled, case="image") == approx(aucs(PLAIN) * 2)


@pytest.mark.parametrize(
    "scores",
    [np.round(SCORE * 100).clip(0, 99), np.log(SCORE / (1 - SCORE)), np.exp(6 * SCORE), RATING - 3],
    ids=["percent", "logit", "marker", "from -2"],
)
def test_an_unusual_scale_is_no_code_for_a_gap(scores):
    assert aucs(PLAIN | {"cnn": scores}) == approx([roc_auc_score(TRUTH, scores)])


def test_tables_join_on_the_id_that_all_of_them_have():
    reads = {"File Name": FILES[::-1], "reader1": SCORE[::-1]}
    assert aucs(PLAIN | {"file_name": FILES}, reads) == approx(aucs(PLAIN) * 2)


def test_a_p_value_is_no_class():
    table = {"truth": np.where(TRUTH, "ill", "well"), "p_ill": SCORE, "p_value": SCORE[::-1]}
    assert aucs(table) == AUC


def test_a_patient_is_one_cluster_however_the_id_is_typed():
    ids = [f"P-{n // 2:03}" if n % 2 else f"p{n // 2}" for n in range(40)]
    assert compare(PLAIN | {"Patient No": ids})["cohort"][0]["clusters"] == 20
    assert compare(PLAIN | {"Patient No": ids}, no_cluster=True)["cohort"][0]["clusters"] is None


def test_a_table_may_be_a_frame_or_any_iterable_of_records():
    frame = pl.DataFrame(PLAIN)
    indexed = pd.DataFrame(PLAIN | {"note": [None, "x"] * 20}).set_index("case")
    for table in (frame, indexed, frame.to_dicts(), iter(frame.to_dicts()), [frame]):
        assert aucs(table) == AUC


CALL = (SCORE > 0.5).astype(int)
SCORED = {"case": np.arange(40), "score": SCORE}
STACKED = {"truth": np.tile(TRUTH, 2), "score": np.r_[SCORE, COLUMNS["b"]]}
EARS = {"id": np.arange(40) // 2, "Location": ["AS", "AD"] * 20, "truth": TRUTH[:20].repeat(2)}
BY_SCORE = [
    pl.DataFrame({"truth": TRUTH, "score": COLUMNS[name]}).sort("truth", "score") for name in "ab"
]


@pytest.mark.parametrize(
    ("tables", "choices", "message"),
    [
        ([SCORED | {"label": CALL, "effusion": TRUTH}], {}, "label, effusion.*--truth"),
        ([SCORED | {"diagnosis": 1 - CALL, "culture": TRUTH}], {}, "diagnosis, culture.*--truth"),
        ([{"label": CALL, "effusion": TRUTH}], {}, "label, effusion.*--truth"),
        ([{"label": CALL, "cnn": COLUMNS["b"], "gt_label": TRUTH}], {}, "label, gt_label.*--truth"),
        ([PLAIN | {"surgeon": CALL}], {}, "cases: surgeon"),
        ([PLAIN | {"CAD": CALL}], {}, "cases: CAD"),
        ([PLAIN | {"otologist": np.arange(40) % 3 + 1}], {}, "cases: otologist"),
        ([PLAIN | {"reader1_cnn": SCORE}], {}, "reader1_cnn.*--readers"),
        ([("reader_study", PLAIN | {"reader1": CALL, "smoker": CALL})], {}, "cases: smoker"),
        ([EARS | {"reader1": CALL}], {}, "--case 'id,Location'"),
        ([PLAIN | {"Op": ["AS"] * 40}, PLAIN | {"Op": ["AD"] * 40}], {}, "Op 'AD', but 'AS'"),
        ([PLAIN | {"truth": changed(TRUTH, "2", (3, 4, 5))}], {"positive": "1"}, "row 4, .*'2'"),
        ([{"truth": [0, 1, 0, 1, 2, 0], "cnn": SCORE[:6]}], {"positive": "1"}, "row 5, .*'2'"),
        ([PLAIN | {"reader1": changed(CALL, "2", (3, 4))}], {}, "row 4, column 'reader1'"),
        ([STACKED | {"arch": np.repeat(["R18", "R50"], 40)}], {}, "'arch'.*--case.*--by"),
        ([STACKED | {"seed": np.repeat([1, 2], 40)}], {}, "'seed'.*--case.*--by"),
        ([STACKED | {"id": range(80), "model": np.repeat(["a", "b"], 40)}], {}, "'model'.*--case"),
        ([STACKED | {"fold": np.repeat([1, 2], 40)}], {}, "'fold' has the same truths"),
        ([SCORED | {"truth": TRUTH, "y_pred": 1 - CALL}], {}, "'y_pred' does not follow"),
        ([PLAIN | {"response": np.arange(40) % 2}], {}, "'response' does not .*--threshold"),
        ([PLAIN | {"cnn_std": SCORE / 9, "model_version": RATING}], {}, "cnn_std, model_version"),
        ([SCORED | {"truth": TRUTH, "is_train": CALL}], {}, "--set-column 'is_train'"),
        (BY_SCORE, {}, "sorted by .*--unpaired"),
        ([PLAIN | {"age": changed(np.arange(40) + 30, "999")}], {"by": "age:40"}, "row 4, .*'999'"),
    ],
)
def test_what_could_be_misread_is_asked_about(tables, choices, message):
    with pytest.raises(OtopticError, match=message):
        compare(*tables, **choices)


@pytest.mark.parametrize(
    ("table", "choices"),
    [
        (SCORED | {"label": CALL, "effusion": TRUTH}, {"truth": "effusion"}),
        (SCORED | {"label": TRUTH, "smoker": CALL}, {}),
        (SCORED | {"label": TRUTH, "predicted_label": CALL}, {}),
        (SCORED | {"truth": TRUTH, "surgeon": CALL, "CAD": CALL}, {}),
        (PLAIN | {"surgeon": CALL}, {"score": "cnn"}),
        (PLAIN | {"response": np.arange(40) % 2}, {"threshold": 0.5}),
        (without(PLAIN, "cnn") | {"CAD": SCORE}, {}),
        (PLAIN | {"tympanogram": ["As", "Ad"] * 20, "curve": ["As", "Ad", "B", "A"] * 10}, {}),
        (without(PLAIN, "case") | {"scope": ["rigid"] * 15 + ["phone"] * 25}, {}),
        (PLAIN | {"model": ["X100"] * 15 + ["X200"] * 25}, {}),
    ],
)
def test_a_table_with_one_reading_is_not_asked_about(table, choices):
    assert aucs(table, **choices) == AUC


def test_a_perfect_model_keeps_its_label_and_a_common_third_grade_is_a_class():
    assert aucs(SCORED | {"label": CALL}) == [1]
    grade = np.arange(40) % 3
    assert aucs(PLAIN | {"truth": grade}, positive="1") == approx(
        [roc_auc_score(grade == 1, SCORE)]
    )


@pytest.mark.parametrize(
    ("columns", "roles"),
    [
        ({"radiologist": CALL}, ["reader"]),
        ({"expert": CALL, "resident": CALL}, ["reader", "reader"]),
        ({"surgeon1": RATING, "pred_reader2": CALL}, ["reader", "reader"]),
        ({"surgeon": SCORE, "CAD": SCORE}, ["reader", "model"]),
    ],
)
def test_readers_are_told_from_models(columns, roles):
    assert [row["role"] for row in compare(PLAIN | columns)["curves"]] == ["model", *roles]


def test_sides_under_any_name_tell_a_patients_ears_apart():
    ears = without(EARS, "id") | {"patient": EARS["id"]}
    reads = pl.DataFrame(without(ears, "truth") | {"reader1": SCORE}).reverse()
    assert aucs(ears | {"cnn": SCORE}, reads) == approx([roc_auc_score(EARS["truth"], SCORE)] * 2)


@pytest.mark.parametrize("column", ["study_id", "scan", "video"])
def test_cases_that_share_an_id_are_clustered_without_a_patient_column(column):
    table = PLAIN | {column: np.arange(40) // 2}
    assert compare(table)["curves"] == compare(table, cluster=column)["curves"]
    assert compare(table)["cohort"][0]["clusters"] == 20
    assert compare(PLAIN | {column: np.arange(40) % 3})["cohort"][0]["clusters"] is None
