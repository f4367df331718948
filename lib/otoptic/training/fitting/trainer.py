"""The network under training, and what its folds share: compiled steps and cached activations."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from otoptic.nets.augment import NO_AUGMENTATION
from otoptic.nets.familiarity import summary_of
from otoptic.nets.freezing import freeze, last_frozen, split_at
from otoptic.nets.network import IMAGENET, build_network, output_layers
from otoptic.nets.onnx.export import fast_forward, multiply_adds
from otoptic.nets.runtime import dtype_policy, in_one_batch_size, keras
from otoptic.nets.specs import feature_layer, uses_softmax
from otoptic.training.fitting.activations import Activations
from otoptic.training.fitting.calibration import Calibration
from otoptic.training.fitting.progress import warn_of_long_run
from otoptic.training.fitting.sampling import Pixels, Samples, plain
from otoptic.training.fitting.steps import (
    Feed,
    Steps,
    assign,
    in_fixed_batches,
    packed_loss,
    values_of,
    with_device_views,
)
from otoptic.training.model_folder import stock_copy
from otoptic.training.plan import Plan
from otoptic.training.recipe import Phase
from otoptic.training.scoring import Forward, class_scores, score_inputs, view_count

# Few enough for a convolution's outputs to stay in the processor's cache.
_CPU_CHUNK_VALUES = 4 * 224 * 224 * 3
_GPU_CHUNK = 64


class Trainer:
    """One network, built once and reset for each fold.

    On a CPU, only the part after the frozen prefix runs in training, on cached activations. When
    `accelerated`, a mixed-precision copy trains on views made on the device, and `network` takes
    its weights for scoring and saving.
    """

    def __init__(self, plan: Plan, pixels: np.ndarray, scratch: Path, accelerated: bool) -> None:
        self.plan, self.accelerated, self._scratch = plan, accelerated, scratch
        self.pixels = Pixels(pixels, plan.recipe.augment, plan.seed)
        self.softmax = uses_softmax(plan.recipe.network, plan.cohort.task)
        self.network = self.working = self._build(plan.weights or IMAGENET)
        if accelerated:
            with dtype_policy("mixed_float16"):
                self.working = self._build(None)
            self.working.set_weights(self.network.get_weights())
        self._phases = list(plan.recipe.active_phases.values())
        self.changing = self._rest(self.working, self._phases[-1]).variables
        self._initial = values_of(self.changing)
        self._steps: dict[Phase, Steps] = {}
        self._caches: dict[str, Activations] = {}
        self._cleanup = ExitStack()
        # A batch larger than the training set would only repeat it.
        fewest = min(len(fold.train) for fold in plan.splits.folds)
        spec = plan.recipe.training
        self.batch_size = min(spec.batch_size, fewest * spec.repeats * (1 + spec.mirror))

    def close(self) -> None:
        self._cleanup.close()

    def reset(self) -> None:
        """Back to the start, so that a fold's result does not depend on the folds before it."""
        assign(self.changing, self._initial)
        self.finished_network()  # the float32 copy too: it computes the next fold's features

    def views_in(self, phase: Phase) -> int | None:
        """How many augmented views of an input a phase cycles through; None for ever new ones."""
        if self.plan.recipe.augment == NO_AUGMENTATION:
            return 0
        if self.accelerated or self._cut(phase) is None:
            return None
        return self.plan.recipe.training.cached_views or None

    def steps(self, phase: Phase) -> Steps:
        """Freeze the layers for a phase, and give its steps."""
        freeze(self.working, phase.frozen, phase.train_batch_norm)
        if phase not in self._steps:
            feed: Feed
            if self.accelerated:
                dtype = self.pixels.array.dtype.name
                model = with_device_views(self.working, self.plan.recipe.augment, dtype)
                feed = self.pixels.take_for_device
            else:
                model, feed = self._rest(self.working, phase), self.inputs_to_rest(phase)
            loss = packed_loss(self.softmax, self.plan.recipe.loss.label_smoothing)
            self._steps[phase] = Steps(model, feed, phase, loss, self.accelerated)
        return self._steps[phase]

    def inputs_to_rest(self, phase: Phase) -> Callable[[Samples], np.ndarray]:
        """What the layers after a phase's frozen prefix take, for any samples."""
        cut = self._cut(phase)
        if cut is None:
            return lambda samples: self.pixels.take(samples).astype(np.float32, copy=False)
        if cut not in self._caches:
            self._caches[cut] = self._cache(cut, phase)
            self._cleanup.callback(self._caches[cut].close)
        return self._caches[cut].take

    def finished_network(self) -> keras.Model:
        """The network in float32, with the present weights."""
        if self.accelerated:
            self.network.set_weights(self.working.get_weights())
        return self.network

    def scorer(self) -> Callable[[np.ndarray], np.ndarray]:
        """Scores of rows by the present weights, in float32 and in the views of `predict`."""
        self.finished_network()
        views, task = self.plan.recipe.views, self.plan.cohort.task
        if self.accelerated or view_count(views) > 1:
            forward = self._forward(self.network)
            return lambda rows: score_inputs(
                forward, self.pixels.take(plain(rows)), views, task, self._chunk
            )
        last = self._phases[-1]
        forward, feed = self._forward(self._rest(self.network, last)), self.inputs_to_rest(last)
        return lambda rows: class_scores(
            in_fixed_batches(forward, feed, plain(rows), self._chunk), task
        )

    def summariser(self) -> Callable[[np.ndarray], np.ndarray]:
        """The rows' features by the present weights, as `predict` judges their familiarity."""
        # As it will be saved: layers that train faster may give other values on the way.
        network, last = stock_copy(self.finished_network(), self.plan.card), self._phases[-1]
        layer = network.get_layer(
            feature_layer(self.plan.recipe.network, self.plan.card.input.shape)
        )
        cut = self._cut(last)
        if cut == "pooled" and layer.name == "features":
            return lambda rows: self.inputs_to_rest(last)(plain(rows))
        start = network.input
        feed: Feed = self.pixels.take
        if cut not in (None, "pooled", "features") and layer.name == "features":
            start, feed = network.get_layer(cut).output, self.inputs_to_rest(last)
        forward = self._forward(keras.Model(start, layer.output))
        return lambda rows: in_fixed_batches(
            lambda batch: summary_of(forward(batch)), feed, plain(rows), self._chunk
        )

    def calibrate(self, calibration: Calibration) -> None:
        """Build a calibration into the output layer, so that any runtime gives its scores."""
        layers = output_layers(self.working)
        kernels, biases = zip(*(layer.get_weights() for layer in layers), strict=True)
        kernel, bias = calibration.of_layer(np.hstack(kernels), np.hstack(biases))
        parts = zip(np.hsplit(kernel, len(layers)), np.hsplit(bias, len(layers)), strict=True)
        for layer, weights in zip(layers, parts, strict=True):
            layer.set_weights(weights)

    def warn_if_slow(self, folds: int) -> None:
        """Say so if that many folds could keep this CPU busy for days."""
        spec, rows = self.plan.recipe.training, len(self.plan.splits.folds[0].train)
        samples = rows * spec.repeats * (1 + spec.mirror)
        descending = [phase for phase in self._phases if not phase.fits_outright]
        work = sum(p.epochs * multiply_adds(self._rest(self.network, p)) for p in descending)
        epochs = sum(phase.epochs for phase in descending)
        warn_of_long_run(self.plan.recipe.name, folds * epochs, folds * samples * work)

    @property
    def _chunk(self) -> int:
        if self.pixels.array.ndim == 5:
            return self.batch_size if self.accelerated else 1
        if self.accelerated:
            return _GPU_CHUNK
        return int(np.clip(_CPU_CHUNK_VALUES // self.pixels.array[0].size, 1, 16))

    def _build(self, weights: Path | str | None) -> keras.Model:
        keras.utils.set_random_seed(self.plan.seed)
        cohort, shape = self.plan.cohort, self.pixels.array.shape[1:]
        spec, classes = self.plan.recipe.network, len(cohort.classes)
        return build_network(spec, shape, cohort.task, classes, weights)

    def _cut(self, phase: Phase) -> str | None:
        """The last layer whose output training cannot change, if there is one."""
        spec = self.plan.recipe.network
        if phase.frozen == 1 and spec.pool == "global":
            return "pooled"
        layer = last_frozen(self.network, phase.frozen)
        return None if layer is self.network.layers[0] else layer.name

    def _rest(self, network: keras.Model, phase: Phase) -> keras.Model:
        return split_at(network, self._cut(phase) or network.layers[0].name)[1]

    def _cache(self, cut: str, phase: Phase) -> Activations:
        """Starts from the next phase's shorter prefix, so that no layer runs twice on a sample."""
        later = [p for p in self._phases if p.frozen < phase.frozen and self._cut(p) != cut]
        start = self._cut(later[0]) if later and not self.accelerated else None
        end = self.network.get_layer(cut).output
        first = self.network.get_layer(start).output if start else self.network.input
        return Activations(
            self.inputs_to_rest(later[0]) if start else self.pixels.take,
            self._forward(keras.Model(first, end)),
            tuple(end.shape[1:]),
            self.plan.recipe.training.cached_views,
            self._scratch,
            self._chunk,
        )

    def _forward(self, model: keras.Model) -> Forward:
        """The model as a function of at most `_chunk` inputs."""
        return in_one_batch_size(model, self._chunk) if self.accelerated else fast_forward(model)
