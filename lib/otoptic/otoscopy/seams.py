"""Choosing which layer shows each spot: the sharpest one without glare, with few seams."""

import heapq

import cv2
import numpy as np

from otoptic.otoscopy.exposure import Exposure
from otoptic.otoscopy.layers import Layer

# Merit is in units of log contrast.
_UNSEEN = -10.0
_REFLECTION_COST = 3.0
_SEAM_COST = 0.35  # what a layer must beat the one below by
_MIN_GAIN = 0.004  # summed over a layer's pixels, as a share of their number
_SEAM_SIGMA_PX = 1.5


def merit(layer: Layer, exposure: Exposure, agreed: np.ndarray) -> np.ndarray:
    """How well a layer shows each spot."""
    ours, usual = (
        cv2.cvtColor(c, cv2.COLOR_RGB2GRAY) for c in (exposure.evened(layer), agreed[layer.box])
    )
    # A reflection too faint to burn out still shows as brighter than the other views.
    sheen = np.clip(4 * (ours - usual) / (usual + 20) - 0.5, 0, 1)
    spoilt = 0.6 * (1 - layer.clean) * (layer.depth > 0.03) + 0.4 * sheen
    spoilt = cv2.GaussianBlur(cv2.dilate(spoilt, np.ones((5, 5), np.uint8)), (0, 0), 1.5)
    central = 4 * np.minimum(layer.depth, 0.25)
    total = layer.view.sharpness + layer.detail + central - _REFLECTION_COST * spoilt
    return np.where(layer.depth > 0, total + 3, np.float32(_UNSEEN))


def choose(merits: dict[Layer, np.ndarray], shape: tuple[int, int]) -> dict[Layer, np.ndarray]:
    """Each chosen layer's share of every pixel in its box; the first chosen comes first.

    Layers are added greedily while they improve enough on those already there. A layer's gain
    can only fall, so stale gains are refreshed only at the top of the heap.
    """
    layers = list(merits)
    best, owner = np.full(shape, _UNSEEN, np.float32), np.full(shape, -1, np.int32)
    heap = [(-np.inf, number) for number in range(len(layers))]
    chosen: list[int] = []
    while heap:
        number = heapq.heappop(heap)[1]
        layer = layers[number]
        lead = merits[layer] - best[layer.box] - _SEAM_COST
        gain = float(np.maximum(lead, 0).sum())
        if chosen and gain < _MIN_GAIN * lead.size:
            continue
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, number))
            continue
        np.copyto(best[layer.box], merits[layer], where=lead > 0)
        owner[layer.box][lead > 0] = number
        chosen.append(number)
    return _shares({layers[n]: owner[layers[n].box] == n for n in chosen}, shape)


def _shares(owned: dict[Layer, np.ndarray], shape: tuple[int, int]) -> dict[Layer, np.ndarray]:
    """Soften the seams, without reaching past a layer's rim while another has the spot."""
    total = np.zeros(shape, np.float32)
    weights = {}
    for layer, mask in owned.items():
        if mask.any():
            soft = cv2.GaussianBlur(mask.astype(np.float32), (9, 9), _SEAM_SIGMA_PX)
            weights[layer] = soft * np.clip(layer.depth, 1e-4, 0.1)
            total[layer.box] += weights[layer]
    return {layer: weight / (total[layer.box] + 1e-20) for layer, weight in weights.items()}
