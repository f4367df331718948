"""Evening out exposure, white balance and vignetting between the layers of a composite."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.otoscopy.stitching.layers import Layer
from otoptic.otoscopy.stitching.views import masked_blur

_SAMPLES = 1500
_MAX_FALLOFF = 0.5  # in log brightness from centre to rim; beyond it a gain only lifts noise
_PULLS_TO_NO_GAIN = (0.02, 0.5)  # on a canvas of up to 1.5 layers' width, and of 2 or more
_LIGHT_SIGMA_PX = 10


@dataclass(frozen=True, eq=False)
class _Exposure:
    """Log brightness is the tissue's, plus a layer's offset, less falloff times `off_centre`."""

    offsets: dict[Layer, np.ndarray]  # for red, green and blue
    falloff: float

    def gain(self, layer: Layer) -> np.ndarray:
        lift = np.exp(np.float32(self.falloff) * (np.minimum(layer.off_centre, 1) - 0.4))
        return cv2.merge([lift * np.float32(gain) for gain in np.exp(-self.offsets[layer])])


@dataclass(frozen=True, eq=False)
class Lighting:
    exposure: _Exposure
    agreed: np.ndarray  # the mean colour of each spot over all the layers
    usual_detail: np.ndarray  # and its mean `detail`

    def evened(self, layer: Layer) -> np.ndarray:
        return self.exposure.gain(layer) * layer.colour

    def gain(self, layer: Layer) -> np.ndarray:
        """A smooth gain for each channel that lights the layer as all the layers agree to."""
        colours = self.agreed[layer.box], self.evened(layer)
        wanted, got = (masked_blur(rgb, layer.weight, _LIGHT_SIGMA_PX) for rgb in colours)
        gain = np.clip((wanted + 4) / (got + 4), 0.7, 1.4) * self.exposure.gain(layer)
        # Burnt-out red is redder than it shows: dimming it like the rest would turn it green.
        lacking = self.agreed[layer.box][..., 0] / (layer.colour[..., 0] + np.float32(1))
        gain[..., 0] += layer.clipped * np.maximum(lacking - gain[..., 0], 0)
        # What is burnt out is brighter than it shows: dimming it would paint it grey.
        burnt = np.clip((layer.colour.min(axis=2) - np.float32(215)) / 40, 0, 1)
        return gain + cv2.GaussianBlur(burnt, (0, 0), 1)[..., None] * np.maximum(1 - gain, 0)


def fit_lighting(layers: Sequence[Layer], shape: tuple[int, int]) -> Lighting:
    exposure = _fit_exposure(layers, shape)
    total, weights = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.float32)
    for layer in layers:
        planes = cv2.merge([exposure.gain(layer) * layer.colour, layer.detail])
        total[layer.box] += planes * cv2.merge([layer.weight] * 4)
        weights[layer.box] += layer.weight
    total /= weights[..., None] + 1e-12
    return Lighting(exposure, total[..., :3].copy(), total[..., 3].copy())


def _fit_exposure(layers: Sequence[Layer], shape: tuple[int, int]) -> _Exposure:
    """Least squares over a grid of spots, each of which several layers see."""
    seen, values = _samples(layers, shape)
    shares = seen / np.maximum(seen.sum(axis=0), 1)

    def centred(table: np.ndarray) -> np.ndarray:  # takes out the tissue's own brightness
        return seen * (table - (shares * table).sum(axis=-2, keepdims=True))

    normal = np.diag(seen.sum(axis=1) + 1e-2) - shares @ seen.T
    offsets = np.linalg.solve(normal, centred(values).sum(axis=2).T).T
    left = centred(values - offsets[..., None])
    # When the scope hardly moves, vignetting cannot be told from the tissue: it stays at 0.
    slope = (left[:3].mean(axis=0) * left[3]).sum() / ((left[3] ** 2).sum() + 1e-3 * seen.sum() + 1)
    falloff = float(np.clip(-slope, 0, _MAX_FALLOFF))
    # A lamp that favours one side would make exposure climb without end along a sweep.
    width = max(shape) / np.median([max(layer.depth.shape) for layer in layers])
    held = normal + np.diag(np.interp(width, (1.5, 2), _PULLS_TO_NO_GAIN) * seen.sum(axis=1))
    colour_offsets = np.linalg.solve(held, centred(values[:3] + falloff * values[3]).sum(axis=2).T)
    colour_offsets -= np.median(colour_offsets, axis=0)
    return _Exposure(dict(zip(layers, np.clip(colour_offsets, -1, 1), strict=True)), falloff)


def _samples(layers: Sequence[Layer], shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each layer sees each spot, and there its log red, green, blue and `off_centre`."""
    step = max(1, round((shape[0] * shape[1] / _SAMPLES) ** 0.5))
    y, x = (axis.ravel() for axis in np.mgrid[0 : shape[0] : step, 0 : shape[1] : step])
    seen, values = np.zeros((len(layers), len(x))), np.zeros((4, len(layers), len(x)))
    for number, layer in enumerate(layers):
        rows, columns = layer.box
        within = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
        at = y[within] - rows.start, x[within] - columns.start
        colour = layer.colour[at]
        is_true = (layer.clipped[at] + layer.thin[at] < 0.5) & (colour.max(axis=1) > 20)
        seen[number, within] = is_true & (layer.clean[at] > 0.99) & (layer.depth[at] > 0.05)
        values[:, number, within] = np.c_[np.log(colour + 2.0), layer.off_centre[at]].T
    return seen, values
