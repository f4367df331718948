"""Calibration, net benefit, precision-recall and likelihood ratios, against other libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import logit
from sklearn.calibration import calibration_curve
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    class_likelihood_ratios,
    confusion_matrix,
)
from statsmodels.stats.contingency_tables import Table2x2
from statsmodels.stats.proportion import proportion_confint

from otoptic.errors import UsageError
from otoptic.stats import best_threshold, compare
from stats_support import logistic, multilabel, only, two_models


def one_model(cases=200, **options):
    columns = two_models(cases, **options)
    return {"truth": columns["truth"], "score": columns["a"]}


def regressions(table, **fit):
    """statsmodels' slope and intercept, each with its interval."""
    x, family = logit(table["score"]), sm.families.Binomial()
    slope = sm.GLM(table["truth"], sm.add_constant(x), family).fit(tol=1e-12, **fit)
    intercept = sm.GLM(table["truth"], np.ones(len(x)), family, offset=x).fit(tol=1e-12, **fit)
    return [
        value for each in (slope, intercept) for value in (each.params[-1], *each.conf_int()[-1])
    ]


def fitted(row):
    return [row["slope"], *row["slope_ci"], row["intercept"], *row["intercept_ci"]]


@pytest.mark.parametrize("cases", [200, 60_000])
def test_calibration_equals_statsmodels_and_scikit_learn(cases):
    table = one_model(cases)
    (row,) = compare(table)["calibration"]
    assert fitted(row) == approx(regressions(table), abs=1e-5)
    assert row["brier"] == approx(brier_score_loss(table["truth"], table["score"]))
    errors = (table["score"] - table["truth"]) ** 2
    worth = errors.mean() * (1 - errors.mean()) * cases / errors.var()
    assert row["brier_ci"] == approx(
        proportion_confint(errors.mean() * worth, worth, method="wilson")
    )
    observed, predicted = calibration_curve(*table.values(), n_bins=10, strategy="quantile")
    assert [group["observed"] for group in row["groups"]] == approx(observed, abs=2e-4)
    assert [group["predicted"] for group in row["groups"]] == approx(predicted, abs=1e-4)


def test_clustered_calibration_equals_statsmodels_sandwich():
    table = {name: np.repeat(values, 2) for name, values in one_model(300).items()}
    table["score"] = logistic(logit(table["score"]) + np.random.default_rng(0).normal(0, 0.3, 600))
    patient = np.arange(600) // 2
    (row,) = compare(table | {"patient": patient}, cluster="patient")["calibration"]
    expected = regressions(table, cov_type="cluster", cov_kwds={"groups": patient})
    assert fitted(row) == approx(expected, abs=1e-3)  # it also corrects for its parameters
    assert np.ptp(row["slope_ci"]) > 1.3 * np.ptp(regressions(table)[1:3])


@pytest.mark.parametrize(("stretch", "shift"), [(3, 0), (1, 2), (0.2, -9)])
def test_planted_miscalibration_is_found(stretch, shift):
    rng = np.random.default_rng(1)
    true = rng.normal(0, 1.5, 8000)
    truth = (rng.random(8000) < logistic(true)).astype(int)
    table = {"truth": truth, "score": logistic(stretch * true + shift)}
    (row,) = compare(table)["calibration"]
    assert row["slope_ci"][0] < 1 / stretch < row["slope_ci"][1]
    assert fitted(row) == approx(regressions(table), abs=1e-4)


def test_what_has_no_calibration_says_so_or_has_no_row():
    truth = [0, 0, 0, 1, 1, 1]
    (apart,) = compare({"truth": truth, "score": [0, 0.2, 0.3, 0.6, 0.8, 1]})["calibration"]
    assert apart["slope"] is None and "do not overlap" in apart["reason"]
    assert apart["brier"] == approx(0.33 / 6) and apart["intercept_ci"]
    ratings = compare({"truth": truth, "score": [1, 2, 4, 3, 5, 5]})
    assert not ratings["calibration"] and not ratings["decision_curves"]
    assert ratings["precision_recall"]


def test_each_label_has_its_own_rows():
    table = multilabel()
    result, fungi = compare(table), (table["truth_fungi"], table["p_fungi"])
    assert only(result["calibration"], class_="fungi")["brier"] == approx(brier_score_loss(*fungi))
    row = only(result["precision_recall"], class_="fungi")
    assert row["average_precision"] == approx(average_precision_score(*fungi))


@pytest.mark.parametrize("decimals", [1, 2, 8])
def test_net_benefit_and_average_precision_with_ties(decimals):
    table = one_model(decimals=decimals)
    result = compare(table)
    (row,) = result["decision_curves"]
    for risk, benefit in list(zip(row["risks"], row["net_benefit"], strict=True))[4::5]:
        _, fp, _, tp = confusion_matrix(table["truth"], table["score"] >= risk).ravel()
        assert benefit == approx((tp - fp * risk / (1 - risk)) / 200, abs=1e-5)
    (row,) = result["precision_recall"]
    expected = average_precision_score(*table.values())
    assert row["average_precision"] == approx(expected)
    assert row["ci"] == approx(proportion_confint(expected * 80, 80, method="wilson"))
    assert np.diff(row["recall"], prepend=0) @ row["precision"] == approx(expected, abs=1e-3)


def test_likelihood_ratios_equal_scikit_learn_and_statsmodels():
    table = one_model()
    (row,) = compare(table, threshold=0.5)["operating_points"]
    expected = class_likelihood_ratios(table["truth"], table["score"] >= 0.5)
    assert (row["lr_positive"], row["lr_negative"]) == approx(expected)
    counts = np.array([[row["tp"], row["fn"]], [row["fp"], row["tn"]]])
    assert row["lr_positive_ci"] == approx(Table2x2(counts).riskratio_confint())
    assert row["lr_negative_ci"] == approx(Table2x2(counts[:, ::-1]).riskratio_confint())
    twice = {name: np.repeat(values, 2) for name, values in table.items()}
    clustered = compare(twice | {"patient": np.arange(400) // 2}, cluster="patient", threshold=0.5)
    assert clustered["operating_points"][0]["lr_positive_ci"] == approx(row["lr_positive_ci"], 2e-3)


def test_an_empty_cell_gives_a_ratio_with_one_open_end():
    table = {"truth": [0] * 10 + [1] * 10, "score": [0.1] * 12 + [0.9] * 8}
    (row,) = compare(table, threshold=0.5)["operating_points"]
    low = Table2x2(np.array([[8, 2], [0, 10]]) + 0.5).riskratio_confint()[0]
    assert row["lr_positive"] is None and row["lr_positive_ci"] == [approx(low), None]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=12),
    st.lists(st.integers(0, 6), min_size=1, max_size=12),
    st.sampled_from([0.1, 0.5, 0.7, 0.9, 1]),
)
def test_a_floor_is_met_at_the_least_cost(positives, negatives, floor):
    truth, scores = [1] * len(positives) + [0] * len(negatives), positives + negatives

    def rates(threshold):
        return np.mean(np.array(positives) >= threshold), np.mean(np.array(negatives) < threshold)

    for kept, metric in enumerate(("sensitivity", "specificity")):
        found = rates(best_threshold(truth, scores, f"{metric}:{floor}"))
        allowed = [each for each in map(rates, range(8)) if each[kept] >= floor]
        assert found[kept] >= floor and found[1 - kept] == max(each[1 - kept] for each in allowed)


def test_a_floor_is_chosen_on_validation_cases():
    test, validation = one_model(), one_model(seed=1)
    result = compare(test, validation=[validation], threshold="Sensitivity:0.90")
    (row,) = result["operating_points"]
    assert (row["rule"], row["chosen_on"]) == ("sensitivity:0.9", "validation")
    assert row["threshold"] == best_threshold(*validation.values(), "sensitivity:0.9")


@pytest.mark.parametrize(
    "rule", ["sensitivity:90", "sensitivity", "precision:0.9", "specificity:0"]
)
def test_a_floor_that_is_none_is_refused(rule):
    with pytest.raises(UsageError, match=r"sensitivity:0\.9"):
        compare(one_model(), threshold=rule)
