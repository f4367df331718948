"""The empirical ROC curve: its area, partial area and best thresholds.

A higher score always means the positive class; the direction is never guessed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from otoptic.stats.arrays import Bools, Floats, Ints, dot

Rule = str
"""`youden`, `topleft`, or a floor such as `sensitivity:0.9` or `specificity:0.95`."""


@dataclass(frozen=True)
class Partial:
    """The part of a curve between two specificities, or two sensitivities."""

    low: float
    high: float = 1.0
    focus: Literal["specificity", "sensitivity"] = "specificity"

    def area(self, fpr: Floats, tpr: Floats) -> Floats:
        """The area over the range, for curves that run along the first axis."""
        x, y = (1 - fpr[::-1], tpr[::-1]) if self.focus == "specificity" else (tpr, 1 - fpr)
        inside = np.clip(x, self.low, self.high)
        run = np.diff(x, axis=0)
        slope = np.divide(np.diff(y, axis=0), run, out=np.zeros_like(run), where=run > 0)
        height = y[:-1] + slope * ((inside[:-1] + inside[1:]) / 2 - x[:-1])
        return np.asarray((np.diff(inside, axis=0) * height).sum(axis=0))

    def standardised(self, area: float) -> float:
        """McClish (1989): 0.5 for the diagonal and 1 for a perfect test, whatever the range."""
        best = self.high - self.low
        chance = best * (1 - (self.low + self.high) / 2)
        return (1 + (area - chance) / (best - chance)) / 2


@dataclass(frozen=True, eq=False)
class Curve:
    """Scores grouped into their distinct values, highest first. Only equal floats tie."""

    truth: Bools
    values: Floats
    level: Ints
    """For each case, the position of its score in `values`."""
    true_positives: Floats
    """Positives called positive by each threshold, from above all values to below all."""
    false_positives: Floats

    @classmethod
    def of(cls, truth: Bools, scores: Floats) -> "Curve":
        order = np.argsort(scores)[::-1]
        ranked = scores[order]
        starts = np.ones(len(ranked) + 1, bool)
        starts[1:-1] = ranked[1:] != ranked[:-1]
        level = np.empty(len(ranked), np.intp)
        level[order] = starts[:-1].cumsum() - 1
        called = np.flatnonzero(starts)
        positives = np.append(0.0, truth[order].cumsum())[called]
        return cls(truth, ranked[called[:-1]], level, positives, called - positives)

    @property
    def positives(self) -> int:
        return int(self.true_positives[-1])

    @property
    def negatives(self) -> int:
        return int(self.false_positives[-1])

    @property
    def prevalence(self) -> float:
        return self.positives / len(self.truth)

    @property
    def defined(self) -> bool:
        return self.positives > 0 and self.negatives > 0

    @cached_property
    def auc(self) -> float:
        """The Mann-Whitney statistic, ties counting half; NaN without both classes."""
        if not self.defined:
            return np.nan
        heights = self.true_positives[:-1] + self.true_positives[1:]
        return dot(np.diff(self.false_positives), heights) / (2 * self.positives * self.negatives)

    def placements(self) -> Floats:
        """For each case, the share of the other class that it is rightly ordered against."""
        tp, fp = self.true_positives, self.false_positives
        of_positive = 1 - (fp[:-1] + fp[1:]) / (2 * self.negatives)
        of_negative = (tp[:-1] + tp[1:]) / (2 * self.positives)
        return np.concatenate([of_negative, of_positive])[self.level + self.truth * (len(tp) - 1)]

    def corners(self) -> Ints:
        """The thresholds at which the curve may turn; between them it runs straight."""
        up, right = np.diff(self.true_positives) > 0, np.diff(self.false_positives) > 0
        straight = ~(up[:-1] | up[1:]) | ~(right[:-1] | right[1:])
        return np.flatnonzero(np.concatenate([[True], ~straight, [True]]))

    def points(self) -> tuple[Floats, Floats]:
        """False and true positive rates at the corners, from (0, 0) to (1, 1)."""
        at = self.corners()
        return self.false_positives[at] / self.negatives, self.true_positives[at] / self.positives

    def partial_auc(self, partial: Partial) -> float:
        return float(partial.area(*self.points()))

    def precision_recall(self) -> tuple[Floats, Floats]:
        """Recall and precision at each threshold that calls a case positive, highest first."""
        tp, fp = self.true_positives[1:], self.false_positives[1:]
        return tp / self.positives, tp / (tp + fp)

    def net_benefit(self, risks: Floats) -> Floats:
        """True positives per case, less false ones at each risk's odds (Vickers and Elkin 2006)."""
        at = len(self.values) - np.searchsorted(self.values[::-1], risks)
        harm = self.false_positives[at] * risks / (1 - risks)
        return np.asarray((self.true_positives[at] - harm) / len(self.truth))

    def _best(self, rule: Rule) -> int:
        """How many of the distinct values the rule calls positive."""
        tp, fp = self.true_positives, self.false_positives
        metric, _, floor = rule.partition(":")
        if metric == "sensitivity":
            return int(np.argmax(tp / self.positives >= float(floor)))
        if metric == "specificity":
            allowed = (self.negatives - fp) / self.negatives >= float(floor)
            return int(np.argmax(tp[allowed]))
        # Rates scaled by positives x negatives are whole numbers, so equal optima compare equal.
        missed, alarms = (self.positives - tp) * self.negatives, fp * self.positives
        return int(np.argmin(missed + alarms if rule == "youden" else missed**2 + alarms**2))

    def threshold(self, rule: Rule) -> float:
        """The best threshold, midway between two scores; of equal ones, the most specific.

        A case is called positive when its score is at least the threshold.
        """
        best = self._best(rule)
        if best == len(self.values):
            return float(self.values[-1])
        just_above = float(np.nextafter(self.values[best], np.inf))
        if best == 0:
            return just_above
        middle = max(float(self.values[best - 1] / 2 + self.values[best] / 2), just_above)
        short = float(f"{middle:.14g}")  # 0.205, not 0.20500000000000002
        return short if just_above <= short <= self.values[best - 1] else middle
