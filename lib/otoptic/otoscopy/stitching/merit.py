"""How well a layer shows each spot, in units of log contrast."""

from collections.abc import Sequence

import cv2
import numpy as np

from otoptic.otoscopy.clips.masks import dilated
from otoptic.otoscopy.stitching.exposure import Lighting
from otoptic.otoscopy.stitching.layers import Layer

UNSEEN = -12.0

_REFLECTION_COST = 3.0
_INTRUDER_COST = 8.0
_CLIPPING_COST = 1.0
_LENDING_COST = 1.5  # more than focus, glints or the rim's nearness make up for; less than a hair
_MAX_LEAD_IN_DETAIL = 0.25  # over the other layers: more is not focus, but something in the way
_INTRUDER_CONTRAST = 0.1  # as a share of the brightness
_CLOSE_FIT_PX = 0.6


def merits_of(
    own: Sequence[Layer], lenders: Sequence[Layer], lighting: Lighting, error_px: float
) -> list[np.ndarray]:
    """A lender's merit is low, and it has none beyond what the own layers had in view."""
    in_view = np.zeros(lighting.agreed.shape[:2], bool)
    for layer in own:
        in_view[layer.box] |= layer.in_view
    merits = [_merit(layer, lighting, error_px) for layer in own]
    for layer in lenders:
        merit = np.maximum(_merit(layer, lighting, error_px) - _LENDING_COST, UNSEEN)
        merits.append(np.where(in_view[layer.box], merit, np.float32(UNSEEN)))
    return merits


def _merit(layer: Layer, lighting: Lighting, error_px: float) -> np.ndarray:
    colours = lighting.evened(layer), lighting.agreed[layer.box]
    ours, usual = (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in colours)
    # A reflection too faint to burn out still shows as brighter than the other views.
    sheen = np.clip(4 * (ours - usual) / (usual + 20) - 0.5, 0, 1)
    costs = _REFLECTION_COST * (0.6 * (1 - layer.clean) + 0.4 * sheen)
    costs += _INTRUDER_COST * _intruders(ours, usual, layer) + _CLIPPING_COST * layer.clipped
    costs = cv2.GaussianBlur(dilated(costs * (layer.depth > 0.03), 2), (0, 0), 1.5)
    # Where frames fit only roughly, distant ones fit worse: keep to their centres, so that seams
    # run between near neighbours.
    roughness = 4 * max(0, error_px - _CLOSE_FIT_PX)
    central = 4 * np.minimum(layer.depth, 0.35) + roughness * (0.5 - layer.off_centre)
    detail = np.minimum(layer.detail, lighting.usual_detail[layer.box] + _MAX_LEAD_IN_DETAIL)
    total = layer.view.sharpness + detail + central - costs
    return np.where(layer.depth > 0, np.maximum(total, -12) + 3, np.float32(UNSEEN))


def _intruders(ours: np.ndarray, usual: np.ndarray, layer: Layer) -> np.ndarray:
    """From 0 to 1 where the layer has something thin that the others have elsewhere.

    Hairs and crumbs of wax are nearer than the drum, so they slide across it as the scope moves.
    """
    around = np.ones((3, 3), np.uint8)
    beyond = np.maximum(ours - cv2.dilate(usual, around), cv2.erode(usual, around) - ours)
    return layer.thin * np.clip(beyond / (usual + 20) / _INTRUDER_CONTRAST - 0.5, 0, 1)
