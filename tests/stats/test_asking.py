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
