"""The commonest statistics on plain arrays: a truth of 0 and 1, and higher scores for 1."""

import numpy as np
from numpy.typing import ArrayLike

from otoptic.errors import InputError
from otoptic.stats.methods import delong
from otoptic.stats.methods.bootstrap import percentile_interval, replicates
from otoptic.stats.methods.curve import Curve, Rule
from otoptic.stats.methods.delong import Estimate, Units
from otoptic.stats.methods.significance import Interval, Outcome


def _curve(truth: ArrayLike, scores: ArrayLike) -> Curve:
    truth, scores = np.asarray(truth), np.asarray(scores, np.float64)
    if truth.ndim != 1 or truth.shape != scores.shape:
        raise InputError(f"truth and scores need one length, got {truth.shape} and {scores.shape}")
    if not ((truth == 0) | (truth == 1)).all() or np.isnan(scores).any():
        raise InputError("the truth must be 0 or 1, and no score may be NaN")
    curve = Curve.of(truth.astype(bool), scores)
    if not curve.defined:
        raise InputError("the truth must hold both classes")
    return curve


def _units(curve: Curve, clusters: ArrayLike | None) -> Units:
    if clusters is None:
        return Units(np.arange(len(curve.truth)), len(curve.truth))
    names, codes = np.unique(np.asarray(clusters), return_inverse=True)
    if codes.shape != curve.truth.shape:
        raise InputError(f"clusters need the truth's shape {curve.truth.shape}, got {codes.shape}")
    return Units(codes, len(names))


def _estimate(curve: Curve, units: Units) -> Estimate:
    if found := delong.estimate(curve, units):
        return found
    raise InputError("a variance needs two cases, or clusters, of each class")


def auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """The area under the empirical ROC curve, ties counting half."""
    return _curve(truth, scores).auc


def auc_interval(
    truth: ArrayLike,
    scores: ArrayLike,
    *,
    clusters: ArrayLike | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> Interval:
    """The AUC's 95% interval: DeLong's, or from that many stratified bootstrap replicates."""
    curve = _curve(truth, scores)
    units = _units(curve, clusters)
    found = _estimate(curve, units).ci
    if bootstrap:
        return percentile_interval(replicates([curve], units, bootstrap, seed)[0, 0]) or found
    return found


def delong_test(
    truth: ArrayLike, a: ArrayLike, b: ArrayLike, *, clusters: ArrayLike | None = None
) -> Outcome:
    """The paired test of AUC(a) - AUC(b)."""
    first, second = _curve(truth, a), _curve(truth, b)
    units = _units(first, clusters)
    return delong.paired_test(_estimate(first, units), _estimate(second, units))


def best_threshold(truth: ArrayLike, scores: ArrayLike, rule: Rule = "youden") -> float:
    """The threshold by Youden's index or nearest the top left; `score >= threshold` is positive."""
    return _curve(truth, scores).threshold(rule)
