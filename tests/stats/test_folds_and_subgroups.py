import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from otoptic.errors import UsageError
from otoptic.report import describe
from otoptic.stats import auc_interval, compare, holm
from stats_support import multilabel, only, predictions, save, save_run, two_models


def fold_aucs(table):
    folds = table.sort("fold").partition_by("fold")
    return [roc_auc_score(rows["truth"] == "diseased", rows["p_diseased"]) for rows in folds]


def test_mean_sd_interval_and_paired_t_over_folds():
    a, b = predictions(), predictions(gap=1, seed=1)
    result = compare(("a", a), ("b", b.reverse()))
    row, values = only(result["folds"], name="a", metric="auc"), fold_aucs(a)
    assert (row["mean"], row["sd"]) == approx((np.mean(values), np.std(values, ddof=1)))
    assert row["ci"][0] == approx(stats.t.interval(0.95, 4, np.mean(values), stats.sem(values))[0])
    test = only(result["fold_tests"], metric="auc")
    assert (test["statistic"], test["p"]) == approx(stats.ttest_rel(values, fold_aucs(b))[:2])


def test_the_fold_test_is_refused_when_folds_differ():
    other = predictions(seed=1).with_columns(fold=pl.col("fold").reverse().shift(2, fill_value=1))
    result = compare(("a", predictions()), ("b", other))
    (test,) = result["fold_tests"]
    assert (test["p"], test["reason"]) == (None, "their folds differ")
    assert result["comparisons"][0]["p"] is not None


def test_a_run_split_by_group_is_clustered_without_a_flag():
    table = predictions()
    arrays = table["truth"] == "diseased", table["p_diseased"]
    clustered = auc_interval(*arrays, clusters=table["group"])
    assert compare(table)["curves"][0]["ci"] == approx(clustered)
    assert compare(table.rename(str.upper))["curves"][0]["ci"] == approx(clustered)
    assert compare(table, no_cluster=True)["curves"][0]["ci"] == approx(auc_interval(*arrays))


def test_a_plain_tables_group_is_no_cluster_and_a_repeated_patient_is():
    result = compare(two_models() | {"group": np.arange(120) % 2, "patient": np.arange(120) // 2})
    assert result["cohort"][0]["clusters"] == 60 and len(result["curves"]) == 2


def test_sets_are_never_pooled_and_a_case_that_every_fold_scored_counts_once(tmp_path):
    test, external = predictions(), predictions(40, name="external", every_fold=True)
    run = save_run(tmp_path / "net", pl.concat([test, predictions(name="validation")]))
    outside = save(tmp_path / "x.csv", external.with_columns(set=None))
    result = describe(compare(run, f"net@external={outside}"))
    assert [(row["name"], row["set"]) for row in result["curves"]] == [
        ("net", "test"),
        ("net", "external"),
    ]
    mean = external.group_by("case", "truth").agg(pl.col("p_diseased").mean())
    curve = result["curves"][1]
    assert curve["auc"] == approx(roc_auc_score(mean["truth"] == "diseased", mean["p_diseased"]))
    assert curve["positives"] + curve["negatives"] == 40
    assert only(result["folds"], set="external", metric="auc")["values"] == approx(
        fold_aucs(external)
    )
    assert [row["set"] for row in compare(run, sets="Validation")["curves"]] == ["validation"]
    assert (result["models"][0]["seed"], result["models"][0]["parameters"]) == (7, 1237378)
    assert only(result["splits"], fold="2", part="train")["groups"] == 40


def test_a_damaged_card_costs_only_the_description(tmp_path):
    run = save_run(tmp_path / "net", predictions())
    (run / "fold-1" / "card.json").write_text('{"seed": "x')
    result = describe(compare(run))
    assert result["curves"] and not result["models"] and "card.json: damaged" in result["notes"][0]


def test_subgroups_over_folds_as_in_the_keratitis_paper():
    table = multilabel(800)
    result = compare(table, by=["sex", "age:18,40,65"], over_folds=True)
    bands = table.with_columns(age=np.digitize(table["age"], [18, 40, 65]))
    for column, test in (("sex", stats.ttest_ind), ("age", stats.f_oneway)):
        samples = [
            [f1_score(r["truth_fungi"], r["prediction_fungi"]) for r in rows.partition_by("fold")]
            for rows in bands.sort(column).partition_by(column)
        ]
        row = only(result["subgroup_tests"], by=column, class_="fungi", metric="f1", over="folds")
        assert (row["statistic"], row["p"], row["over"]) == (
            *map(approx, test(*samples)[:2]),
            "folds",
        )
    family = [
        row for row in result["subgroup_tests"] if (row["by"], row["over"]) == ("sex", "folds")
    ]
    assert [row["p_holm"] for row in family] == holm([row["p"] for row in family])
    band = only(result["subgroups"], subgroup="18-39", class_="macro")
    assert band["cases"] == table["age"].is_between(18, 39).sum()


def test_folds_do_not_hide_a_gap_between_subgroups():
    """One fold's scores are far better than the others', which swamps a test of fold means."""
    table = predictions(2000, gap=0).with_columns(ill=pl.col("truth") == "diseased")
    gap = pl.when(fold=1).then(0.6).otherwise(0.02) + 0.15 * (pl.col("sex") == "male")
    table = table.with_columns(p_diseased=(pl.col("p_diseased") + gap * pl.col("ill")) / 2)
    table = table.drop("ill")
    default, without = (
        only(compare(given, by="sex")["subgroup_tests"], metric="auc")
        for given in (table, table.with_columns(fold=1))
    )
    assert default["over"] == "cases" and default["p"] == without["p"] < 1e-4
    both = compare(table, by="sex", over_folds=True)["subgroup_tests"]
    assert default in both and only(both, metric="auc", over="folds")["p"] > 0.1


def test_subgroups_over_cases_without_folds():
    table = pl.DataFrame(two_models(300)).select("case", "truth", score="a")
    table = table.with_columns(sex=np.tile(["F", "m", "M"], 100), site=np.repeat(list("xyz"), 100))
    tests = compare(table, by=["sex", "site"], threshold=0.5)["subgroup_tests"]
    women, men = table.filter(sex="F"), table.filter(pl.col("sex") != "F")
    unpaired = compare(("f", women), ("m", men))["comparisons"][0]
    assert only(tests, by="sex", metric="auc")["p"] == approx(unpaired["p"])
    ill = table.filter(truth=1)
    counts = stats.contingency.crosstab(ill["site"], ill["score"] >= 0.5).count
    assert only(tests, by="site", metric="sensitivity")["p"] == approx(
        stats.chi2_contingency(counts)[1]
    )
    sites = compare(table, set_column="site")["curves"]
    aucs, weights = np.array([(row["auc"], row["se"] ** -2) for row in sites]).T
    cochran_q = weights @ (aucs - np.average(aucs, weights=weights)) ** 2
    assert only(tests, by="site", metric="auc")["statistic"] == approx(cochran_q)


def test_a_number_needs_band_edges():
    with pytest.raises(UsageError, match="age:18,40,65"):
        compare(multilabel(), by="age")


def test_sex_and_age_are_found_under_their_other_usual_names():
    tidy, by = multilabel(), ["sex", "age:18,40,65"]
    messy = tidy.rename({"sex": "Gender", "age": "Age (years)"})
    assert compare(messy, by=by)["subgroups"] == compare(tidy, by=by)["subgroups"] != []
