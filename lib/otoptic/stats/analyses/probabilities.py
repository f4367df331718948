"""The `calibration`, `decision_curves` and `precision_recall` tables."""

from collections.abc import Iterator

import numpy as np

from otoptic.parallel import ordered_map
from otoptic.stats.analyses.calls import metric_fields
from otoptic.stats.areas import AreaCache
from otoptic.stats.arrays import Floats, Row
from otoptic.stats.methods import calibration
from otoptic.stats.methods.confusion import wilson
from otoptic.stats.methods.curve import Curve
from otoptic.stats.study import Rater, Study

RISKS = np.arange(1, 100) / 100  # the thresholds of a decision curve
RECALL_STEPS = 200  # a drawn curve is right to this fraction of its axis


def _scored(study: Study, areas: AreaCache) -> Iterator[tuple[Rater, str, Curve]]:
    """The curves of the models and ensembles, or of the readers where there are no others."""
    raters = [rater for rater in study.raters if not rater.yes_no]
    for rater in [each for each in raters if each.role != "reader"] or raters:
        for target, curve in areas(rater.reads).usable.items():
            yield rater, target, curve


def _probabilities(study: Study, areas: AreaCache) -> list[tuple[Rater, str, Curve]]:
    return [each for each in _scored(study, areas) if calibration.are_probabilities(each[2])]


def _calibration_row(study: Study, rater: Rater, target: str, curve: Curve) -> Row:
    scores = rater.reads.scores[:, study.task.targets.index(target)]
    spread, logit = study.spread(rater.reads), calibration.logits(scores)
    metrics = {
        "brier": calibration.brier(curve.truth, scores, spread),
        "slope": calibration.slope(curve.truth, logit, spread),
        "intercept": calibration.intercept(curve.truth, logit, spread),
    }
    row = {"name": rater.name, "class": target, **metric_fields(metrics)}
    if np.isnan(row["slope"]):
        row["reason"] = "no slope: the classes' scores do not overlap"
    row["groups"] = [
        {
            "predicted": round(predicted, 4),
            "observed": round(positives / cases, 4),
            "ci": np.round(wilson(positives / cases, cases), 4),
            "cases": cases,
        }
        for predicted, positives, cases in calibration.groups(curve)
    ]
    return row


def calibration_rows(study: Study, areas: AreaCache) -> Iterator[Row]:
    return ordered_map(lambda each: _calibration_row(study, *each), _probabilities(study, areas))


def decision_curve_rows(study: Study, areas: AreaCache) -> Iterator[Row]:
    """Net benefit at each of `RISKS`, beside that of treating every case."""
    for rater, target, curve in _probabilities(study, areas):
        yield {
            "name": rater.name,
            "class": target,
            "prevalence": curve.prevalence,
            "risks": RISKS,
            "net_benefit": curve.net_benefit(RISKS).round(5),
        }


def _thinned(recall: Floats, precision: Floats) -> Row:
    """The first and the last point of each step of recall."""
    changes = np.diff(np.floor(recall * RECALL_STEPS)) > 0
    keep = np.append(True, changes) | np.append(changes, True)
    return {"recall": recall[keep].round(4), "precision": precision[keep].round(4)}


def precision_recall_rows(study: Study, areas: AreaCache) -> Iterator[Row]:
    """Average precision is a mean over the positives, so its interval is Wilson's for as many."""
    for rater, target, curve in _scored(study, areas):
        recall, precision = curve.precision_recall()
        average = min(float((np.diff(recall, prepend=0) * precision).sum()), 1.0)
        yield {
            "name": rater.name,
            "class": target,
            "average_precision": average,
            "ci": wilson(average, study.units(rater.reads).occupied(curve.truth)),
            "prevalence": curve.prevalence,
            **_thinned(recall, precision),
        }
