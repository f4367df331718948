"""`train-cnn --check`: looking a plan's cohort over with the features of `quick`."""

import logging
from collections import Counter

import numpy as np

from otoptic.cohort.check.findings import Check, find_faults
from otoptic.cohort.check.inspection import inspect
from otoptic.cohort.loading import Cohort
from otoptic.parallel import ordered_map
from otoptic.training.fitting.progress import OnProgress, Reporter, ignore_progress
from otoptic.training.frozen.features import quick_features
from otoptic.training.frozen.ridge import RidgeProblem, rescaled_error
from otoptic.training.plan import Plan

log = logging.getLogger(__name__)

_PENALTIES = (100, 1000, 10_000)


def check_cohort(plan: Plan, on_progress: OnProgress = ignore_progress) -> Check:
    """Find copies, outliers, poor pictures, suspect labels and confounders in a plan's data.

    Args:
        plan: From `make_plan`. Its recipe does not change what is found.
        on_progress: As in `train`.

    Example:
        worst = check_cohort(make_plan(load_recipe("quick"), "labels.csv")).records[:10]
    """
    records, reporter = plan.cohort.records, Reporter(plan.recipe, on_progress)
    advance, inspections = reporter.started("looking", len(records)), []
    for inspection in ordered_map(inspect, records):
        inspections.append(inspection)
        advance()
    weights = plan.weights if plan.recipe.name == "quick" else None  # they fit no other backbone
    features = quick_features(records, reporter.started("features", len(records)), weights=weights)
    scores = _held_out_scores(plan.cohort, features)
    check = find_faults(plan.cohort, plan.splits, inspections, features, scores)
    counts = Counter(record["finding"] for record in check.records)
    log.info("findings: %s", ", ".join(f"{kind} {n}" for kind, n in counts.items()) or "none")
    return check


def _held_out_scores(cohort: Cohort, features: np.ndarray) -> np.ndarray:
    """Each input's class scores from a head that was fitted to all the other groups."""
    problem = RidgeProblem.of(features.copy(), cohort.truth)
    tried = (problem.held_out(penalty, cohort.groups) for penalty in _PENALTIES)
    return min(tried, key=lambda scores: rescaled_error(scores, cohort.truth))
