"""Fitting each fold's head to the features that all folds share, and writing its model folder."""

import io
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
from otoptic.training.card import (
    BACKBONE_ONNX_FILE,
    FAMILIAR_FILE,
    HEAD_FILE,
    HEAD_WEIGHTS_FILE,
    ONNX_FILE,
)
from otoptic.training.fitting.calibration import fit_calibration
from otoptic.training.fitting.history import Epoch, best_index, mean_auc
from otoptic.training.fitting.progress import Reporter
from otoptic.training.frozen.backbone import frozen_backbone
from otoptic.training.frozen.features import Extractor
from otoptic.training.frozen.ridge import RidgeProblem, rescaled_error
from otoptic.training.plan import Plan
from otoptic.training.recipe import Recipe
from otoptic.training.results import FoldResult, choose_thresholds, tested_rows
from otoptic.training.saving import describe_model, link_or_copy, new_model_folder
from otoptic.training.scoring import class_scores, combine, view_count

log = logging.getLogger(__name__)

_LOGITS_PER_UNIT = 4  # the inverse of a sigmoid's slope at 0: where calibration starts from


@dataclass(frozen=True)
class _Candidate:
    """One pooling's problem, and how each penalty did on held-out groups."""

    pool: int
    problem: RidgeProblem
    history: list[Epoch]
    held_out: list[np.ndarray]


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
        ((self.phase_name, self.phase),) = plan.recipe.active_phases.items()
        card = plan.card
        self.softmax = uses_softmax(card.network, card.task)
        self.targets = plan.cohort.truth[
            :, -output_units(card.network, card.task, len(card.classes)) :
        ]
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
        head, pool, history, held_out = self._fit(rows, apart)

        scores = np.full(plan.cohort.truth.shape, np.nan)
        scores[rows] = held_out
        for others in (apart, tested_rows(fold)):
            scores[others] = self._scores(self.features[others, :, pool], head)
        summaries = self.features[:, 0, 0]
        familiarity = fit_familiarity(
            summaries[rows], plan.cohort.groups[rows], summaries[apart], plan.slices_mm[rows]
        )
        unfamiliar = familiarity.strangeness(summaries, plan.slices_mm) > 1
        result = FoldResult(fold, history, scores, {}, unfamiliar)
        deciding = result.cases(plan, "validation", apart if len(apart) else rows)
        result = replace(
            result, thresholds=choose_thresholds(plan, deciding, f"fold {fold.number}")
        )
        scores[fold.train] = np.nan
        self.reporter.epoch_ended(fold.number, history[self._best(history)])
        self._save(folder, head, result, {FAMILIAR_FILE: familiarity.to_bytes()})

    def _fit(
        self, rows: np.ndarray, apart: np.ndarray
    ) -> tuple[LinearHead, int, list[Epoch], np.ndarray]:
        """The head, its pooling, the penalties' record, and the rows' held-out class scores.

        It is calibrated on the rows kept `apart`, or without any, on those held-out scores.
        """
        candidates = [self._candidate(rows, pool) for pool in range(self.features.shape[2])]
        chosen = candidates[self._best([c.history[self._best(c.history)] for c in candidates])]
        index = self._best(chosen.history)
        kernel, bias = chosen.problem.head(self.phase.penalties[index])
        kernel, bias = _LOGITS_PER_UNIT * kernel, _LOGITS_PER_UNIT * (bias - 0.5)
        held_out = _LOGITS_PER_UNIT * (chosen.held_out[index] - 0.5)
        if self.plan.recipe.training.calibrate:
            logits, targets = held_out, self.targets[rows]
            if len(apart):
                logits = self.features[apart, :, chosen.pool].mean(axis=1) @ kernel + bias
                targets = self.targets[apart]
            calibration = fit_calibration(logits, targets, self.softmax, shifts=True)
            kernel, bias = calibration.of_layer(kernel, bias)
            held_out = calibration.of_logits(held_out)
        cell_weights = self.extractor.pools[chosen.pool]
        head = LinearHead(cell_weights, kernel.astype("f4"), bias.astype("f4"), self.softmax)
        return head, chosen.pool, chosen.history, self._class_scores(held_out)

    def _candidate(self, rows: np.ndarray, pool: int) -> _Candidate:
        cohort, targets = self.plan.cohort, self.targets[rows]
        problem = RidgeProblem.of(self.features[rows, :, pool].mean(axis=1), targets)
        held_out = [problem.held_out(each, cohort.groups[rows]) for each in self.phase.penalties]
        history = [
            Epoch(
                self.phase_name,
                number,
                loss=rescaled_error(problem.fitted(penalty), targets),
                validation_loss=rescaled_error(outputs, targets),
                validation_auc=mean_auc(
                    cohort.truth[rows], class_scores(outputs, cohort.task), cohort.task
                ),
                penalty=penalty,
            )
            for number, (penalty, outputs) in enumerate(
                zip(self.phase.penalties, held_out, strict=True), 1
            )
        ]
        return _Candidate(pool, problem, history, held_out)

    def _best(self, history: list[Epoch]) -> int:
        return best_index(history, self.plan.recipe.training.keep)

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
