import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from statsmodels.stats.inter_rater import cohens_kappa

from otoptic.errors import InputError, UsageError
from otoptic.stats import auc, compare
from stats_support import logistic, only, predictions, save, save_run, two_models


def panel(truth, readers=4, seed=1):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(readers, len(truth))) + rng.normal(size=len(truth))
    return logistic(np.linspace(1, 2, readers)[:, None] * (np.asarray(truth) - 0.5) + noise)


def test_obuchowski_rockette_against_the_anova_with_a_literal_jackknife():
    truth, readers = np.arange(40) % 2, 4
    scores = np.array([panel(truth, readers, seed).round(1) for seed in (1, 2)])
    flat = scores.reshape(-1, 40)
    left_out = [[auc(np.delete(truth, k), np.delete(s, k)) for k in range(40)] for s in flat]
    covariance = np.cov(left_out, ddof=0).reshape(2, readers, 2, readers) * 39
    others = ~np.eye(readers, dtype=bool)
    cov2 = np.mean([covariance[i, :, i][others] for i in (0, 1)])
    cov3 = covariance[0, :, 1][others].mean()
    theta = np.array([auc(truth, each) for each in flat]).reshape(2, readers)
    residuals = theta - theta.mean(0) - theta.mean(1, keepdims=True) + theta.mean()
    ms_tr = (residuals**2).sum() / (readers - 1)
    denominator = ms_tr + readers * max(cov2 - cov3, 0)
    f, df = (
        readers * theta.mean(1).var(ddof=1) / denominator,
        (readers - 1) * (denominator / ms_tr) ** 2,
    )
    modality, reader, case = np.indices(scores.shape).reshape(3, -1)
    table = {"case": case, "truth": truth[case], "reader": reader, "modality": modality}
    (test,) = compare(table | {"rating": scores.ravel()})["reader_tests"]
    assert (test["f"], test["df"], test["p"]) == approx((f, df, stats.f.sf(f, 1, df)))


def test_yes_no_readers_against_a_model():
    columns = two_models()
    truth, calls = columns["truth"], panel(columns["truth"]) > 0.5
    answers = {name: np.where(c, "Yes", "no") for name, c in zip("WXYZ", calls, strict=True)}
    table = {"case": columns["case"], "truth": truth, "model": columns["a"]} | answers
    result, model = compare(table, readers="[W-Z]", threshold=0.5), columns["a"] >= 0.5
    assert [shape["point"] for shape in result["shapes"]] == [False, True, True, True, True]
    (test,) = result["reader_tests"]
    assert test["metric"] == "balanced_accuracy"
    assert test["mean_a"] == approx(balanced_accuracy_score(truth, model))
    right = [(each == truth) * 1.0 for each in (model, *calls)]
    overall, first, *_ = result["anova"]
    assert (overall["statistic"], overall["p"]) == approx(stats.f_oneway(*right)[:2])
    assert (
        first["p"] == approx(stats.ttest_rel(*right[:2]).pvalue) and first["p_holm"] >= first["p"]
    )


def test_repeated_reads_give_kappa_and_count_once():
    truth = np.arange(60) % 2
    first, second = panel(truth, 2) > 0.5
    case = np.r_[np.arange(30), np.arange(60)]
    table = {
        "case": case,
        "truth": truth[case],
        "reader": "Ann",
        "session": np.repeat([2, 1], [30, 60]),
    }
    result = compare(pl.DataFrame(table | {"call": np.r_[second[:30], first]}))
    expected = cohens_kappa(stats.contingency.crosstab(first[:30], second[:30]).count)
    (row,) = result["kappa"]
    assert (row["kappa"], *row["ci"]) == approx(
        (expected.kappa, expected.kappa_low, expected.kappa_upp)
    )
    assert result["operating_points"][0]["accuracy"] == approx((first == truth).mean())


def graders(truth, cases):
    percent = (100 * panel(truth, 3)).round()
    percent[0, ::4] = np.nan
    return percent, {"case": cases} | {f"grader {i}": each for i, each in enumerate(percent)}


def test_ensembles_of_networks_of_graders_and_of_both():
    columns = two_models()
    percent, table = graders(columns["truth"], columns["case"])
    ensembles = ["cnn=models", "human=grader*", "both=cnn,human", "best=best:models,grader 2"]
    result = compare(("nets", columns), ("people", table), ensemble=ensembles, compare="cnn,human")
    cnn, human = (columns["a"] + columns["b"]) / 2, np.nanmean(percent, axis=0) / 100
    means = {
        "cnn": cnn,
        "human": human,
        "both": cnn + human,
        "best": columns["a"] + percent[2] / 100,
    }
    for name, scores in means.items():
        expected = roc_auc_score(columns["truth"], scores.round(12))
        assert only(result["curves"], name=name)["auc"] == approx(expected)
    assert only(result["curves"], name="grader 0")["missing"] == 30
    assert [(row["a"], row["b"]) for row in result["comparisons"]] == [("cnn", "human")]
    missing, scale, best, _ = result["notes"]
    assert "30 reads are missing" in missing and "percentages" in scale and "flatters" in best


def test_equal_means_tie():
    table = {"truth": [1, 1, 0, 0], "a": [0.1, 0.1, 0.15, 0.15], "b": [0.2, 0.2, 0.15, 0.15]}
    assert compare(table, ensemble="mean=a,b")["curves"][-1]["auc"] == 0.5


def test_scores_on_different_scales_are_not_averaged():
    columns = two_models()
    with pytest.raises(InputError, match=r"different scales: a 0.\d+ to 0.\d+, b 1 to 5"):
        compare(columns | {"b": np.ceil(columns["b"] * 5)}, score=["a", "b"], ensemble="both=a,b")


def test_graders_join_the_set_that_has_their_cases():
    external = predictions(40, name="external")
    _, table = graders(external["truth"] == "diseased", [f"external/e{i}.jpg" for i in range(40)])
    run = pl.concat([predictions(), external])
    result = compare(("net", run), ("people", table), ensemble="all=net,readers")
    assert [row["name"] for row in result["curves"] if row["set"] == "test"] == ["net"]
    assert (
        only(result["curves"], name="all")["set"] == result["reader_tests"][0]["set"] == "external"
    )


def test_graders_reads_of_other_cases_stay_out_of_a_runs_set(tmp_path):
    test, validation = predictions(40), predictions(20, name="validation")
    runs = [save_run(tmp_path / name, test) for name in "ab"]
    for run in runs:
        save(run / "validation.csv", validation)
    every = pl.concat([test, validation, predictions(12, name="train")])
    _, table = graders(every["truth"] == "diseased", every["case"] + ".jpg")
    result = compare(*runs, ("people", table | {"truth": every["truth"]}), ensemble="cnn=models")
    assert [row["cases"] for row in result["cohort"]] == [40]
    respelled, strays = result["notes"][:2]
    assert "60 cases were matched" in respelled and "12 cases are in no set" in strays


@pytest.mark.parametrize("flag", ["compare", "ensemble", "panel", "readers"])
def test_a_name_that_matches_nothing_lists_the_curves(flag):
    with pytest.raises(UsageError, match="matches no curve; the curves are a, b"):
        compare(two_models(), **{flag: "c"})
