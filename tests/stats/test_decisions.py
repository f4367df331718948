"""Thresholds, confusion metrics and tests of correctness, against scikit-learn and statsmodels."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from otoptic.errors import UsageError
from otoptic.stats import best_threshold, compare, holm
from stats_support import multilabel, only, predictions, save, save_run, two_models


def test_metrics_and_wilson_intervals_at_a_fixed_threshold():
    columns = two_models(decimals=1)
    truth, called = columns["truth"], columns["a"] >= 0.5
    row = compare(columns, threshold=0.5)["operating_points"][0]
    tn, fp, fn, tp = metrics.confusion_matrix(truth, called).ravel()
    assert [row[name] for name in ("tn", "fp", "fn", "tp", "chosen_on")] == [tn, fp, fn, tp, None]
    assert row["f1"] == approx(metrics.f1_score(truth, called))
    assert row["balanced_accuracy"] == approx(metrics.balanced_accuracy_score(truth, called))
    shares = {"sensitivity": (tp, fn), "specificity": (tn, fp), "precision": (tp, fp)}
    for name, (right, wrong) in (
        shares | {"npv": (tn, fn), "accuracy": (tp + tn, fp + fn)}
    ).items():
        assert row[name] == approx(right / (right + wrong))
        assert row[f"{name}_ci"] == approx(
            proportion_confint(right, right + wrong, method="wilson")
        )


def test_all_right_has_an_interval_and_an_empty_denominator_is_null():
    row = compare(two_models(), threshold=2)["operating_points"][0]
    assert row["specificity_ci"] == approx(proportion_confint(72, 72, method="wilson"))
    assert (row["precision"], row["precision_ci"], row["f1"]) == (None, None, 0)


def test_a_tables_own_prediction_is_honoured_until_a_threshold_is_asked_for():
    table = predictions()
    own, fixed = (compare(table, threshold=t)["operating_points"][0] for t in (None, 0.9))
    assert (own["rule"], own["accuracy"]) == (
        "as given",
        (table["truth"] == table["prediction"]).mean(),
    )
    assert fixed["tp"] + fixed["fp"] == (table["p_diseased"] >= 0.9).sum()


def test_a_threshold_says_where_it_was_chosen(tmp_path):
    other = two_models(seed=1)
    test, validation = save(tmp_path / "t.csv", two_models()), save(tmp_path / "v.csv", other)
    row = compare(test, validation=validation, threshold="topleft")["operating_points"][1]
    assert row["threshold"] == best_threshold(other["truth"], other["b"], "topleft")
    assert row["chosen_on"] == "validation"
    for choices in ({}, {"validation": test}):
        assert compare(test, **choices)["operating_points"][0]["chosen_on"] == "this data"


def test_validation_tables_go_with_their_models_in_order(tmp_path):
    def table(name, seed):
        columns = two_models(seed=seed)
        return save(
            tmp_path / f"{name}{seed}.csv", {"truth": columns["truth"], "score": columns[name]}
        )

    rows = compare(table("a", 0), table("b", 0), validation=[table("a", 1), table("b", 1)])
    other = two_models(seed=1)
    expected = [best_threshold(other["truth"], other[name]) for name in "ab"]
    assert [row["threshold"] for row in rows["operating_points"]] == expected
    with pytest.raises(UsageError, match="no scores of b0"):
        compare(table("a", 0), table("b", 0), validation=table("a", 1))


def test_each_fold_of_a_run_gets_its_own_validation_threshold(tmp_path):
    test, validation = predictions(), predictions(seed=1, name="validation")
    save(save_run(tmp_path / "run", test) / "validation.csv", validation)
    result = compare(tmp_path / "run", threshold="youden")
    chosen = {
        fold: best_threshold(rows["truth"] == "diseased", rows["p_diseased"])
        for (fold,), rows in validation.group_by("fold")
    }
    called = test["p_diseased"] >= test["fold"].replace_strict(chosen)
    (row,) = result["operating_points"]
    assert (row["chosen_on"], row["tp"] + row["fp"]) == ("validation, per fold", called.sum())


def test_a_fold_whose_validation_lacks_a_class_borrows_no_other_folds_cases():
    validation = predictions(name="validation").filter(
        (pl.col("fold") > 1) | (pl.col("truth") == "normal")
    )
    result = compare(pl.concat([predictions(), validation]), threshold="youden")
    first = predictions().filter(fold=1, truth="diseased")
    assert (
        only(result["folds"], metric="sensitivity")["values"][0]
        == (first["p_diseased"] >= 0.5).mean()
    )
    assert any("0.5 is used" in note for note in result["notes"])


def test_multiclass_against_scikit_learn():
    rng, names = np.random.default_rng(0), np.array(["<18", "18-39", "40-64", "100+"])
    truth = rng.integers(4, size=300)
    scores = rng.dirichlet(np.ones(4), 300) * 0.8 + 0.2 * np.eye(4)[truth]
    table = {"truth": names[truth]} | {f"p_{n}": scores[:, i] for i, n in enumerate(names)}
    result, called = compare(table), scores.argmax(axis=1)
    expected = metrics.roc_auc_score(truth, scores, multi_class="ovr")
    assert only(result["curves"], class_="macro")["auc"] == approx(expected)
    macro = only(result["operating_points"], class_="macro")
    assert macro["f1"] == approx(metrics.f1_score(truth, called, average="macro"))
    assert macro["balanced_accuracy"] == approx(metrics.balanced_accuracy_score(truth, called))
    assert macro["mae"] == approx(metrics.mean_absolute_error(truth, called))
    assert result["confusion"][0]["matrix"] == metrics.confusion_matrix(truth, called).tolist()
    with pytest.raises(UsageError, match="two classes"):
        compare(table, threshold=0.5)
    one = compare(table, positive="18-39")["curves"]
    assert one[0]["auc"] == approx(metrics.roc_auc_score(truth == 1, scores[:, 1]))


def test_macro_intervals_match_the_spread_of_resampled_cases():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 600, p=[0.6, 0.25, 0.15])
    called = np.where(rng.random(600) < 0.7, truth, rng.integers(3, size=600))
    macro = only(
        compare({"truth": truth, "prediction": called})["operating_points"], class_="macro"
    )
    cells = metrics.confusion_matrix(truth, called).ravel()
    drawn = rng.multinomial(600, cells / 600, 4000).reshape(-1, 3, 3)
    f1 = (2 * drawn.diagonal(0, 1, 2) / (drawn.sum(1) + drawn.sum(2))).mean(axis=1)
    assert macro["f1_ci"] == approx(np.quantile(f1, [0.025, 0.975]), abs=0.004)


def test_words_are_ordered_only_when_told():
    table = {"truth": ["mild", "severe", "none"] * 2, "prediction": ["severe"] * 6}
    assert "mae" not in compare(table)["operating_points"][-1]
    assert compare(table, order="none,mild,severe")["operating_points"][-1]["mae"] == 1


def test_multilabel_against_scikit_learn():
    table = multilabel()
    truth, called, scores = (
        table.select(pl.col(f"^{prefix}_.*$")).to_numpy() for prefix in ("truth", "prediction", "p")
    )
    result = compare(table)
    assert only(result["curves"], class_="macro")["auc"] == approx(
        metrics.roc_auc_score(truth, scores)
    )
    macro = only(result["operating_points"], class_="macro")
    assert macro["precision"] == approx(metrics.precision_score(truth, called, average="macro"))
    assert macro["exact_match"] == approx(metrics.accuracy_score(truth, called))
    joint = metrics.confusion_matrix(truth @ [1, 2, 4], called @ [1, 2, 4])
    assert result["confusion"][0]["matrix"] == joint.tolist()
    assert result["confusion"][0]["classes"][5] == "bacteria + amoeba"
    assert only(result["combinations"], labels="none")["cases"] == (truth.sum(axis=1) == 0).sum()
    r = only(result["correlations"], a="bacteria", b="age")["r"]
    assert r == approx(stats.pearsonr(truth[:, 0], table["age"])[0])
    one = compare(table, truth="fungi")["curves"]
    assert [row["auc"] for row in one] == approx([metrics.roc_auc_score(truth[:, 1], scores[:, 1])])


def test_paired_t_and_mcnemar_on_correctness():
    columns = two_models()
    a, b = ((columns[name] >= 0.5) == columns["truth"] for name in "ab")
    t, exact = compare(columns, threshold=0.5)["correctness"]
    assert (t["statistic"], t["p"]) == approx(stats.ttest_rel(a * 1.0, b * 1.0)[:2])
    assert exact["p"] == approx(mcnemar(metrics.confusion_matrix(a, b)).pvalue)
    assert compare(columns)["correctness"] == []


def test_copies_within_a_cluster_do_not_sharpen_the_tests_of_correctness():
    table = pl.DataFrame(two_models()).rename({"case": "patient"})
    once = compare(table, threshold=0.5)["correctness"]
    t, clustered = compare(pl.concat([table] * 2), threshold=0.5, cluster="patient")["correctness"]
    only_a, only_b = once[0]["only_a_right"], once[0]["only_b_right"]
    assert t["p"] == approx(once[0]["p"])
    assert clustered["statistic"] == approx((only_a - only_b) ** 2 / (only_a + only_b))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm(p_values):
    expected = np.minimum(1, np.sort(p_values) * np.arange(len(p_values), 0, -1))
    assert sorted(holm([None, *p_values])[1:]) == approx(np.maximum.accumulate(expected))


def test_holm_is_applied_with_more_than_two_curves():
    columns = two_models() | {"c": np.random.default_rng(0).random(120)}
    rows = compare(columns)["comparisons"]
    expected = multipletests([row["p"] for row in rows], method="holm")[1]
    assert [row["p_holm"] for row in rows] == approx(expected)
