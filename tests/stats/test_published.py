"""Published figures, to the digits given."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from otoptic.stats import compare
from stats_support import only


def test_asah_as_in_proc(data):
    result = compare(data / "roc/asah.csv", score=["wfns", "s100b"], delong=True, partial="0.8")
    test, curve = result["comparisons"][0], only(result["curves"], name="s100b")
    assert (test["statistic"], test["p"]) == approx((2.20898359144091, 0.0271757822291882), 1e-13)
    assert curve["auc"] == approx(0.731368563686, abs=1e-12)
    assert curve["ci"] == approx([0.630118211762, 0.832618915610], abs=1e-12)
    assert curve["partial_auc"] == approx(0.0805894308943, abs=1e-13)


@pytest.mark.parametrize("rule", ["youden", "topleft"])
def test_asah_thresholds(data, rule):
    result = compare(data / "roc/asah.csv", score="s100b", threshold=rule)
    assert result["operating_points"][0]["threshold"] == 0.205


def test_asah_unpaired(data):
    table = pl.read_csv(data / "roc/asah.csv")
    a, b = ((name, table.select("case", "truth", score=name)) for name in ("wfns", "s100b"))
    assert compare(a, b, unpaired=True)["comparisons"][0]["p"] == approx(0.152825378809, abs=1e-12)


def test_hanley_and_mcneil():
    """Their Table I: how many normal and abnormal images got each of five ratings."""
    normal, abnormal = (33, 6, 6, 11, 2), (3, 2, 2, 11, 33)
    rating = np.repeat(np.tile(np.arange(1, 6), 2), normal + abnormal)
    (curve,) = compare({"truth": np.repeat([0, 1], [58, 51]), "rating": rating})["curves"]
    assert (round(curve["auc"], 4), round(curve["se"], 4)) == (0.8932, 0.0307)


def test_van_dyke(data):
    (test,) = compare(data / "roc/vandyke.csv")["reader_tests"]
    assert (test["mean_a"], test["mean_b"]) == approx((0.89703704, 0.94083736), abs=5e-9)
    found = round(test["se"], 5), round(test["f"], 2), round(test["df"], 2), round(test["p"], 4)
    assert found == (0.02075, 4.46, 15.26, 0.0517)


def test_one_algorithm_against_nine_readers(data):
    (test,) = compare(data / "roc/cad_vs_readers.csv")["reader_tests"]
    assert (test["mean_a"], test["mean_b"]) == approx((0.8169271, 0.8486632), abs=5e-8)
    assert (test["readers"], round(test["df"], 1), round(test["p"], 3)) == (9, 877.9, 0.321)


def test_mitotic_figures_clustered_by_slide(data):
    result = compare(data / "roc/mitotic.csv", cluster="wsiName")
    test = only(result["reader_tests"], a="scanner.A", b="microscope")
    assert (round(test["mean_a"], 3), round(test["mean_b"], 3)) == (0.701, 0.798)
    assert (round(test["se"], 4), round(test["p"], 5)) == (0.0165, 0.00414)


def test_viper_differs_only_by_the_readers_weights(data):
    result = compare(data / "roc/viper.csv", sets="screeningLowP")
    (test,) = result["reader_tests"]
    assert (test["difference"], test["se"]) == approx((-0.029, 0.024), abs=0.004)

    def weighted(modality):
        rows = [row for row in result["curves"] if row["modality"] == modality]
        pairs = [row["positives"] * row["negatives"] for row in rows]
        return np.average([row["auc"] for row in rows], weights=pairs)

    assert round(weighted("FFDM") - weighted("SFM"), 3) == -0.029


def test_otoxnet_table_4():
    matrix = [[97, 9, 4, 4], [8, 158, 2, 1], [7, 4, 42, 3], [5, 11, 2, 37]]
    classes = np.array(["effusion", "normal", "perforation", "tympanosclerosis"])
    true, called = (np.repeat(each.ravel(), np.ravel(matrix)) for each in np.indices((4, 4)))
    result = compare({"truth": classes[true], "prediction": classes[called]})
    macro = only(result["operating_points"], class_="macro")
    names = ("accuracy", "sensitivity", "specificity", "precision", "f1")
    assert [round(100 * macro[name], 1) for name in names] == [84.8, 80.2, 94.4, 84.0, 81.8]
    assert result["confusion"][0]["matrix"] == matrix
