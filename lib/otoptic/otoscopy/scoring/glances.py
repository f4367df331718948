"""A quick look at a frame, at a small size: is it tissue, and what lies in front of it?"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import BLACK_LEVEL, LOG_LEVELS, VIDEO_WHITE, Field
from otoptic.otoscopy.clips.masks import dilated, eroded

SIDE_PX = 150  # of the field

_HAIR_CONTRAST = 0.15  # in log brightness, against the median around: few vessels reach it
_MIN_HAIR_PX = 25
_NEARLY_WHITE = VIDEO_WHITE - 7
_MIN_JUDGED_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Glance:
    rgb: np.ndarray
    clear: np.ndarray  # 1 where neither the rim nor an overlay is

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def log(self) -> np.ndarray:
        return cv2.LUT(self.grey, LOG_LEVELS)

    @cached_property
    def inner(self) -> np.ndarray:
        return eroded(self.clear, 3)

    @cached_property
    def clutter(self) -> np.ndarray:
        """A mask of what is thin and much darker or lighter than what lies behind it."""
        behind = cv2.LUT(cv2.medianBlur(self.grey, 5), LOG_LEVELS)
        return (cv2.absdiff(self.log, behind) > _HAIR_CONTRAST).view(np.uint8)

    @cached_property
    def hairs(self) -> np.ndarray:
        """A mask over the clutter that is long: a speck may as well be the drum's own."""
        if cv2.countNonZero(self.clutter & self.inner) < _MIN_HAIR_PX / 2:
            return np.zeros_like(self.clutter)
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(dilated(self.clutter, 1))
        is_long = np.hypot(boxes[:, 2], boxes[:, 3]) > _MIN_HAIR_PX
        is_long[0] = False  # the background
        return dilated(is_long.view(np.uint8)[labels.astype(np.intp)], 2)

    @cached_property
    def detail(self) -> np.ndarray:
        """Band-passed log brightness, which exposure does not change."""
        return (cv2.GaussianBlur(self.log, (5, 5), 0.8) - cv2.blur(self.log, (9, 9))) * self.inner

    @property
    def contrast(self) -> float:
        """Of the usual spot, so that a reflection adds nothing."""
        usual = np.abs(self.detail[::3, ::3][self.inner[::3, ::3] > 0])
        return _quantiles(usual, 0.6)[0] if len(usual) else 0

    @cached_property
    def texture(self) -> np.ndarray:
        """The detail, levelled so that faint tissue counts beside a hair."""
        spread = cv2.blur(np.abs(self.detail), (15, 15)) + 0.004
        return cv2.add(cv2.divide(self.detail, spread, scale=35), 128, dtype=cv2.CV_8U)

    def share(self, mask: np.ndarray) -> float:
        return cv2.countNonZero(mask & self.inner) / max(1, cv2.countNonZero(self.inner))


def glance_at(rgb: np.ndarray, field: Field) -> Glance:
    rows, columns = field.clear.shape
    scale = SIDE_PX / (rows * columns) ** 0.5
    size = max(1, round(scale * columns)), max(1, round(scale * rows))
    # Halving is an exact mean, and much faster than one over a fraction of pixels.
    doubled = cv2.resize(rgb[field.box], (2 * size[0], 2 * size[1]))
    clear = cv2.resize(field.clear, size, interpolation=cv2.INTER_NEAREST)
    return Glance(cv2.resize(doubled, size, interpolation=cv2.INTER_AREA), clear)


def clipped_share(glance: Glance, field: Field) -> float:
    """Of the field, in which red has burnt out. It goes first, and leaves tissue yellow-green."""
    return glance.share((glance.rgb[..., 0] > field.burnt_level).view(np.uint8))


def foreignness(glance: Glance) -> float:
    """How unlike lamp-lit tissue a frame is; NaN if it is too dark or too bright to tell.

    No sign decides alone: a placenta is grey, wax has hard edges, and a desk is red. Tissue sums
    to about -1 and seldom to more than 1; rooms and print sum to 2 or more.
    """
    smooth = cv2.medianBlur(glance.rgb, 5)  # hairs go
    red, green, blue = cv2.split(smooth)
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    burnt = dilated((darkest >= _NEARLY_WHITE).view(np.uint8), 2)
    judged = (glance.inner & ~burnt) > 0
    judged[1::2] = False
    if judged.sum() < _MIN_JUDGED_SHARE * glance.inner.sum() / 2 + 1:
        return np.nan
    [light] = _quantiles(brightest[judged], 0.9)
    if light < BLACK_LEVEL:
        return np.nan
    # Blood absorbs green, so tissue is redder than it is green, and all over.
    redness = LOG_LEVELS[red[judged]] - LOG_LEVELS[green[judged]]
    least_red, usual_red, reddest = _quantiles(redness, 0.1, 0.5, 0.8)
    green_patches = np.clip((-0.05 - least_red) / 0.15, 0, 1)
    # A grey drum has skin around it. Among green things, a red one says nothing.
    usual_red += (1 - green_patches) * (reddest - usual_red) / 2
    paleness = np.clip((0.12 - usual_red) / 0.12, -0.5, 2.5)
    # The lamp floods a canal, but does not reach across a room.
    dimness = np.clip((120 - light) / 40, 0, 1)
    grey = cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY)
    hardness, many_edges, right_angles = _edge_signs(grey, judged)
    if paleness < 0:  # on red skin, many edges are hairs
        many_edges = 0
    return float(paleness + green_patches + dimness + hardness + many_edges + right_angles)


def _edge_signs(grey: np.ndarray, judged: np.ndarray) -> tuple[float, float, float]:
    """Light spreads under the skin and softens it. Made things have flat faces and hard edges."""
    log = cv2.GaussianBlur(cv2.LUT(grey, LOG_LEVELS), (0, 0), 1)
    across, down = (cv2.Sobel(log, -1, *axis, scale=1 / 8)[judged] for axis in ((1, 0), (0, 1)))
    slopes = np.hypot(across, down)
    gentle, steep = _quantiles(slopes, 0.35, 0.95)
    hardness = np.clip(np.log2((steep + 1e-6) / (5 * (gentle + 0.003))), -1, 1)
    many_edges = np.clip(((slopes > 0.06).mean() - 0.15) / 0.1, 0, max(hardness, 0))
    # Four times the angle is the same for edges that are parallel or square to each other.
    angles, weights = 4 * np.arctan2(down, across), slopes * slopes
    squareness = np.hypot(weights @ np.cos(angles), weights @ np.sin(angles))
    right_angles = np.clip((squareness / (weights.sum() + 1e-9) - 0.3) / 0.25, 0, 1)
    return hardness, many_edges, right_angles


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    """Without interpolation, which takes NumPy longer than the sort."""
    ordered = np.sort(values.astype(np.float32))
    return [float(ordered[int(share * len(ordered))]) for share in shares]
