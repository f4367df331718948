"""The `operating_points`, `confusion` and `correctness` tables."""

from collections.abc import Iterator, Sequence

import numpy as np

from otoptic.stats.arrays import Floats, Row
from otoptic.stats.methods import agreement, confusion
from otoptic.stats.methods.confusion import Metric
from otoptic.stats.options import Options
from otoptic.stats.results import outcome_fields, with_holm
from otoptic.stats.study import Rater, Reads, Study, in_common
from otoptic.stats.terms import MACRO
from otoptic.stats.thresholds import has_firm_calls

ALL_COMBINATIONS_UP_TO = 3  # labels; with more, the joint matrix shows those that occur
MAX_OUTCOMES = 256


def metric_fields(metrics: dict[str, Metric]) -> Row:
    return {
        key: value
        for name, metric in metrics.items()
        for key, value in ((name, metric.value), (f"{name}_ci", metric.ci))
    }


def class_steps(study: Study, reads: Reads) -> Floats:
    """How many classes each call is away from the truth."""
    true, called = map(study.task.outcomes, (study.truth[reads.cases], reads.called))
    return np.abs(true - called).astype(np.float64)


def _overall(study: Study, reads: Reads) -> dict[str, Metric]:
    spread = study.spread(reads)
    metrics = confusion.macro_metrics(study.truth[reads.cases], reads.called, spread)
    all_right = spread.share(study.correct(reads))
    if study.task.kind == "multilabel":
        return metrics | {"exact_match": all_right}
    # Among several classes these two have a meaning of their own, not a mean of one-against-rest.
    metrics |= {"accuracy": all_right, "balanced_accuracy": metrics["sensitivity"]}
    return metrics | ({"mae": spread.mean(class_steps(study, reads))} if study.task.ordered else {})


def call_fields(study: Study, reads: Reads) -> dict[str, Row]:
    """For each class and their macro mean, the counts and the metrics with their intervals."""
    truth, spread, found = study.truth[reads.cases], study.spread(reads), {}
    for column, target in enumerate(study.task.targets):
        pair = truth[:, column], reads.called[:, column]
        tn, fp, fn, tp = confusion.cell_counts(*pair).astype(int)
        metrics = metric_fields(confusion.class_metrics(*pair, spread))
        found[target] = {"tp": tp, "fp": fp, "fn": fn, "tn": tn, **metrics}
    if study.task.kind != "binary":
        found[MACRO] = metric_fields(_overall(study, reads))
    return found


def operating_rows(study: Study) -> Iterator[Row]:
    for rater in study.raters:
        decision = rater.decision
        thresholds = dict(zip(study.task.targets, decision.thresholds, strict=False))
        for target, fields in call_fields(study, rater.reads).items():
            yield {
                "name": rater.name,
                "class": target,
                "rule": decision.rule,
                "threshold": thresholds.get(target),
                "chosen_on": decision.chosen_on,
                **fields,
            }


def confusion_rows(study: Study) -> Iterator[Row]:
    """Rows are true and columns predicted; a multi-label task's are combinations of labels."""
    task = study.task
    for rater in study.raters:
        true, called = map(task.outcomes, (study.truth[rater.reads.cases], rater.reads.called))
        if task.kind == "multiclass":
            shown = np.arange(len(task.targets))
        elif len(task.targets) <= ALL_COMBINATIONS_UP_TO:
            shown = np.arange(2 ** len(task.targets))
        elif len(shown := np.union1d(true, called)) > MAX_OUTCOMES:
            continue
        cell = np.searchsorted(shown, true) * len(shown) + np.searchsorted(shown, called)
        yield {
            "name": rater.name,
            "classes": [task.outcome_name(outcome) for outcome in shown.tolist()],
            "matrix": np.bincount(cell, minlength=len(shown) ** 2).reshape(len(shown), -1),
        }


def correctness_rows(
    study: Study, pairs: Sequence[tuple[Rater, Rater]], options: Options
) -> list[Row]:
    rows = []
    for a, b in pairs:
        ours, theirs = in_common(a.reads, b.reads)
        if not (len(ours.cases) and has_firm_calls(a, options) and has_firm_calls(b, options)):
            continue
        right = study.correct(ours), study.correct(theirs)
        counts = {
            "cases": len(ours.cases),
            "only_a_right": (right[0] & ~right[1]).sum(),
            "only_b_right": (right[1] & ~right[0]).sum(),
        }
        for test in (agreement.correctness_t, agreement.mcnemar):
            outcome = test(*right, study.clusters_of(ours))
            rows.append({"a": a.name, "b": b.name, **outcome_fields(outcome), **counts})
    return with_holm(rows, ("method",))
