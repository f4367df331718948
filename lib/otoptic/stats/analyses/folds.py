"""The `folds` and `fold_tests` tables: each metric's spread over the folds of a run."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from otoptic.stats.analyses.calls import class_steps
from otoptic.stats.arrays import Floats, Row
from otoptic.stats.ensembles import same_folds
from otoptic.stats.methods import confusion
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.significance import Interval, Outcome, interval, paired_t
from otoptic.stats.results import Notes, outcome_fields, with_holm
from otoptic.stats.study import Rater, Reads, Study
from otoptic.stats.terms import MACRO

FoldValues = dict[tuple[str, str], Floats]
"""For each (class, metric), its value in each fold; NaN where a fold cannot give it."""


def _values(study: Study, reads: Reads) -> dict[tuple[str, str], float]:
    task, truth = study.task, study.truth[reads.cases]
    found = {
        target: {
            "auc": Curve.of(truth[:, column], reads.scores[:, column]).auc,
            **confusion.values(confusion.cell_counts(truth[:, column], reads.called[:, column])),
        }
        for column, target in enumerate(task.targets)
    }
    if task.kind != "binary":
        names = found[task.targets[0]]
        overall = {name: confusion.macro([each[name] for each in found.values()]) for name in names}
        all_right = float(study.correct(reads).mean())
        if task.kind == "multilabel":
            overall["exact_match"] = all_right
        else:
            overall |= {"accuracy": all_right, "balanced_accuracy": overall["sensitivity"]}
        if task.ordered:
            overall["mae"] = float(class_steps(study, reads).mean())
        found[MACRO] = overall
    return {(target, name): value for target, row in found.items() for name, value in row.items()}


def fold_values(study: Study, by_fold: Reads) -> FoldValues:
    each = [_values(study, reads) for reads in by_fold.each_fold().values()]
    return {key: np.array([fold[key] for fold in each]) for key in each[0]}


def _summary(values: Floats, highest: float) -> Row:
    kept = values[np.isfinite(values)]
    row: Row = {"folds": len(kept), "mean": kept.mean() if len(kept) else None}
    if len(kept) < 2:
        return row | {"sd": None, "ci": None, "ci_normal": None, "values": values}
    sd = float(kept.std(ddof=1))

    def bounds(df: int | None) -> Interval:
        low, high = interval(row["mean"], sd / math.sqrt(len(kept)), df)
        return max(low, 0), min(high, highest)

    return row | {
        "sd": sd,
        "ci": bounds(len(kept) - 1),
        "ci_normal": bounds(None),
        "values": values,
    }


def fold_rows(values: dict[Rater, FoldValues]) -> Iterator[Row]:
    for rater, found in values.items():
        for (target, metric), each in found.items():
            summary = _summary(each, math.inf if metric == "mae" else 1)
            yield {"name": rater.name, "class": target, "metric": metric, **summary}


def fold_test_rows(
    study: Study,
    pairs: Sequence[tuple[Rater, Rater]],
    values: dict[Rater, FoldValues],
    notes: Notes,
) -> list[Row]:
    """The paired t-test over folds, which means nothing unless both had the same folds."""
    rows = []
    for a, b in pairs:
        if a not in values or b not in values:
            continue
        names = {"a": a.name, "b": b.name}
        if not same_folds([a, b]):
            refusal = Outcome("paired t", reason="their folds differ")
            rows.append({**names, "class": study.task.headline, **outcome_fields(refusal)})
            notes.add(study.where(
                f"no paired t-test over folds for {a.name} and {b.name}: their folds differ; "
                "train both with the same --splits"
            ))  # fmt: skip
            continue
        for (target, metric), ours in values[a].items():
            theirs = values[b][target, metric]
            both = np.isfinite(ours + theirs)
            fields = outcome_fields(paired_t(ours[both], theirs[both]))
            rows.append({**names, "class": target, "metric": metric, **fields})
    return with_holm(rows, ("class", "metric"))
