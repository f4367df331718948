"""How activations and gradients are weighted into a map, in 2D and 3D alike. Needs no Keras."""

from typing import Literal

import cv2
import numpy as np

Method = Literal["gradcam", "hirescam", "saliency"]

_SMOOTH_SIDE = 112  # fine enough that a peak can lie between cells


def direction_of(class_index: int, n_classes: int, units: int) -> np.ndarray:
    """Weights on the logits that pick out a class. One sigmoid's negative class is its opposite."""
    if units < n_classes:
        return np.array([[1 if class_index else -1]], np.float32)
    return np.eye(units, dtype=np.float32)[[class_index]]


def evidence(activations: np.ndarray, gradients: np.ndarray, method: Method) -> np.ndarray:
    """One input's signed map, from arrays with channels last."""
    if method == "saliency":  # Simonyan et al. 2014
        return np.abs(gradients).max(axis=-1)
    if method == "gradcam":  # Selvaraju et al. 2017, equation 1; HiResCAM skips this average
        gradients = gradients.mean(axis=tuple(range(gradients.ndim - 1)))
    return np.einsum("...c,...c->...", activations, gradients)


def smoothed(signed: np.ndarray, of_turned: np.ndarray, blur_cells: float = 0.5) -> np.ndarray:
    """The mean of a picture's map and that of the picture upside down, blurred.

    Strided convolutions push evidence towards one corner, which the half turn cancels.
    """
    zoom = max(1, _SMOOTH_SIDE // max(signed.shape))
    mean = cv2.resize((signed + np.flip(of_turned)) / 2, None, fx=zoom, fy=zoom)
    return cv2.GaussianBlur(mean, (0, 0), zoom * blur_cells)


def heatmap(signed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The positive evidence at the input's size, with its peak at 1; zeros if there is none."""
    positive = np.maximum(signed, 0, dtype=np.float32)
    if len(shape) == 2:
        heat = cv2.resize(positive, shape[::-1])
    else:
        heat = positive if positive.shape == shape else _spread(positive, shape)
    peak = heat.max()
    return heat / peak if peak > 0 else heat


def _spread(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate between the cells' centres. Pooling drops an odd last voxel, so 18 cells of 8
    cover only 144 of 150: stretching them over all would move a finding by millimetres."""
    for side in shape:
        count = len(cells)
        stride = 1 << ((side // count).bit_length() - 1)
        positions = (np.arange(side) + 0.5) / stride - 0.5
        weights = [np.interp(positions, np.arange(count), row) for row in np.eye(count)]
        cells = np.tensordot(cells, np.array(weights, np.float32), axes=(0, 0))
    return cells
