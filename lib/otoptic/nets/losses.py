"""Weighted cross-entropy. The weights are data, so one compiled step serves every fold."""

from collections.abc import Sequence

import numpy as np

from otoptic.errors import UsageError
from otoptic.nets.backbones.blocks import Tensor
from otoptic.nets.runtime import keras
from otoptic.nets.specs import LossSpec, NetworkSpec, Task, output_units, uses_softmax


def targets(truth: np.ndarray, units: int) -> np.ndarray:
    """A 0/1 matrix with a column per class, as the network's outputs: one sigmoid is the last."""
    return np.asarray(truth, np.float32)[:, -units:]


def loss_weights(
    spec: LossSpec, network: NetworkSpec, task: Task, classes: Sequence[str], truth: np.ndarray
) -> np.ndarray:
    """Each output's weight on its positive and on its negative term, shape (2, units).

    `truth` is the training set's 0/1 matrix, with a column per class.
    """
    units = output_units(network, task, len(classes))
    weights = _class_weights(spec, targets(truth, units), uses_softmax(network, task))
    if spec.costs:
        costs = _costs(spec, classes[-units:])
        weights = (1 - spec.cost_share) * weights + spec.cost_share * costs
    return weights.astype(np.float32)


def weighted_loss(
    targets: Tensor, probabilities: Tensor, weights: Tensor, softmax: bool, smoothing: float = 0.0
) -> Tensor:
    """Each sample's loss, with `loss_weights`' result, or a batch of them, as `weights`."""
    ops = keras.ops
    on_positives, on_negatives = weights[..., 0, :], weights[..., 1, :]
    soft = targets * (1 - smoothing) + smoothing / (probabilities.shape[-1] if softmax else 2)
    if softmax:
        weight = ops.sum(targets * on_positives, axis=-1)
        return weight * ops.categorical_crossentropy(soft, probabilities)
    weight = targets * on_positives + (1 - targets) * on_negatives
    return ops.mean(weight * ops.binary_crossentropy(soft, probabilities), axis=-1)


def _class_weights(spec: LossSpec, wanted: np.ndarray, softmax: bool) -> np.ndarray:
    cases, units = wanted.shape
    ones = np.ones(units)
    positives = np.maximum(wanted.sum(axis=0), 1)
    if spec.class_weights == "none":
        return np.stack([ones, ones])
    if softmax:
        return np.stack([cases / (units * positives), ones])
    odds = np.maximum(cases - positives, 1) / positives
    return np.stack([odds, odds if spec.class_weights == "released" else ones])


def _costs(spec: LossSpec, labels: Sequence[str]) -> np.ndarray:
    costs = {label.casefold(): cost for label, cost in spec.costs.items()}
    if missing := [label for label in labels if label.casefold() not in costs]:
        raise UsageError(
            f"loss.costs has no cost for {', '.join(missing)}; it names {', '.join(spec.costs)}"
        )
    return np.array([costs[label.casefold()] for label in labels])
