"""Choosing which layer shows each spot: the sharpest without glare, joined where no seam shows.

The ear canal is a tube, so its wall slides against the eardrum as the scope moves. Averaging would
turn that parallax into ghosts. Here each spot comes from one frame, and a piece of another frame
is let in only if the two agree along its edge.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import cv2
import numpy as np

from otoptic.otoscopy.clips.masks import dilated
from otoptic.otoscopy.stitching.exposure import Lighting
from otoptic.otoscopy.stitching.layers import Layer
from otoptic.otoscopy.stitching.merit import UNSEEN, merits_of

# Merit is in units of log contrast.
_SEAM_COST = 0.35  # what a layer must beat the one below by
_MIN_GAIN = 0.002  # summed over a piece, as a share of the layer's pixels
_WORTH_A_SEARCH = 0.04  # new tissue, as a share of the layer's pixels
_MAX_SACRIFICE = 1.3  # of merit, for a better seam
_MIN_OVERLAP = 0.2
_MAX_ISLAND_ZOOM = 0.15  # as a logarithm
_VISIBLE_STEP = 0.13  # as a share of the brightness
_MAX_VISIBLE_SHARE = 0.15  # of a seam's length
_SEAM_SIGMA_PX = 1.5


@dataclass(frozen=True)
class Choice:
    shares: dict[Layer, np.ndarray]  # each chosen layer's share of every pixel in its box
    misfits: set[Layer]  # those that contradict the chosen ones


class _Quilt:
    """The pieces chosen so far."""

    def __init__(self, agreed: np.ndarray) -> None:
        shape = agreed.shape[:2]
        self.agreed = agreed
        self.merit = np.full(shape, UNSEEN, np.float32)
        self.owner = np.full(shape, -1, np.int32)
        self.colour = np.zeros((*shape, 3), np.float32)
        self.depth = np.zeros(shape, np.float32)

    def overlap(self, layer: Layer) -> float:
        return float((self.owner[layer.box][layer.depth > 0] >= 0).mean())

    def clashes(self, layer: Layer, colour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the layer differs visibly from the quilt, and where the two can be compared."""
        below = self.colour[layer.box]
        step, level = (m.mean(axis=2) for m in (np.abs(colour - below), colour + below))
        both = (self.depth[layer.box] > 0) & (layer.depth > 0)
        return step > _VISIBLE_STEP * (level / 2 + 30), both

    def fitting_pieces(self, layer: Layer, colour: np.ndarray, lead: np.ndarray) -> np.ndarray:
        """The mask of the connected pieces that are worth a seam and would not show one."""
        mask = self._seamless(layer, colour, (lead > 0).view(np.uint8), lead)
        unseen = (lead > 0) & (self.owner[layer.box] < 0)
        if (unseen & ~mask).mean() > _WORTH_A_SEARCH:
            mask |= self._seamless(layer, colour, self._best_cut(layer, colour, lead), lead)
        return mask

    def _best_cut(self, layer: Layer, colour: np.ndarray, lead: np.ndarray) -> np.ndarray:
        """The layer's side of the seam along which it differs least from the quilt."""
        masks = [(self.owner[layer.box] >= 0), (layer.depth > 0) & (lead > -_MAX_SACRIFICE)]
        finder = cv2.detail.GraphCutSeamFinder("COST_COLOR")
        pictures: Any = [np.ascontiguousarray(self.colour[layer.box]), colour]
        sides = finder.find(pictures, [(0, 0)] * 2, cast(Any, [m.view(np.uint8) for m in masks]))
        return sides[1].get()

    def _seamless(
        self, layer: Layer, colour: np.ndarray, ahead: np.ndarray, lead: np.ndarray
    ) -> np.ndarray:
        count, pieces = cv2.connectedComponents(ahead)
        clash, comparable = self.clashes(layer, colour)
        seam = (cv2.morphologyEx(ahead, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0) & comparable
        seam &= np.maximum(layer.depth, self.depth[layer.box]) > 0.07  # not where the rims cross
        beside = dilated(pieces.astype(np.uint16), 1)[seam]
        length, visible = (np.bincount(beside, w, count) for w in (None, clash[seam]))
        # A hair that lies elsewhere in the quilt would now show twice.
        foreign = np.bincount(pieces[clash & self._intrudes(layer, colour)], None, count) / 2
        gains = np.bincount(pieces.ravel(), np.maximum(lead, 0).ravel(), count)
        fits = (visible + foreign <= _MAX_VISIBLE_SHARE * length) & (gains > _MIN_GAIN * lead.size)
        return np.take(fits, pieces.astype(int)) & (ahead > 0)

    def _intrudes(self, layer: Layer, colour: np.ndarray) -> np.ndarray:
        """Where the quilt has a good view, which most layers share more than they do this one's."""
        below, agreed = self.colour[layer.box], self.agreed[layer.box]
        ours, theirs = (np.abs(rgb - agreed).sum(axis=2) for rgb in (colour, below))
        return (ours > 2 * theirs) & (self.depth[layer.box] > 0.25)

    def sew(
        self, number: int, layer: Layer, colour: np.ndarray, merit: np.ndarray, mask: np.ndarray
    ) -> None:
        self.owner[layer.box][mask] = number
        self.merit[layer.box][mask] = merit[mask]
        self.colour[layer.box][mask] = colour[mask]
        self.depth[layer.box][mask] = layer.depth[mask]

    def contradicts(self, layer: Layer, colour: np.ndarray) -> bool:
        clash, comparable = self.clashes(layer, colour)
        comparable &= layer.clean > 0.5
        return self.overlap(layer) < 0.9 or clash[comparable].sum() > 0.25 * comparable.sum()


def choose(
    own: Sequence[Layer], lenders: Sequence[Layer], lighting: Lighting, error_px: float
) -> Choice:
    """Grow a quilt from the best layer, always trying next the one that would add most.

    Gains only fall as the quilt grows, so they are refreshed only at the top of the heap. A layer
    that does not fit waits until the quilt has grown towards it. `lenders` show only what is
    hidden in all of the `own` layers.
    """
    quilt = _Quilt(lighting.agreed)
    layers, merits = [*own, *lenders], merits_of(own, lenders, lighting, error_px)
    seen = [merit > UNSEEN for merit in merits]
    painted = cache(lambda layer: lighting.gain(layer) * layer.colour)
    best_first = sorted(range(len(layers)), key=lambda n: -_mean_merit(layers[n], merits[n]))
    waiting = dict.fromkeys(best_first, _MIN_OVERLAP)  # the overlap at which each gets a turn
    heap: list[tuple[float, int]] = []
    chosen: list[int] = []
    # With no neighbour left to try, start on a part that the quilt does not reach.
    while heap or (apart := [n for n, needed in waiting.items() if needed == _MIN_OVERLAP]):
        if not heap and chosen and not _may_stand_apart(layers[apart[0]], layers[chosen[0]], own):
            waiting[apart[0]] += 0.05
            continue
        number = heapq.heappop(heap)[1] if heap else apart[0]
        waiting.pop(number, None)
        layer = layers[number]
        lead = merits[number] - quilt.merit[layer.box] - _SEAM_COST
        gain = float(np.maximum(lead, 0).sum())
        if gain < _MIN_GAIN * lead.size:
            continue
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, number))
        elif (mask := quilt.fitting_pieces(layer, painted(layer), lead) & seen[number]).any():
            quilt.sew(number, layer, painted(layer), merits[number], mask)
            chosen.append(number)
            for near in [n for n, needed in waiting.items() if quilt.overlap(layers[n]) > needed]:
                del waiting[near]
                heapq.heappush(heap, (-np.inf, near))
        else:
            waiting[number] = max(quilt.overlap(layer), _MIN_OVERLAP) + 0.05
    owned = {layers[n]: quilt.owner[layers[n].box] == n for n in chosen}
    left_out = (layers[n] for n in waiting if n < len(own))
    misfits = {layer for layer in left_out if quilt.contradicts(layer, painted(layer))}
    return Choice(_softened(owned, quilt.owner.shape), misfits)


def _mean_merit(layer: Layer, merit: np.ndarray) -> float:
    return float(merit[layer.depth > 0].mean()) if (layer.depth > 0).any() else UNSEEN


def _may_stand_apart(layer: Layer, first: Layer, own: Sequence[Layer]) -> bool:
    """An island from nearer or farther would pass for more tissue, at a size it does not have."""
    return layer in own and abs(np.log(layer.zoom / first.zoom)) < _MAX_ISLAND_ZOOM


def _softened(owned: dict[Layer, np.ndarray], shape: tuple[int, ...]) -> dict[Layer, np.ndarray]:
    """Blur the seams, without reaching past a layer's rim while another has the spot."""
    total = np.zeros(shape, np.float32)
    weights = {}
    for layer, mask in owned.items():
        if mask.any():
            soft = cv2.GaussianBlur(mask.astype(np.float32), (9, 9), _SEAM_SIGMA_PX)
            # Next to nothing beyond its rim, and less still deep in a caption or a tip.
            beyond = np.exp(60 * np.clip(layer.depth, -0.3, 0))
            weights[layer] = soft * np.clip(layer.depth, 1e-4, 0.1) * beyond
            total[layer.box] += weights[layer]
    return {layer: weight / (total[layer.box] + 1e-20) for layer, weight in weights.items()}
