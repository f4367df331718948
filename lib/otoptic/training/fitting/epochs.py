"""Fitting one fold: its phases and epochs, checkpoints, and the choice of weights to keep.

Nothing here is given a test row.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from otoptic.errors import InputError
from otoptic.nets.losses import loss_weights, targets, weighted_loss
from otoptic.nets.runtime import keras
from otoptic.training.fitting.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from otoptic.training.fitting.history import Epoch, best_index, mean_auc, stalled
from otoptic.training.fitting.linear_head import LinearProblem
from otoptic.training.fitting.progress import Reporter
from otoptic.training.fitting.sampling import (
    Samples,
    epoch_samples,
    in_batches,
    in_views,
    learning_rate,
    plain,
)
from otoptic.training.fitting.steps import assign, values_of
from otoptic.training.fitting.trainer import Trainer
from otoptic.training.recipe import Phase
from otoptic.training.scoring import class_scores

CHECKPOINT_EVERY_S = 60  # what a kill may cost; a checkpoint can be hundreds of megabytes
_UNMEASURED: tuple[float | None, float | None] = (None, None)  # validation loss and AUC


@dataclass
class FoldFit:
    """The fitting of `trainer`'s network to one fold's training rows."""

    trainer: Trainer
    number: int
    train: np.ndarray
    validation: np.ndarray
    checkpoint: Path
    reporter: Reporter

    def __post_init__(self) -> None:
        self.plan = self.trainer.plan
        self.spec = self.plan.recipe.training
        self.state = load_checkpoint(self.checkpoint) or Checkpoint()
        self._saved_s = time.monotonic()

    def run(self) -> list[Epoch]:
        """Train, or go on from the checkpoint. The network is left with the weights to keep."""
        self.trainer.reset()
        if self.state.history:
            assign(self.trainer.changing, self.state.current)
            self.reporter.resumed(self.number, self.state.history[-1])
        for name, phase in self.plan.recipe.active_phases.items():
            if phase.optimizer != "lbfgs":
                self._descend(name, phase)
            elif not self.state.history:
                self._fit_head(name, phase)
        self._restore_best()
        return self.state.history

    def refit(self) -> None:
        """Fit the head again with the chosen penalty, on training and validation rows together."""
        chosen = self.state.history[best_index(self.state.history, self.spec.keep)]
        problem = self._linear_problem(chosen.phase, np.concatenate([self.train, self.validation]))
        self._set_head(*problem.solve([chosen.penalty or 0])[0])

    @cached_property
    def _targets(self) -> np.ndarray:
        return targets(self.plan.cohort.truth, self.trainer.network.output.shape[-1])

    @cached_property
    def _weights(self) -> np.ndarray:
        recipe, cohort = self.plan.recipe, self.plan.cohort
        truth = cohort.truth[self.train]
        return loss_weights(recipe.loss, recipe.network, cohort.task, cohort.classes, truth)

    def _descend(self, name: str, phase: Phase) -> None:
        history = self.state.history
        done = [epoch for epoch in history if epoch.phase == name]
        if self._finished(phase, done):
            return
        steps = self.trainer.steps(phase)
        if not done:
            self._restore_best()
        optimizer = steps.model.optimizer.variables
        assign(optimizer, self.state.optimizer if done else steps.fresh_optimizer)
        weights = np.tile(self._weights.ravel(), (len(self._targets), 1))
        packed = np.hstack([self._targets, weights])
        while not self._finished(phase, done):
            batches = self._batches(phase)
            rate = learning_rate(phase, len(done))
            advance = self.reporter.epoch_started(self.number, name, len(done) + 1, len(batches))
            loss = steps.train(batches, packed, rate, advance)
            measured = _UNMEASURED
            if len(self.validation):
                batch_size = min(self.trainer.batch_size, 16)
                measured = self._validate(steps.predict(plain(self.validation), batch_size))
            if not np.isfinite([loss, measured[0] or 0]).all():
                cause = f"the loss is not finite in {name} epoch {len(done) + 1}"
                raise InputError(f"{cause}; lower learning_rate", f"fold {self.number}")
            done.append(Epoch(name, len(done) + 1, loss, *measured, learning_rate=rate))
            history.append(done[-1])
            if best_index(history, self.spec.keep) == len(history) - 1:
                self._keep_weights()
            self._checkpoint_when_due(optimizer)
            self.reporter.epoch_ended(self.number, done[-1])

    def _finished(self, phase: Phase, done: list[Epoch]) -> bool:
        return len(done) >= phase.epochs or stalled(done, self.spec.keep, self.spec.patience)

    def _batches(self, phase: Phase) -> np.ndarray:
        epoch = len(self.state.history)
        rng = np.random.default_rng([self.plan.seed, self.number, epoch])
        views = self.trainer.views_in(phase)
        samples = epoch_samples(self.train, self.plan.cohort.truth, self.spec, views, epoch, rng)
        return in_batches(samples, self.trainer.batch_size)

    def _loss(self, rows: np.ndarray, outputs: np.ndarray) -> float:
        """Weighted as in training, but without regularisation or smoothing."""
        losses = weighted_loss(self._targets[rows], outputs, self._weights, self.trainer.softmax)
        return float(keras.ops.convert_to_numpy(losses).mean())

    def _validate(self, outputs: np.ndarray) -> tuple[float, float | None]:
        truth, task = self.plan.cohort.truth[self.validation], self.plan.cohort.task
        auc = mean_auc(truth, class_scores(outputs, task), task)
        return self._loss(self.validation, outputs), auc

    def _keep_weights(self) -> None:
        """Copy the present weights, unless every later epoch is sure to replace them."""
        if self.spec.keep != "last" and len(self.validation):
            self.state.best = values_of(self.trainer.changing)

    def _checkpoint_when_due(self, optimizer: Sequence[keras.Variable]) -> None:
        if time.monotonic() - self._saved_s < CHECKPOINT_EVERY_S:
            return
        self.state.current = values_of(self.trainer.changing)
        self.state.optimizer = values_of(optimizer)
        save_checkpoint(self.checkpoint, self.state)
        self._saved_s = time.monotonic()

    def _restore_best(self) -> None:
        if self.state.best:
            assign(self.trainer.changing, self.state.best)

    def _fit_head(self, name: str, phase: Phase) -> None:
        problem = self._linear_problem(name, self.train)
        held = self._features(name, plain(self.validation))
        # With nothing to choose on, the middle penalty is the safest.
        penalties = phase.penalties if len(held) else [float(np.median(phase.penalties))]
        heads = problem.solve(penalties)
        own = self._features(name, plain(self.train))
        for number, (penalty, head) in enumerate(zip(penalties, heads, strict=True), 1):
            loss = self._loss(self.train, self._head_outputs(own, *head))
            measured = self._validate(self._head_outputs(held, *head)) if len(held) else _UNMEASURED
            self.state.history.append(Epoch(name, number, loss, *measured, penalty=penalty))
        best = best_index(self.state.history, self.spec.keep)
        self._set_head(*heads[best])
        self._keep_weights()
        self.reporter.head_fitted(self.number, self.state.history[best], [penalties[best]])

    def _head_outputs(
        self, features: np.ndarray, kernel: np.ndarray, bias: np.ndarray
    ) -> np.ndarray:
        activation = keras.ops.softmax if self.trainer.softmax else keras.ops.sigmoid
        return keras.ops.convert_to_numpy(activation(features @ kernel + bias))

    def _linear_problem(self, name: str, rows: np.ndarray) -> LinearProblem:
        augmented = self.trainer.views_in(self.plan.recipe.phases[name]) != 0
        views = range(1 + self.spec.cached_views * augmented)
        samples = in_views(rows, views, self.spec.mirror)
        wanted = self._targets[samples[:, 0]]
        on_positives, on_negatives = self._weights
        weights = wanted * on_positives + (1 - wanted) * on_negatives
        if self.trainer.softmax:
            weights = (wanted * on_positives).sum(axis=1, keepdims=True)
        # An input's views share one vote, so that a penalty means the same with any number.
        weights *= len(rows) / len(samples)
        return LinearProblem.of(
            self._features(name, samples), wanted, weights, self.trainer.softmax
        )

    def _features(self, name: str, samples: Samples) -> np.ndarray:
        take = self.trainer.inputs_to_rest(self.plan.recipe.phases[name])
        features = np.empty((len(samples), take(samples[:0]).shape[1]), np.float32)
        for part in self.reporter.in_parts(f"fold {self.number}: features", len(samples)):
            features[part] = take(samples[part])
        return features

    def _set_head(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        self.trainer.working.get_layer("logits").set_weights([kernel, bias])
