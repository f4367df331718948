"""Agreement between readers, one set against another, declined cases and the cases' description."""

import numpy as np
import polars as pl
from pytest import approx
from scipy import stats
from sklearn.metrics import cohen_kappa_score, recall_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from otoptic.stats import compare
from stats_support import only, predictions


def yes_no_panel(cases=60, readers=4):
    rng = np.random.default_rng(0)
    truth = np.arange(cases) % 2
    calls = (truth[:, None] + rng.normal(0, 0.5, (cases, readers)) > 0.5).astype(int)
    columns = {f"reader{i}": np.where(calls[:, i], "yes", "no") for i in range(readers)}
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
    pair = only(rows, a="reader1", b="reader3")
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
