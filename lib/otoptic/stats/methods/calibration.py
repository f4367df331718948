"""Whether probabilities mean what they say (Cox 1958; Van Calster et al. 2019).

The slope is that of a logistic regression of the truth on the logit of the probability: below 1,
the probabilities are too extreme. The intercept comes from the same regression with the slope held
at 1: below 0, they are too high on the whole. The fits are Newton's method in NumPy, because
scikit-learn's has neither an offset nor standard errors, and takes a second to import.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from otoptic.stats.arrays import Bools, Floats, dot
from otoptic.stats.methods.confusion import Metric, Spread
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.significance import interval

UNDEFINED = Metric(math.nan, None)
MAX_GROUPS, MIN_GROUP_CASES = 10, 12
_MAX_STEPS, _TOLERANCE = 100, 1e-6
_PILOT_CASES = 20_000  # a longer table starts from the fit to this many of its cases


def are_probabilities(curve: Curve) -> bool:
    """Whether the scores lie from 0 to 1, and are more than yes and no."""
    highest, lowest = curve.values[0], curve.values[-1]
    return bool(lowest >= 0 and highest <= 1 and ((curve.values > 0) & (curve.values < 1)).any())


def brier(truth: Bools, scores: Floats, spread: Spread) -> Metric:
    """The mean squared error of the probabilities."""
    return spread.share((scores - truth) ** 2)


def logits(scores: Floats) -> Floats:
    """A 0 or a 1 was rounded, so it is put halfway between that and the nearest other score."""
    if scores.min() == 0 or scores.max() == 1:
        inner = scores[(scores > 0) & (scores < 1)]
        highest = min((1 + inner.max()) / 2, np.nextafter(1, 0))
        scores = scores.clip(max(inner.min() / 2, np.finfo(float).tiny), highest)
    return np.log(scores / (1 - scores))


@dataclass(frozen=True, eq=False)
class _Fit:
    coefficients: Floats
    covariance: Floats
    residuals: Floats


def _regress(truth: Bools, design: Floats, offset: Floats | None) -> _Fit | None:
    """Logistic regression on the rows of `design`. None if the likelihood has no maximum."""
    coefficients = np.zeros(len(design))
    if (step := len(truth) // _PILOT_CASES) > 1:
        pilot = _regress(
            truth[::step], design[:, ::step], None if offset is None else offset[::step]
        )
        coefficients = pilot.coefficients if pilot else coefficients
    for _ in range(_MAX_STEPS):
        linear = np.einsum("i,ij->j", coefficients, design)
        if offset is not None:
            linear += offset
        with np.errstate(over="ignore"):
            fitted = 1 / (1 + np.exp(-linear))
        residuals = truth - fitted
        information = np.einsum("ij,kj->ik", design * (fitted * (1 - fitted)), design)
        if not np.linalg.det(information) > 0:
            return None
        covariance = np.linalg.inv(information)
        change = covariance @ np.einsum("ij,j->i", design, residuals)
        if offset is not None:  # far from the truth the curvature vanishes, and a step overshoots
            change = change.clip(-1, 1)
        coefficients = coefficients + change
        if np.abs(change).max() < _TOLERANCE:
            return _Fit(coefficients, covariance, residuals)
    return None


def _last_coefficient(fit: _Fit | None, design: Floats, spread: Spread) -> Metric:
    """With Wald's interval; for clusters, from the sandwich variance."""
    if fit is None:
        return UNDEFINED
    value, variance = float(fit.coefficients[-1]), float(fit.covariance[-1, -1])
    if spread.units:
        influence = np.einsum("i,ij->j", fit.covariance[-1], design) * fit.residuals
        variance = spread.variance(influence)
    return Metric(value, interval(value, math.sqrt(variance)) if variance > 0 else None)


def slope(truth: Bools, logit: Floats, spread: Spread) -> Metric:
    """Undefined unless the two classes' scores overlap."""
    positives, negatives = logit[truth], logit[~truth]
    if positives.min() >= negatives.max() or negatives.min() >= positives.max():
        return UNDEFINED
    design = np.stack([np.ones_like(logit), logit])
    return _last_coefficient(_regress(truth, design, None), design, spread)


def intercept(truth: Bools, logit: Floats, spread: Spread) -> Metric:
    """Calibration in the large."""
    design = np.ones((1, len(logit)))
    return _last_coefficient(_regress(truth, design, logit), design, spread)


def groups(curve: Curve) -> list[tuple[float, int, int]]:
    """Groups of about equal size, lowest first: mean probability, positives and cases.

    Equal scores stay in one group.
    """
    called = curve.true_positives + curve.false_positives
    count = int(np.clip(called[-1] // MIN_GROUP_CASES, 2, MAX_GROUPS))
    edges = np.unique(np.searchsorted(called, np.arange(count + 1) * called[-1] / count))
    found = []
    for start, end in pairwise(edges):
        cases = called[end] - called[start]
        mean = dot(curve.values[start:end], np.diff(called[start : end + 1])) / cases
        found.append(
            (mean, int(curve.true_positives[end] - curve.true_positives[start]), int(cases))
        )
    return found[::-1]
