import numpy as np
import polars as pl
from pytest import approx
from sklearn.metrics import roc_auc_score

from otoptic.stats import auc_interval, compare
from otoptic.stats.methods import bootstrap
from otoptic.stats.methods.curve import Curve, Partial
from otoptic.stats.methods.delong import Units
from stats_support import multilabel, only, two_models


def test_a_replicate_is_the_auc_of_its_weighted_cases():
    columns = two_models(60, decimals=1)
    truth, units = columns["truth"] == 1, Units(np.arange(60) // 2, 30)
    partial = Partial(0.7)
    found = bootstrap.replicates([Curve.of(truth, columns["a"])], units, 5, 3, partial)
    unit_of_case, sizes = bootstrap._strata(truth[:, None], units)
    for replicate, weights in enumerate(
        bootstrap._weights(sizes, 5, np.random.default_rng([3, 0]))
    ):
        per_case = weights[unit_of_case]
        assert (per_case[::2] == per_case[1::2]).all() and per_case[truth].sum() == truth.sum()
        full, part = (
            roc_auc_score(truth, columns["a"], sample_weight=per_case, max_fpr=most)
            for most in (None, 0.3)
        )
        assert found[0, 0, replicate] == approx(full)
        assert partial.standardised(found[0, 1, replicate]) == approx(part)


def test_intervals_and_the_paired_test_come_near_delongs():
    result = compare(two_models(600), delong=True, bootstrap=2000)
    delong, resampled = result["comparisons"]
    assert (delong["method"], resampled["method"]) == ("delong", "bootstrap")
    assert resampled["se"] == approx(delong["se"], rel=0.05)
    assert result["curves"][0]["ci"] == approx(
        compare(two_models(600))["curves"][0]["ci"], abs=4e-3
    )


def test_unpaired_replicates_are_independent():
    columns = two_models(300)
    table = {"truth": columns["truth"], "score": columns["a"]}
    result = compare(("a", table), ("b", table), unpaired=True, bootstrap=2000)
    assert result["comparisons"][0]["se"] == approx(2**0.5 * result["curves"][0]["se"], rel=0.06)


def test_the_seed_decides_and_the_order_of_rows_does_not():
    table = pl.DataFrame(two_models())
    first, shuffled, other = (
        compare(each, bootstrap=200, seed=seed)["curves"]
        for each, seed in ((table, 0), (table.reverse(), 0), (table, 1))
    )
    assert first == shuffled != other


def test_clusters_are_drawn_whole():
    columns = two_models(200)
    truth, a, patient = (np.tile(x, 4) for x in (columns["truth"], columns["a"], np.arange(200)))
    once = auc_interval(columns["truth"], columns["a"], bootstrap=1000)
    assert auc_interval(truth, a, clusters=patient, bootstrap=1000) == approx(once, abs=0.006)


def test_macro_interval_comes_near_delongs():
    delong, resampled = (
        only(compare(multilabel(), bootstrap=n)["curves"], class_="macro") for n in (0, 1000)
    )
    assert resampled["se"] == approx(delong["se"], rel=0.1)
