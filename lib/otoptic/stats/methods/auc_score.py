"""The default interval of an AUC: a score interval, which holds with few cases and near 1.

DeLong's interval is the estimate plus or minus its own standard error, which shrinks to nothing
as the estimate nears 1. Newcombe's (2006, method 5) holds every AUC from which the estimate is
within 1.96 standard errors, taking these from Hanley and McNeil's model of that AUC. His model
fails when one class varies more than the other, or cases are clustered. So its variance is scaled
here to DeLong's: upwards in full, and downwards only as far as the data can support.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from otoptic.stats.arrays import Floats
from otoptic.stats.methods.bootstrap import percentile_interval
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.delong import Estimate, Units
from otoptic.stats.methods.significance import ROUNDING, Interval, Z

METHOD = "newcombe-delong"
# Both were set by simulation, as the least that kept the coverage above 93% throughout.
MODEL_WEIGHT = 10  # the model counts as much as this many misordered cases
SMALL_SAMPLE = 2  # DeLong's variance grows by this over its degrees of freedom, as Student's t does
_HALVINGS = 50


@dataclass(frozen=True)
class _Sizes:
    positives: float
    negatives: float
    df: int
    """One less than the independent units that hold the rarer class."""

    @classmethod
    def of(cls, curve: Curve, units: Units) -> "_Sizes":
        """Clustered cases count as the geometric mean of their number and their clusters'."""
        with_positive, with_negative = units.occupied(curve.truth), units.occupied(~curve.truth)
        return cls(
            math.sqrt(curve.positives * with_positive),
            math.sqrt(curve.negatives * with_negative),
            min(with_positive, with_negative) - 1,
        )

    def variance(self, auc: float) -> float:
        """Hanley and McNeil's variance, made symmetric in the two classes as by Newcombe."""
        others = (self.positives + self.negatives) / 2 - 1
        shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
        return auc * (1 - auc) * (1 + others * shape) / (self.positives * self.negatives)


def chosen_interval(
    estimate: Estimate,
    curves: Sequence[Curve],
    units: Units,
    delong: bool,
    replicates: Floats | None,
) -> tuple[str, Interval]:
    """The method asked for and its interval. Replicates that are all alike make no interval."""
    if replicates is not None:
        bounds = percentile_interval(replicates)
        if bounds and bounds[0] < bounds[1]:
            return "bootstrap", bounds
    elif delong:
        return "delong", estimate.ci
    return METHOD, score_interval(estimate, curves, units)


def score_interval(estimate: Estimate, curves: Sequence[Curve], units: Units) -> Interval:
    """The 95% interval of one curve's AUC, or of the mean AUC of several curves."""
    sizes = [_Sizes.of(curve, units) for curve in curves]
    # Each misordered pair enters the curves of two classes, so K curves are worth K / 2.
    share = min(1.0, 2 / len(sizes)) / len(sizes)

    def model(auc: float) -> float:
        return share * sum(each.variance(auc) for each in sizes)

    rarest = min(min(curve.positives, curve.negatives) for curve in curves)
    scale = _scale(estimate, model(estimate.value), _pooled_df(sizes), rarest * len(curves))

    def is_inside(auc: float) -> bool:
        return (estimate.value - auc) ** 2 <= Z**2 * scale * model(auc)

    return _edge(is_inside, estimate.value, 0.0), _edge(is_inside, estimate.value, 1.0)


def _pooled_df(sizes: Sequence[_Sizes]) -> float:
    """Satterthwaite's degrees of freedom, in which the rarest classes weigh most."""
    variances = [each.variance(0.5) for each in sizes]
    spread = sum(variance**2 / each.df for variance, each in zip(variances, sizes, strict=True))
    return sum(variances) ** 2 / spread


def _scale(estimate: Estimate, modelled: float, df: float, rarer_cases: int) -> float:
    if min(estimate.variance, modelled) <= ROUNDING**2:
        return 1.0
    ratio = estimate.variance * (1 + SMALL_SAMPLE / df) / modelled
    misordered = 2 * rarer_cases * min(estimate.value, 1 - estimate.value)
    shrunk = (MODEL_WEIGHT + misordered * ratio) / (MODEL_WEIGHT + misordered)
    return max(ratio, shrunk)


def _edge(is_inside: Callable[[float], bool], inside: float, outside: float) -> float:
    """Bisection: importing SciPy's would double the time of a small analysis."""
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        if is_inside(middle):
            inside = middle
        else:
            outside = middle
    return inside
