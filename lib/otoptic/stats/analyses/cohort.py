"""The `cohort`, `characteristics`, `combinations` and `correlations` tables: the cases alone."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from otoptic.files import natural_key
from otoptic.stats.arrays import Floats, Row, dot, ratio
from otoptic.stats.study import Study

MAX_LEVELS = 20
MAX_CORRELATED = 12  # the commonest combinations of labels, and values of a covariate


def cohort_row(study: Study) -> Row:
    task, cases = study.task, len(study.truth)
    classes = dict(zip(task.targets, study.truth.sum(axis=0).tolist(), strict=True))
    if task.kind == "binary":
        classes[task.outcome_name(0)] = cases - classes[task.targets[0]]
    return {
        "cases": cases,
        "clusters": study.clusters and study.clusters.count,
        "cluster_column": study.cluster_column,
        "classes": classes,
        "without_truth": study.without_truth,
        "scored_by_several_folds": any(rater.folds_share_cases for rater in study.raters),
    }


def _distinct(columns: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """A subgroup column such as `Gender` is also there as `sex`."""
    kept: dict[str, pl.Series] = {}
    for name, values in columns.items():
        if not any(values.dtype == other.dtype and values.equals(other) for other in kept.values()):
            kept[name] = values
    return kept


def characteristic_rows(columns: Mapping[str, pl.Series]) -> Iterator[Row]:
    """A number's median and quartiles, and a category's counts. Rare values are pooled."""
    for name, values in _distinct(columns).items():
        known = values.drop_nulls()
        if len(known) and known.dtype.is_numeric():
            low, median, high = np.quantile(known.to_numpy(), [0.25, 0.5, 0.75])
            yield {
                "variable": name,
                "cases": len(known),
                "median": median,
                "quartiles": (low, high),
            }
        else:
            counts = (
                known.rename("level")
                .value_counts()
                .sort("count", "level", descending=[True, False])
            )
            for level, count in counts.head(MAX_LEVELS).iter_rows():
                yield {"variable": name, "level": level, "cases": count}
            if others := counts["count"][MAX_LEVELS:].sum():
                yield {"variable": name, "level": "all others", "cases": others}
        if len(known) < len(values):
            yield {"variable": name, "level": "not recorded", "cases": len(values) - len(known)}


def _commonest(study: Study) -> list[tuple[int, int]]:
    outcomes, counts = np.unique(study.task.outcomes(study.truth), return_counts=True)
    return sorted(zip(outcomes.tolist(), counts.tolist(), strict=True), key=lambda each: -each[1])


def combination_rows(study: Study) -> Iterator[Row]:
    for outcome, count in _commonest(study):
        name = study.task.outcome_name(outcome)
        yield {"labels": name, "cases": count, "share": count / len(study.truth)}


def _covariate_columns(study: Study) -> Iterator[tuple[str, Floats]]:
    """A number as it is; a category as 0 and 1, of which two need only one column."""
    for name, values in _distinct(study.covariates).items():
        if values.dtype != pl.String:
            yield name, values.to_numpy()
        elif len(found := sorted(values.drop_nulls().unique(), key=natural_key)) <= MAX_CORRELATED:
            for level in found[1:] if len(found) == 2 else found:
                yield f"{name} = {level}", (values == level).cast(pl.Float64).to_numpy()


def _pearson(a: Floats, b: Floats) -> Row:
    known = np.isfinite(b)
    if not known.any():
        return {"r": None, "cases": 0}
    x, y = a[known] - a[known].mean(), b[known] - b[known].mean()
    return {"r": ratio(dot(x, y), np.sqrt(dot(x, x) * dot(y, y))), "cases": known.sum()}


def correlation_rows(study: Study) -> Iterator[Row]:
    """Pearson's r of each label and combination with the labels and the covariates."""
    task, outcomes = study.task, study.task.outcomes(study.truth)
    labels = dict(zip(task.targets, study.truth.T.astype(np.float64), strict=True))
    exactly = {
        f"only {task.outcome_name(code)}" if code else "no label": (outcomes == code) * 1.0
        for code, _ in _commonest(study)[:MAX_CORRELATED]
    }
    covariates = dict(_covariate_columns(study))
    for names, others in ((labels, labels | covariates), (exactly, covariates)):
        for a, ours in names.items():
            yield from ({"a": a, "b": b} | _pearson(ours, x) for b, x in others.items() if a != b)
