"""Metrics of a confusion matrix, with intervals that allow for clusters.

Each interval is Wilson's, at the sample size that gives the metric's variance by the delta
method. For a plain proportion of independent cases that is exactly Wilson's interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.stats.arrays import Bools, Floats, dot, ratio
from otoptic.stats.methods.delong import Units
from otoptic.stats.methods.significance import ROUNDING, Interval, Z, interval

# Numerator and denominator, as weights on the cells TN, FP, FN, TP.
RATIOS = {
    "accuracy": ((1, 0, 0, 1), (1, 1, 1, 1)),
    "sensitivity": ((0, 0, 0, 1), (0, 0, 1, 1)),
    "specificity": ((1, 0, 0, 0), (1, 1, 0, 0)),
    "precision": ((0, 0, 0, 1), (0, 1, 0, 1)),
    "npv": ((1, 0, 0, 0), (1, 0, 1, 0)),
    "f1": ((0, 0, 0, 2), (0, 1, 1, 2)),
}
METRICS = ("accuracy", "balanced_accuracy", *list(RATIOS)[1:])
TN, FP, FN, TP = range(4)
# The cells of the positives and of the negatives that got each result.
LIKELIHOOD_RATIOS = {"lr_positive": (TP, FP), "lr_negative": (FN, TN)}


def cells(truth: Bools, calls: Bools) -> np.ndarray:
    """Each case's cell: 0 TN, 1 FP, 2 FN, 3 TP."""
    return 2 * truth.astype(np.uint8) + calls


def cell_counts(truth: Bools, calls: Bools) -> Floats:
    return np.bincount(cells(truth, calls), minlength=4).astype(np.float64)


def values(counts: Floats) -> dict[str, float]:
    """Every metric of one class from its four counts; NaN where a denominator is empty."""
    found = {name: float(ratio(counts @ up, counts @ down)) for name, (up, down) in RATIOS.items()}
    found["balanced_accuracy"] = (found["sensitivity"] + found["specificity"]) / 2
    return {name: found[name] for name in METRICS}


def macro(per_class: Sequence[float]) -> float:
    """The mean over the classes for which a metric is defined."""
    defined = [value for value in per_class if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


def _gradients(counts: Floats) -> dict[str, tuple[Floats, float]]:
    """For each metric, how one more case in each cell moves it, and the cases it rests on."""
    found = {}
    for name, (up, down) in RATIOS.items():
        total = counts @ down
        gradient = ratio(np.array(up) - ratio(counts @ up, total) * np.array(down), total)
        found[name] = gradient, float(counts @ np.sign(down))
    (se, positives), (sp, negatives) = found["sensitivity"], found["specificity"]
    found["balanced_accuracy"] = (se + sp) / 2, _mean_size([positives, negatives])
    return found


def _mean_size(sizes: Sequence[float]) -> float:
    """The sample size that a mean of independent proportions is worth."""
    return len(sizes) ** 2 / float(ratio(1, np.array(sizes)).sum())


def wilson(p: float, n: float) -> Interval:
    centre = (p + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(max(p * (1 - p), 0) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return 0.0 if p == 0 else centre - half, 1.0 if p == 1 else centre + half


@dataclass(frozen=True)
class Metric:
    value: float
    ci: Interval | None


@dataclass(frozen=True, eq=False)
class Spread:
    """Turns each case's influence on a metric into the metric's variance."""

    units: Units | None
    """The clusters, or None for independent cases."""

    def variance(self, influence: Floats) -> float:
        if self.units is None:
            return dot(influence, influence)
        totals, clusters = self.units.total(influence), self.units.occupied()
        return dot(totals, totals) * clusters / (clusters - 1) if clusters > 1 else math.nan

    def proportion(self, value: float, variance: float, size: float) -> Metric:
        if math.isnan(value + variance):
            return Metric(value, None)
        if variance > ROUNDING**2 and 0 < value < 1:
            return Metric(value, wilson(value, value * (1 - value) / variance))
        # All right or all wrong shows no correlation to measure: count each cluster once.
        return Metric(
            value, wilson(value, min(size, self.units.occupied()) if self.units else size)
        )

    def share(self, correct: Bools | Floats) -> Metric:
        """The mean of values that lie from 0 to 1."""
        value, size = float(correct.mean()), len(correct)
        return self.proportion(value, self.variance((correct - value) / size), size)

    def mean(self, errors: Floats) -> Metric:
        """A mean of non-negative errors, with a normal interval."""
        value = float(errors.mean())
        se = math.sqrt(self.variance((errors - value) / len(errors)))
        if math.isnan(se):
            return Metric(value, None)
        low, high = interval(value, se)
        return Metric(value, (max(low, 0.0), high))


def _moments(cell: np.ndarray, counts: Floats, units: Units | None) -> Floats:
    """The matrix that turns a metric's gradient over the four cells into its variance."""
    if units is None:
        return np.diag(counts)
    clusters = units.occupied()
    per_unit = np.bincount(units.of_case * 4 + cell, minlength=units.count * 4)
    per_unit = per_unit.reshape(-1, 4).astype(np.float64)
    return per_unit.T @ per_unit * (clusters / (clusters - 1) if clusters > 1 else math.nan)


def _likelihood_ratio(counts: Floats, moments: Floats, ill: int, well: int) -> Metric:
    """With the interval of its logarithm (Simel et al. 1991).

    If a cell is empty, half a case is added to each for the interval, whose other end is then 0
    or infinite as the ratio is.
    """
    positives, negatives = np.array([0, 0, 1, 1]), np.array([1, 1, 0, 0])

    def value_of(counts: Floats) -> float:
        return float(
            ratio(ratio(counts[ill], counts @ positives), ratio(counts[well], counts @ negatives))
        )

    value = value_of(counts)
    if math.isnan(value):
        return Metric(value, None)
    if not counts.all():
        counts, moments = counts + 0.5, moments + np.eye(4) / 2
    gradient = negatives / (counts @ negatives) - positives / (counts @ positives)
    gradient[ill] += 1 / counts[ill]
    gradient[well] -= 1 / counts[well]
    variance = float(gradient @ moments @ gradient)
    if not variance > 0:
        return Metric(value, None)
    low, high = map(math.exp, interval(math.log(value_of(counts)), math.sqrt(variance)))
    return Metric(value, (min(low, value), max(high, value)))


def class_metrics(truth: Bools, calls: Bools, spread: Spread) -> dict[str, Metric]:
    """Every metric of one class against the rest."""
    counts = cell_counts(truth, calls)
    moments, gradients = _moments(cells(truth, calls), counts, spread.units), _gradients(counts)
    found = {}
    for name, value in values(counts).items():
        gradient, size = gradients[name]
        found[name] = spread.proportion(value, float(gradient @ moments @ gradient), size)
    for name, (ill, well) in LIKELIHOOD_RATIOS.items():
        found[name] = _likelihood_ratio(counts, moments, ill, well)
    return found


def macro_metrics(truth: Bools, calls: Bools, spread: Spread) -> dict[str, Metric]:
    """Every metric's mean over the columns of (case, class) arrays."""
    columns = [
        (cells(t, c), values(counts), _gradients(counts))
        for t, c in zip(truth.T, calls.T, strict=True)
        for counts in [cell_counts(t, c)]
    ]
    found = {}
    for name in METRICS:
        defined = [(cell, v[name], *g[name]) for cell, v, g in columns if not math.isnan(v[name])]
        if not defined:
            found[name] = Metric(math.nan, None)
            continue
        influence = np.sum([gradient[cell] for cell, _, gradient, _ in defined], axis=0)
        found[name] = spread.proportion(
            macro([value for _, value, _, _ in defined]),
            spread.variance(influence / len(defined)),
            _mean_size([size for *_, size in defined]),
        )
    return found
