"""The `cohort`, `combinations` and `correlations` tables, which describe the cases alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from otoptic.files import natural_key
from otoptic.stats.arrays import Floats, Row, dot, ratio
from otoptic.stats.study import Study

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
        "scored_by_several_folds": any(rater.folds_share_cases for rater in study.raters),
    }


def _commonest(study: Study) -> list[tuple[int, int]]:
    outcomes, counts = np.unique(study.task.outcomes(study.truth), return_counts=True)
    return sorted(zip(outcomes.tolist(), counts.tolist(), strict=True), key=lambda each: -each[1])


def combination_rows(study: Study) -> Iterator[Row]:
    for outcome, count in _commonest(study):
        name = study.task.outcome_name(outcome)
        yield {"labels": name, "cases": count, "share": count / len(study.truth)}


def _covariate_columns(study: Study) -> Iterator[tuple[str, Floats]]:
    """A number as it is; a category as 0 and 1, of which two need only one column."""
    for name, values in study.covariates.items():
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
