"""The AUC and its variance, against formulas written out pair by pair."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import roc_auc_score, roc_curve

from otoptic.errors import InputError
from otoptic.stats import auc, auc_interval, best_threshold, compare, delong_test
from otoptic.stats.methods.curve import Curve, Partial
from stats_support import two_models

rows = st.lists(st.tuples(st.booleans(), st.integers(0, 6), st.integers(0, 6)), max_size=40)
tables = rows.map(lambda more: np.array([(0, 1, 2), (0, 3, 0), (1, 2, 2), (1, 5, 1), *more]).T)


def components(truth, scores):
    x, y = scores[truth == 1, None], scores[truth == 0]
    kernel = (x > y) + 0.5 * (x == y)
    return kernel.mean(axis=1), kernel.mean(axis=0)


@given(tables)
def test_auc_and_delong_variance_with_ties(table):
    truth, a, b = table
    (a10, a01), (b10, b01) = components(truth, a), components(truth, b)
    variance = np.var(a10 - b10, ddof=1) / len(a10) + np.var(a01 - b01, ddof=1) / len(a01)
    test = delong_test(truth, a, b)
    assert auc(truth, a) == approx(roc_auc_score(truth, a), abs=1e-12)
    assert test.difference == approx(a10.mean() - b10.mean(), abs=1e-12)
    assert (test.se or 0) == approx(np.sqrt(variance), abs=1e-12)


@given(tables)
def test_order_and_rising_transforms_do_not_matter(table):
    truth, a, _ = table
    assert auc_interval(truth[::-1], np.exp(a[::-1])) == approx(auc_interval(truth, a))
    assert auc(truth, -a) == approx(1 - auc(truth, a))


@given(tables, st.floats(0.05, 0.95))
def test_partial_areas_add_up(table, cut):
    curve = Curve.of(table[0] == 1, table[1] * 1.0)
    for focus in ("specificity", "sensitivity"):
        parts = Partial(0, cut, focus), Partial(cut, 1, focus)
        assert sum(map(curve.partial_auc, parts)) == approx(curve.auc)


def test_standardised_partial_auc_is_scikit_learns():
    columns = two_models(decimals=2)
    curve = compare(columns, partial="0.8,1")["curves"][0]
    expected = roc_auc_score(columns["truth"], columns["a"], max_fpr=0.2)
    assert curve["partial_auc_standardised"] == approx(expected)


@given(tables)
def test_no_threshold_beats_the_chosen_one(table):
    truth, a, _ = table
    fpr, tpr, _ = roc_curve(truth, a, drop_intermediate=False)
    costs = {"youden": lambda x, y: x - y, "topleft": lambda x, y: x**2 + (1 - y) ** 2}
    for rule, cost in costs.items():
        called = a >= best_threshold(truth, a, rule)
        ours = cost(called[truth == 0].mean(), called[truth == 1].mean())
        assert ours == approx(cost(fpr, tpr).min())


def test_obuchowski_1997_with_uneven_clusters():
    columns = two_models(90, decimals=1)
    truth, patient = columns["truth"], np.random.default_rng(0).integers(35, size=90)
    (a10, a01), (b10, b01) = (components(truth, columns[name]) for name in "ab")
    theta, m, n = (a10 - b10).mean(), len(a10), len(a01)
    x, y = (
        np.bincount(patient[truth == side], v - theta, 35)
        for side, v in ((1, a10 - b10), (0, a01 - b01))
    )
    i10, i01, i = (len(set(each)) for each in (patient[truth == 1], patient[truth == 0], patient))
    s10, s01 = i10 / ((i10 - 1) * m) * x @ x, i01 / ((i01 - 1) * n) * y @ y
    variance = s10 / m + s01 / n + 2 * i / (i - 1) * (x @ y) / (m * n)
    test = compare(columns | {"patient": patient}, cluster="patient")["comparisons"][0]
    assert test["se"] == approx(np.sqrt(variance), rel=1e-12)


def test_copies_within_a_cluster_add_nothing():
    columns = two_models(60)
    truth, a, patient = (np.tile(x, 3) for x in (columns["truth"], columns["a"], np.arange(60)))
    for delong, tolerance in ((True, 1e-9), (False, 0.005)):
        once = auc_interval(columns["truth"], columns["a"], delong=delong)
        assert auc_interval(truth, a, clusters=patient, delong=delong) == approx(
            once, abs=tolerance
        )


def test_near_ties_are_not_ties():
    scores = [1 - 3e-16, 1 - 2e-16 * 0.5, 1 - 5e-16, 1.0]
    result = compare({"truth": [0, 1, 0, 1], "score": scores})
    assert (result["curves"][0]["auc"], result["operating_points"][0]["accuracy"]) == (1, 1)


def test_a_million_rows_lose_no_precision():
    """Scores 0, 0, 1, 1, 2, ... with alternating truth: each pair ties, and the AUC is 1/2."""
    position = np.arange(1_000_000)
    assert auc(position % 2, position // 2) == 0.5
    assert auc(position % 2, position) == approx(0.5 + 1 / len(position), abs=1e-15)


@pytest.mark.parametrize("bootstrap", [0, 200])
@pytest.mark.parametrize("kind", ["identical", "perfect"])
def test_identical_or_perfect_scores_give_p_1(kind, bootstrap):
    columns = two_models()
    if kind == "perfect":
        columns |= {name: columns[name] + columns["truth"] for name in "ab"}
    else:
        columns["b"] = columns["a"]
    (test,) = compare(columns, score=["a", "b"], bootstrap=bootstrap)["comparisons"]
    assert (test["difference"], test["p"]) == (0, 1)


def test_a_difference_without_variance_is_not_p_0():
    test = delong_test([0, 0, 1, 1], [1, 2, 3, 4], [5, 5, 5, 5])
    assert (test.difference, test.p) == (0.5, None) and "no variance" in test.reason


def test_auc_under_a_half_is_reported_as_it_is():
    columns = two_models()
    result = compare({"truth": columns["truth"], "score": 1 - columns["a"]})
    assert result["curves"][0]["auc"] == approx(1 - roc_auc_score(columns["truth"], columns["a"]))
    assert "below 0.5" in result["notes"][0] and "--positive" in result["notes"][0]


@pytest.mark.parametrize("bootstrap", [0, 100])
@pytest.mark.parametrize("positives", [0, 1])
def test_a_class_with_one_case_or_none_gives_null_and_the_reason(positives, bootstrap):
    columns = two_models(10) | {"truth": (np.arange(10) < positives) * 1}
    result = compare(columns, bootstrap=bootstrap, partial="0.8")
    curve, test = result["curves"][0], result["comparisons"][0]
    assert (curve["auc"], curve["ci"], test["p"]) == (None, None, None)
    assert f"{positives} positive" in curve["reason"] and test["reason"] == curve["reason"]


@pytest.mark.parametrize(
    ("truth", "scores"), [([0, 1], [1]), ([0, 2], [1, 2]), ([0, 1], [1, np.nan]), ([1, 1], [1, 2])]
)
def test_arrays_that_make_no_curve_are_refused(truth, scores):
    with pytest.raises(InputError):
        auc(truth, scores)
