"""The commonest statistics on plain arrays: a truth of 0 and 1, and higher scores for 1."""

import numpy as np
from numpy.typing import ArrayLike

from otoptic.errors import InputError, UsageError
from otoptic.stats.methods.auc_score import chosen_interval
from otoptic.stats.methods.bootstrap import replicates
from otoptic.stats.methods.curve import Curve, Rule
from otoptic.stats.methods.delong import Estimate, Units, estimate, paired_test
from otoptic.stats.methods.significance import Interval, Outcome
from otoptic.stats.options import Options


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
    if found := estimate(curve, units):
        return found
    raise InputError("a variance needs two cases, or clusters, of each class")


def auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """The area under the empirical ROC curve, ties counting half.

    Args:
        truth: 0 or 1 for each case.
        scores: A number for each case, higher for 1.

    Example:
        >>> auc([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
        0.75
    """
    return _curve(truth, scores).auc


def auc_interval(
    truth: ArrayLike,
    scores: ArrayLike,
    *,
    clusters: ArrayLike | None = None,
    delong: bool = False,
    bootstrap: int = 0,
    seed: int = 0,
) -> Interval:
    """The AUC's 95% interval, as `roc-compare` gives it.

    Args:
        truth: 0 or 1 for each case.
        scores: A number for each case, higher for 1.
        clusters: Each case's patient, where cases are not independent.
        delong: Give DeLong's interval, as pROC does, in place of the score interval.
        bootstrap: Give the percentiles of this many stratified replicates instead.
        seed: The seed of the replicates.

    Example:
        >>> low, high = auc_interval([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    """
    curve = _curve(truth, scores)
    units = _units(curve, clusters)
    found = _estimate(curve, units)
    resampled = replicates([curve], units, bootstrap, seed)[0, 0] if bootstrap else None
    return chosen_interval(found, [curve], units, delong, resampled)[1]


def delong_test(
    truth: ArrayLike, a: ArrayLike, b: ArrayLike, *, clusters: ArrayLike | None = None
) -> Outcome:
    """The paired test of AUC(a) - AUC(b), with its `difference`, `ci`, `statistic` and `p`.

    Args:
        truth: 0 or 1 for each case.
        a, b: Two models' scores of those cases.
        clusters: Each case's patient, where cases are not independent.

    Example:
        >>> p = delong_test([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], [0.5, 0.6, 0.4, 0.7]).p
    """
    first, second = _curve(truth, a), _curve(truth, b)
    units = _units(first, clusters)
    return paired_test(_estimate(first, units), _estimate(second, units))


def best_threshold(truth: ArrayLike, scores: ArrayLike, rule: Rule = "youden") -> float:
    """The threshold that a rule chooses; `score >= threshold` is positive.

    Args:
        truth: 0 or 1 for each case.
        scores: A number for each case, higher for 1.
        rule: `youden`, `topleft`, or a floor such as `sensitivity:0.9` or `specificity:0.95`.

    Example:
        >>> best_threshold([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], "sensitivity:1")
        0.25
    """
    checked = Options(threshold=rule).rule
    if not isinstance(checked, str):
        raise UsageError(f"a rule is a name such as youden, got {rule!r}")
    return _curve(truth, scores).threshold(checked)
