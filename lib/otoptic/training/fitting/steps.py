"""One phase's compiled training and validation steps, built once and used by every fold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from otoptic.nets.augment import VIEW_LENGTH, AugmentSpec
from otoptic.nets.augment_device import ApplyViews
from otoptic.nets.losses import weighted_loss
from otoptic.nets.runtime import keras
from otoptic.parallel import submit_ahead
from otoptic.training.fitting.sampling import Samples
from otoptic.training.recipe import Phase

Feed = Callable[[Samples], Any]

_OPTIMIZERS = {"adam": keras.optimizers.Adam, "rmsprop": keras.optimizers.RMSprop}


def values_of(variables: Sequence[keras.Variable]) -> list[np.ndarray]:
    return [variable.numpy().copy() for variable in variables]


def assign(variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def packed_loss(softmax: bool, smoothing: float) -> Callable[[Any, Any], Any]:
    """A Keras loss whose `y_true` rows are the targets followed by the two rows of loss weights."""

    def loss(packed: Any, probabilities: Any) -> Any:
        parts = keras.ops.reshape(packed, (-1, 3, probabilities.shape[-1]))
        return weighted_loss(parts[:, 0], probabilities, parts[:, 1:], softmax, smoothing)

    return loss


def with_device_views(network: keras.Model, augment: AugmentSpec, dtype: str) -> keras.Model:
    """The network behind a layer that augments, so that the host only copies pixels."""
    pixels = keras.Input(network.input.shape[1:], dtype=dtype)
    views = keras.Input((VIEW_LENGTH,))
    return keras.Model((pixels, views), network(ApplyViews(augment)(pixels, views)))


def in_fixed_batches(
    forward: Callable[[Any], np.ndarray], feed: Feed, samples: Samples, batch_size: int
) -> np.ndarray:
    """`forward` over all the samples, in batches of one shape."""
    padded = np.resize(samples, (-(-len(samples) // batch_size), batch_size, 3))
    return np.concatenate([forward(feed(batch)) for batch in padded])[: len(samples)]


class Steps:
    """Trains `model` on what `feed` makes of samples. Its layers must be frozen for the phase."""

    def __init__(
        self, model: keras.Model, feed: Feed, phase: Phase, loss: Callable, accelerated: bool
    ) -> None:
        self.model, self.feed = model, feed
        optimizer = _OPTIMIZERS[phase.optimizer](
            phase.learning_rate, weight_decay=phase.weight_decay or None
        )
        model.compile(
            keras.optimizers.LossScaleOptimizer(optimizer) if accelerated else optimizer,
            loss,
            jit_compile=True if accelerated else "auto",
        )
        model.optimizer.build(model.trainable_variables)
        self.fresh_optimizer = values_of(model.optimizer.variables)

    def train(
        self, batches: np.ndarray, packed: np.ndarray, rate: float, on_batch: Callable[[], None]
    ) -> float:
        """One epoch, and its mean loss. `packed` has `packed_loss`'s row for every input."""
        self.model.optimizer.learning_rate = rate
        losses = []
        # Not `fit`, whose input pipeline takes longer to set up than a small epoch takes to run.
        for batch, inputs in submit_ahead(self.feed, batches, workers=1):
            losses.append(self.model.train_on_batch(inputs.result(), packed[batch[:, 0]]))
            on_batch()
        return float(np.mean(losses))

    def predict(self, samples: Samples, batch_size: int) -> np.ndarray:
        return in_fixed_batches(self.model.predict_on_batch, self.feed, samples, batch_size)
