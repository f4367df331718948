"""Fitting each fold's head to the features that all folds share, and writing its model folder."""

import io
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import onnx
from scipy.special import expit, softmax

from otoptic.cohort.splits import Fold
from otoptic.errors import some
from otoptic.files import write_whole
from otoptic.nets.augment import NO_AUGMENTATION
from otoptic.nets.devices import break_even, gpu_in_sight
from otoptic.nets.familiarity import fit_familiarity
from otoptic.nets.onnx.linear_head import LinearHead, head_twin, outline_of, whole_twin
from otoptic.nets.specs import LossSpec, output_units, uses_softmax
from otoptic.tables.vocabulary import VALIDATION
from otoptic.training.card import (
    BACKBONE_ONNX_FILE,
    FAMILIAR_FILE,
    HEAD_FILE,
    HEAD_WEIGHTS_FILE,
    ONNX_FILE,
)
from otoptic.training.fitting.calibration import fit_calibration
from otoptic.training.fitting.progress import Reporter
from otoptic.training.frozen.backbone import frozen_backbone
from otoptic.training.frozen.choosing import Choice, choose_head
from otoptic.training.frozen.features import Extractor
from otoptic.training.plan import Plan
from otoptic.training.recipe import Recipe
from otoptic.training.results import FoldResult, choose_thresholds, tested_rows
from otoptic.training.saving import describe_model, link_or_copy, new_model_folder
from otoptic.training.scoring import class_scores, combine, view_count

log = logging.getLogger(__name__)

_LOGITS_PER_UNIT = 4  # the inverse of a sigmoid's slope at 0: where calibration starts from


@contextmanager
def frozen_trainer(
    plan: Plan, scratch: Path, reporter: Reporter, accelerated: bool | None
) -> Iterator["FrozenTrainer"]:
    """Compute the features. The caller keeps other processes out of `scratch` meanwhile."""
    recipe = plan.recipe
    if unused := _unused_settings(recipe):
        log.warning("a ridge head makes no use of %s; the recipe tuned does", some(unused))
    with frozen_backbone(recipe.network, recipe.input.shape, plan.weights, plan.seed) as backbone:
        if accelerated is None:
            passes = len(plan.cohort.records) * view_count(recipe.views)
            accelerated = _gpu_repays(passes * backbone.facts.multiply_adds)
        device = "GPU (Keras)" if accelerated else "CPU (ONNX Runtime)"
        log.info("training %s on %s", recipe.name, device)
        yield FrozenTrainer(plan, Extractor(recipe, backbone, accelerated), scratch, reporter)


def _gpu_repays(multiply_adds: int) -> bool:
    """Whether there is a working GPU, and so much to do that it is worth starting Keras."""
    if multiply_adds < break_even(networks=1) or not gpu_in_sight():
        return False
    from otoptic.nets.runtime import has_gpu

    return has_gpu()


def _unused_settings(recipe: Recipe) -> list[str]:
    changed = {
        "augment": recipe.augment != NO_AUGMENTATION,
        "loss": recipe.loss != LossSpec(),
        "mirror": recipe.training.mirror,
        "oversample": recipe.training.oversample,
    }
    return [name for name, is_set in changed.items() if is_set]


class FrozenTrainer:
    """Holds every input's features, (inputs, views, pools, channels), for all folds."""

    def __init__(self, plan: Plan, extractor: Extractor, scratch: Path, reporter: Reporter) -> None:
        self.plan, self.extractor, self.reporter = plan, extractor, reporter
        (self.phase,) = plan.recipe.active_phases.values()
        card = plan.card
        self.softmax = uses_softmax(card.network, card.task)
        units = output_units(card.network, card.task, len(card.classes))
        self.targets = plan.cohort.truth[:, -units:]
        advance = reporter.started("features", len(plan.cohort.records))
        self.features = extractor.cached(scratch / "features", plan.cohort.records, advance)
        # The run's own copy, so that its folds can link to it and the cache may be cleared.
        self._shared = scratch / "backbone"
        if not self._shared.exists():
            with write_whole(self._shared) as partial:
                shutil.copytree(extractor.backbone.folder, partial)

    def train_fold(self, fold: Fold, folder: Path) -> None:
        """Write the fold's model to `folder`. A model already there stays until this is whole."""
        plan = self.plan
        self.reporter.started(f"fold {fold.number}: fitting", 1)
        # Validation rows that the user named, another hospital's say, are never trained on.
        refit = self.phase.refit and plan.splits.validation_drawn
        apart = fold.validation[:0] if refit else fold.validation
        rows = np.concatenate([fold.train, fold.validation]) if refit else fold.train
        by_pool, groups = self.features[rows].mean(axis=1), plan.cohort.groups[rows]
        choice = choose_head(by_pool, self.targets[rows], groups, plan.cohort.task, plan.recipe)
        head, held_out = self._calibrated(choice, rows, apart)

        scores = np.full(plan.cohort.truth.shape, np.nan)
        scores[rows] = self._class_scores(held_out)
        for others in (apart, tested_rows(fold)):
            scores[others] = self._scores(choice.blend @ self.features[others], head)
        summaries = self.features[:, 0, 0]
        familiarity = fit_familiarity(
            summaries[rows], groups, summaries[apart], plan.slices_mm[rows]
        )
        unfamiliar = familiarity.strangeness(summaries, plan.slices_mm) > 1
        result = FoldResult(fold, choice.history, scores, {}, unfamiliar)
        deciding = result.cases(plan, VALIDATION, apart if len(apart) else rows)
        result = replace(
            result, thresholds=choose_thresholds(plan, deciding, f"fold {fold.number}")
        )
        scores[fold.train] = np.nan
        penalties = dict.fromkeys(choice.penalties) if self.softmax else choice.penalties
        self.reporter.head_fitted(fold.number, choice.merit, list(penalties))
        self._save(folder, head, result, {FAMILIAR_FILE: familiarity.to_bytes()})

    def _calibrated(
        self, choice: Choice, rows: np.ndarray, apart: np.ndarray
    ) -> tuple[LinearHead, np.ndarray]:
        """The head, and the rows' held-out logits.

        They are calibrated on the rows kept `apart`, or without any, on those logits.
        """
        kernel, bias = _LOGITS_PER_UNIT * choice.kernel, _LOGITS_PER_UNIT * (choice.bias - 0.5)
        held_out = _LOGITS_PER_UNIT * (choice.held_out - 0.5)
        if self.plan.recipe.training.calibrate:
            logits, targets = held_out, self.targets[rows]
            if len(apart):
                logits = (choice.blend @ self.features[apart]).mean(axis=1) @ kernel + bias
                targets = self.targets[apart]
            calibration = fit_calibration(logits, targets, self.softmax, shifts=True)
            kernel, bias = calibration.of_layer(kernel, bias)
            held_out = calibration.of_logits(held_out)
        cell_weights = np.tensordot(choice.blend, self.extractor.pools, axes=1)
        head = LinearHead(cell_weights, kernel.astype("f4"), bias.astype("f4"), self.softmax)
        return head, held_out

    def _class_scores(self, logits: np.ndarray) -> np.ndarray:
        outputs = softmax(logits, axis=-1) if self.softmax else expit(logits)
        return class_scores(outputs, self.plan.cohort.task)

    def _scores(self, pooled: np.ndarray, head: LinearHead) -> np.ndarray:
        """From (inputs, views, channels), combining the views as `predict` does."""
        by_view = self._class_scores(pooled.astype(float) @ head.kernel + head.bias)
        return combine(by_view.swapaxes(0, 1), self.plan.recipe.views.rule, self.plan.cohort.task)

    @cached_property
    def _outline(self) -> onnx.GraphProto:
        return outline_of((self._shared / BACKBONE_ONNX_FILE).read_bytes(), BACKBONE_ONNX_FILE)

    def _save(
        self, folder: Path, head: LinearHead, result: FoldResult, extra: dict[str, bytes]
    ) -> None:
        facts, weights = self.extractor.backbone.facts, io.BytesIO()
        np.savez(weights, pooled=head.cell_weights, kernel=head.kernel, bias=head.bias)
        files = {
            ONNX_FILE: whole_twin(self._outline, head),
            HEAD_FILE: head_twin(head),
            HEAD_WEIGHTS_FILE: weights.getvalue(),
        }
        card = msgspec.structs.replace(
            result.card(self.plan, self.extractor.accelerated),
            versions=facts.versions,
            parameters=facts.parameters + head.kernel.size + head.bias.size,
            multiply_adds=facts.multiply_adds,
            backbone_hash=facts.file_hashes[BACKBONE_ONNX_FILE],
        )
        with new_model_folder(folder, force=True) as partial:
            for name in facts.file_hashes:
                link_or_copy(self._shared / name, partial / name)
            describe_model(partial, card, result.seen(self.plan), files | extra | result.files())
