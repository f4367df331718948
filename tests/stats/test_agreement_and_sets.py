"""Agreement between readers, one set against another, declined cases and the cases' description."""

import numpy as np
import polars as pl
from pytest import approx
from scipy import stats
from sklearn.metrics import cohen_kappa_score, recall_score, roc_auc_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from otoptic.report import to_text
from otoptic.stats import compare
from stats_support import only, predictions


def yes_no_panel(cases=60, readers=4):
    rng = np.random.default_rng(0)
    truth = np.arange(cases) % 2
    calls = (truth[:, None] + rng.normal(0, 0.5, (cases, readers)) > 0.5).astype(int)
    columns = {f"reader {chr(65 + i)}": np.where(calls[:, i], "yes", "no") for i in range(readers)}
    return {"case": [f"c{i}" for i in range(cases)], "truth": truth, **columns}, calls


def test_fleiss_kappa_and_its_jackknife_equal_statsmodels():
    table, calls = yes_no_panel()
    rows = compare(table)["agreement"]
    counts = aggregate_raters(calls)[0]
    kappa = fleiss_kappa(counts)
    left_out = [fleiss_kappa(np.delete(counts, case, axis=0)) for case in range(60)]
    panel = only(rows, method="fleiss kappa")
    assert panel["value"] == approx(kappa)
    assert panel["ci"] == approx(stats.t.interval(0.95, 59, kappa, np.sqrt(59 * np.var(left_out))))
    pair = only(rows, a="reader B", b="reader D")
    assert pair["value"] == approx(cohen_kappa_score(calls[:, 1], calls[:, 3]))


def test_krippendorffs_published_example_with_missing_reads():
    """Four observers and twelve units, from 'Computing Krippendorff's Alpha-Reliability' (2011)."""
    rows = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    columns = {f"reader{i}": [int(c) if c != "." else None for c in r] for i, r in enumerate(rows)}
    (panel,) = compare({"truth": [0, 1] * 6} | columns)["agreement"]
    assert (panel["method"], panel["cases"]) == ("krippendorff alpha", 11)
    assert panel["value"] == approx(0.849, abs=5e-4)


def test_the_readers_mean_point():
    table, calls = yes_no_panel()
    (mean,) = compare(table)["reader_means"]
    for name, label in (("sensitivity", 1), ("specificity", 0)):
        each = [recall_score(table["truth"], column, pos_label=label) for column in calls.T]
        assert mean[name] == approx(np.mean(each))


def test_sets_are_compared_as_independent_samples_unless_they_share_cases():
    inside, outside = predictions(), predictions(60, gap=0.5, name="external")
    result = compare(pl.concat([inside, outside]))
    (test,), (a, b) = result["set_tests"], result["curves"]
    assert (test["a"], test["b"], test["auc_b"]) == ("test", "external", b["auc"])
    assert test["statistic"] == approx((a["auc"] - b["auc"]) / np.hypot(a["se"], b["se"]))
    again = pl.concat([inside, inside.with_columns(set=pl.lit("later"))])
    (refused,) = compare(again)["set_tests"]
    assert refused["p"] is None and "share case ids" in refused["reason"]


def test_declined_cases_stay_in_every_figure_and_the_rest_are_given_apart():
    table = predictions().with_columns(unfamiliar=pl.int_range(100) % 7 == 0)
    result, rest = compare(table), table.filter(~pl.col("unfamiliar"))
    assert result["operating_points"] == compare(table.drop("unfamiliar"))["operating_points"]
    (row,) = result["declined"]
    assert (row["declined"], row["share"], row["answered"]) == (15, approx(0.15), 85)
    assert row["auc"] == approx(roc_auc_score(rest["truth"] == "diseased", rest["p_diseased"]))
    assert row["accuracy"] == approx((rest["truth"] == rest["prediction"]).mean())
    as_predict_writes = table.with_columns(
        prediction=pl.when(~pl.col("unfamiliar")).then("prediction"),
        withheld=pl.when("unfamiliar").then("prediction"),
    )
    assert compare(as_predict_writes) == result
    text = to_text(result)
    assert text.index("Decisions") < text.index("Cases declined") and "15.0" in text


def test_an_ensemble_declines_what_any_member_does_and_a_set_may_be_declined_whole():
    def declining(step):
        return predictions().with_columns(unfamiliar=pl.int_range(100) % step == 0)

    result = compare(("a", declining(10)), ("b", declining(4)), ensemble="both=a,b")
    assert [row["declined"] for row in result["declined"]] == [10, 25, 30]
    result = compare(declining(1))
    assert result["declined"][0]["answered"] == 0 and "100.0" in to_text(result)


def test_age_sex_and_site_are_described_once_each():
    age = np.arange(100) + 0.5
    table = (
        predictions()
        .rename({"sex": "Gender"})
        .with_columns(age=age, site=pl.Series(["A", None] * 50))
    )
    rows = compare(table, by="Gender")["characteristics"]
    assert {row["variable"] for row in rows} == {"sex", "age", "site"}
    assert only(rows, variable="age")["quartiles"] == approx([25.25, 74.75])
    assert only(rows, level="female")["cases"] == (table["Gender"] == "female").sum()
    assert only(rows, level="not recorded") == {
        "variable": "site",
        "level": "not recorded",
        "cases": 50,
        "set": "test",
    }
