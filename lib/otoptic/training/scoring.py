"""From a network's outputs on the views of an input to that input's class scores."""

from collections.abc import Callable, Iterator
from itertools import islice, product

import cv2
import numpy as np

from otoptic.nets.specs import Task
from otoptic.training.card import ViewSpec

Forward = Callable[[np.ndarray], np.ndarray]

_BATCH_VALUES = 8 * 224 * 224 * 3  # larger batches only fall out of a CPU's cache


def score_inputs(
    forward: Forward, inputs: np.ndarray, views: ViewSpec, task: Task, batch_size: int | None = None
) -> np.ndarray:
    """Each input's probability for each class, its views combined by their rule.

    `forward` maps a batch to (batch, outputs), or to (batch, networks, outputs) for several.
    """
    batch_size = batch_size or max(1, _BATCH_VALUES // inputs[0].size)
    stream = (view for item in inputs for view in each_view(item, views))
    outputs = []
    while batch := list(islice(stream, batch_size)):
        outputs.append(class_scores(forward(np.stack(batch, dtype=np.float32)), task))
    by_input = np.split(np.concatenate(outputs), len(inputs))
    return np.stack([combine(scores, views.rule, task) for scores in by_input])


def class_scores(outputs: np.ndarray, task: Task) -> np.ndarray:
    """Outputs with a column for every class: one binary sigmoid p becomes (1 - p, p)."""
    scores = np.asarray(outputs, np.float64)
    if task == "binary" and scores.shape[-1] == 1:
        return np.concatenate([1 - scores, scores], axis=-1)
    return scores


def combine(scores: np.ndarray, rule: str, task: Task) -> np.ndarray:
    """Merge the first axis. `max` keeps the row with the highest score of any class, so that the
    result is still a distribution; independent labels each keep their own highest."""
    if rule == "mean":
        return scores.mean(axis=0)
    if task == "multilabel":
        return scores.max(axis=0)
    deciding = scores.max(axis=-1, keepdims=True).argmax(axis=0, keepdims=True)
    return np.take_along_axis(scores, deciding, axis=0)[0]


def view_count(views: ViewSpec) -> int:
    """How many times the network runs for one input."""
    return (1 + len(_warps(views))) * (1 + views.flip)


def each_view(pixels: np.ndarray, views: ViewSpec) -> Iterator[np.ndarray]:
    """The input itself, then its rotated and scaled views; volumes turn in the axial plane."""
    for warp in [None, *_warps(views)]:
        view = _warped(pixels, *warp) if warp else pixels
        yield view
        if views.flip:
            yield view[:, ::-1]


def _warps(views: ViewSpec) -> list[tuple[float, float]]:
    if not views.rotations_deg and not views.scales:
        return []
    return list(product(views.rotations_deg or (0.0,), views.scales or (1.0,)))


def _warped(pixels: np.ndarray, rotation_deg: float, scale: float) -> np.ndarray:
    if pixels.ndim == 4:
        slices = [_warped(pixels[:, :, z], rotation_deg, scale) for z in range(pixels.shape[2])]
        return np.stack(slices, axis=2)
    rows, columns = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((columns - 1) / 2, (rows - 1) / 2), rotation_deg, scale)
    return cv2.warpAffine(pixels, matrix, (columns, rows)).reshape(pixels.shape)
