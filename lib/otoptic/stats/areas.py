"""The AUCs of one rater's reads, per class and macro, each computed once and only if asked for."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from otoptic.stats.arrays import Floats, Row
from otoptic.stats.methods import auc_score, bootstrap, delong
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.delong import Estimate
from otoptic.stats.methods.significance import Interval
from otoptic.stats.options import Options
from otoptic.stats.study import Reads, Study
from otoptic.stats.terms import MACRO


@dataclass(frozen=True, eq=False)
class Areas:
    study: Study
    reads: Reads
    options: Options

    @cached_property
    def curves(self) -> dict[str, Curve]:
        truth = self.study.truth[self.reads.cases]
        return {
            target: Curve.of(truth[:, column], self.reads.scores[:, column])
            for column, target in enumerate(self.study.task.targets)
        }

    @cached_property
    def usable(self) -> dict[str, Curve]:
        """The curves with two cases on each side: one case makes no estimate."""
        return {t: c for t, c in self.curves.items() if min(c.positives, c.negatives) >= 2}

    @property
    def classes(self) -> list[str]:
        return list(self.curves) if self.study.task.kind == "binary" else [*self.curves, MACRO]

    def parts(self, target: str) -> list[str]:
        """The usable curves that a class's figures, or the macro mean's, are made of."""
        return [name for name in self.usable if target in (name, MACRO)]

    def auc(self, target: str) -> float:
        return _mean([self.usable[name].auc for name in self.parts(target)])

    def partial_auc(self, target: str) -> float:
        partial = self.options.partial_range
        assert partial is not None
        return _mean([self.usable[name].partial_auc(partial) for name in self.parts(target)])

    @cached_property
    def _estimates(self) -> dict[str, Estimate | None]:
        units = self.study.units(self.reads)
        return {name: delong.estimate(curve, units) for name, curve in self.usable.items()}

    def estimate(self, target: str) -> Estimate | None:
        return mean_if_complete([self._estimates[name] for name in self.parts(target)])

    def resample(self, seed: int) -> dict[str, Floats]:
        """For each class, (full or partial area, replicate)."""
        if not self.usable:
            return {}
        options, units = self.options, self.study.units(self.reads)
        curves = list(self.usable.values())
        found = bootstrap.replicates(curves, units, options.bootstrap, seed, options.partial_range)
        return dict(zip(self.usable, found, strict=True)) | {MACRO: found.mean(axis=0)}

    @cached_property
    def replicates(self) -> dict[str, Floats]:
        return self.resample(self.options.seed)

    def reason(self, target: str) -> str | None:
        """Why a class has no AUC or no interval."""
        if self.parts(target):
            return None if self.estimate(target) else "a class lies within a single cluster"
        if target == MACRO:
            return "no class has two cases for it and two against"
        curve = self.curves[target]
        return (
            f"needs two cases of each class: {curve.positives} positive, {curve.negatives} negative"
        )

    def _interval(self, target: str, estimate: Estimate) -> tuple[str, Interval]:
        curves = [self.usable[name] for name in self.parts(target)]
        units, options = self.study.units(self.reads), self.options
        replicates = self.replicates[target][0] if options.bootstrap else None
        return auc_score.chosen_interval(estimate, curves, units, options.delong, replicates)

    def fields(self, target: str) -> Row:
        """The AUC with its interval and counts, as the fields of a result row."""
        curve, estimate = self.curves.get(target), self.estimate(target)
        method, bounds = self._interval(target, estimate) if estimate else (None, None)
        row: Row = {
            "auc": self.auc(target),
            "ci": bounds,
            "se": estimate and math.sqrt(estimate.variance),
            "ci_method": method,
            "positives": curve and curve.positives,
            "negatives": curve and curve.negatives,
        }
        resampled = self.replicates[target] if self.options.bootstrap and estimate else None
        if resampled is not None and method == "bootstrap":
            row["se"] = np.nanstd(resampled[0], ddof=1)
        if partial := self.options.partial_range:
            row["partial_auc"] = self.partial_auc(target)
            row["partial_auc_standardised"] = partial.standardised(row["partial_auc"])
            if resampled is not None:
                row["partial_auc_ci"] = bootstrap.percentile_interval(resampled[1])
        if reason := self.reason(target):
            row["reason"] = reason
        return row


@dataclass(frozen=True, eq=False)
class AreaCache:
    """Keeps the areas of the raters' full reads, which most comparisons share."""

    study: Study
    options: Options
    _kept: dict[int, Areas] = field(default_factory=dict)

    def __call__(self, reads: Reads) -> Areas:
        # Keyed on the scores, which stay the same array when a threshold adds calls to them.
        areas = self._kept.get(id(reads.scores)) or Areas(self.study, reads, self.options)
        if any(reads.scores is rater.reads.scores for rater in self.study.raters):
            self._kept[id(reads.scores)] = areas
        return areas


def mean_if_complete(estimates: list[Estimate | None]) -> Estimate | None:
    found = [each for each in estimates if each is not None]
    if not found or len(found) < len(estimates):
        return None
    return found[0] if len(found) == 1 else delong.mean_of(found)


def _mean(values: list[float]) -> float:
    return sum(values) / len(values) if values else math.nan
