"""One fold in Keras, from start to model folder: fit, calibrate, score the test sets, save."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from otoptic.cohort.splits import Fold
from otoptic.nets.familiarity import MOST_ROWS, Familiarity, fit_familiarity
from otoptic.nets.losses import targets
from otoptic.training.card import FAMILIAR_FILE
from otoptic.training.fitting.calibration import Calibration, fit_calibration, logits_of
from otoptic.training.fitting.epochs import FoldFit
from otoptic.training.fitting.progress import Reporter
from otoptic.training.fitting.trainer import Trainer
from otoptic.training.model_folder import write_networks
from otoptic.training.results import FoldResult, choose_thresholds, tested_rows
from otoptic.training.saving import describe_model, new_model_folder

Measure = Callable[[np.ndarray], np.ndarray]


def train_fold(
    trainer: Trainer, fold: Fold, folder: Path, checkpoint: Path, reporter: Reporter
) -> None:
    """Write the fold's model to `folder`. A model already there stays until this one is whole."""
    plan, name = trainer.plan, f"fold {fold.number}"

    def measured(make: Callable[[], Measure], rows: np.ndarray, doing: str) -> np.ndarray:
        """Making a measure exports the network, so that waits until there are rows for it."""
        made = cache(make)
        parts = [made()(rows[part]) for part in reporter.in_parts(f"{name}: {doing}", len(rows))]
        return np.concatenate(parts) if parts else np.empty((0, 1))

    fit = FoldFit(trainer, fold.number, fold.train, fold.validation, checkpoint, reporter)
    scores = np.full(plan.cohort.truth.shape, np.nan)
    result = FoldResult(fold, fit.run(), scores, {}, np.zeros(len(scores), bool))

    scores[fold.validation] = measured(trainer.scorer, fold.validation, "validating")
    calibration = _calibration(trainer, fold.validation, scores)
    if calibration:
        trainer.calibrate(calibration)
        scores[fold.validation] = measured(trainer.scorer, fold.validation, "calibrating")
    thresholds = choose_thresholds(plan, result.validation_cases(plan), name)
    if calibration and not isinstance(plan.recipe.training.threshold, str):
        thresholds = calibration.of_thresholds(thresholds)
    result = replace(result, thresholds=thresholds)
    # Validation rows that the user named, another hospital's say, are never trained on.
    if plan.splits.validation_drawn and any(p.refit for p in plan.recipe.active_phases.values()):
        fit.refit()
        if calibration:
            trainer.calibrate(calibration)

    tests, summariser = tested_rows(fold), cache(trainer.summariser)
    scores[tests] = measured(trainer.scorer, tests, "testing")
    familiarity = _familiarity(trainer, fold, lambda rows: measured(summariser, rows, "features"))
    summaries = measured(summariser, tests, "features")
    result.unfamiliar[tests] = familiarity.strangeness(summaries, plan.slices_mm[tests]) > 1
    with new_model_folder(folder, force=True) as partial:
        card = result.card(plan, trainer.accelerated)
        card = write_networks(partial, trainer.finished_network(), card)
        files = result.files() | {FAMILIAR_FILE: familiarity.to_bytes()}
        describe_model(partial, card, result.seen(plan), files)
    checkpoint.unlink(missing_ok=True)


def _calibration(trainer: Trainer, rows: np.ndarray, scores: np.ndarray) -> Calibration | None:
    recipe, cohort = trainer.plan.recipe, trainer.plan.cohort
    if not recipe.training.calibrate or not len(rows):
        return None
    units = trainer.network.output.shape[-1]
    logits = logits_of(scores[rows, -units:], trainer.softmax)
    # A shift would change a decision that goes by the highest score.
    shifts = cohort.task != "multiclass" and recipe.views.rule != "max"
    return fit_calibration(logits, targets(cohort.truth[rows], units), trainer.softmax, shifts)


def _familiarity(trainer: Trainer, fold: Fold, summarise: Measure) -> Familiarity:
    plan = trainer.plan
    rows = np.random.default_rng(plan.seed).permutation(fold.train)[:MOST_ROWS]
    own, held_out = summarise(rows), summarise(fold.validation[:MOST_ROWS])
    return fit_familiarity(own, plan.cohort.groups[rows], held_out, plan.slices_mm[fold.train])
