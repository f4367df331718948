"""One fold from start to model folder: fit, choose thresholds, score the test sets, save."""

import dataclasses
from pathlib import Path

import msgspec
import numpy as np

from otoptic.cohort.splits import Fold
from otoptic.training.fitting.epochs import FoldFit
from otoptic.training.fitting.progress import Reporter
from otoptic.training.fitting.trainer import Trainer
from otoptic.training.model_folder import save_model
from otoptic.training.results import FoldResult, choose_thresholds


def train_fold(
    trainer: Trainer, fold: Fold, folder: Path, checkpoint: Path, reporter: Reporter
) -> None:
    """Write the fold's model to `folder`. A model already there stays until this one is whole."""
    plan = trainer.plan
    fit = FoldFit(trainer, fold.number, fold.train, fold.validation, checkpoint, reporter)
    scores = np.full(plan.cohort.truth.shape, np.nan)
    result = FoldResult(fold, fit.run(), scores, {})

    _score(trainer, fold.validation, scores, reporter, f"fold {fold.number}: validating")
    thresholds = choose_thresholds(plan, result.validation_cases(plan), f"fold {fold.number}")
    result = dataclasses.replace(result, thresholds=thresholds)
    # Validation rows that the user named, another hospital's say, are never trained on.
    if plan.splits.validation_drawn and any(p.refit for p in plan.recipe.active_phases.values()):
        fit.refit()

    tests = np.concatenate([fold.train[:0], *fold.tests.values()])
    _score(trainer, tests, scores, reporter, f"fold {fold.number}: testing")
    keys = np.array(plan.cohort.keys)
    save_model(
        folder,
        trainer.finished_network(),
        msgspec.structs.replace(plan.card, thresholds=thresholds, fold=fold.number),
        trained=keys[np.concatenate([fold.train, fold.validation])].tolist(),
        held_out=keys[tests].tolist(),
        extra=result.files(),
        force=True,
    )
    checkpoint.unlink(missing_ok=True)


def _score(
    trainer: Trainer, rows: np.ndarray, scores: np.ndarray, reporter: Reporter, description: str
) -> None:
    score = trainer.scorer()
    for part in reporter.in_parts(description, len(rows)):
        scores[rows[part]] = score(rows[part])
