"""A frame made ready for registration: its tissue's texture, without the rim, lamp or exposure."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from otoptic.otoscopy.clips.field import LOG_LEVELS, Field
from otoptic.otoscopy.clips.masks import dilated, eroded
from otoptic.otoscopy.scoring.likeness import Landmarks

WINDOW_PX = 17  # the patch that is followed from one view to another
COARSE = 3
FROM_COARSE = np.diag([COARSE, COARSE, 1.0])

_BLANK_CONTRAST = 1.5e-3  # in log brightness: what compression leaves on a blank picture
_CELL_PX = 28
_HAIR_CONTRAST = 0.15  # in log brightness


@dataclass(frozen=True, eq=False)
class View:
    """Arrays are at the working size, cut to the field's box."""

    index: int
    sharpness: float
    grey: np.ndarray
    texture: np.ndarray  # uint8, 128 where nothing is seen
    interior: np.ndarray  # 1 where a whole window lies on tissue
    points: np.ndarray  # (count, 2) places worth following, spread over the field
    contrast: float
    # At a third of that size, for blending:
    colour: np.ndarray  # RGB
    clean: np.ndarray  # from 1 on tissue to 0 on a reflection
    detail: np.ndarray  # log of the local contrast, which blur lowers
    clipped: np.ndarray  # from 0 to 1 where red has burnt out
    thin: np.ndarray  # from 0 to 1 on what stands out like a hair

    @property
    def size(self) -> np.ndarray:
        """Width and height."""
        return np.array(self.texture.shape[::-1])

    @property
    def is_blank(self) -> bool:
        return self.contrast < _BLANK_CONTRAST or len(self.points) < 8

    @cached_property
    def coarse(self) -> tuple[np.ndarray, np.ndarray]:
        """Texture and interior at a third of the size, where sensor noise has averaged out."""
        texture = cv2.GaussianBlur(self.texture.astype(np.float32) - 128, (0, 0), 1.3)
        return texture[::COARSE, ::COARSE].copy(), self.interior[::COARSE, ::COARSE].copy()

    @cached_property
    def features(self) -> Landmarks:
        """SIFT positions and descriptors, which only views that were lost track of need."""
        sift = cv2.SIFT.create(400, contrastThreshold=0.02)
        halved = cv2.pyrDown(self.texture), self.interior[::2, ::2]  # SIFT doubles it again
        keys, descriptors = sift.detectAndCompute(*halved)
        return Landmarks(2 * np.array([key.pt for key in keys], np.float32), descriptors)


def make_view(index: int, sharpness: float, rgb: np.ndarray, field: Field) -> View:
    rgb = rgb[field.box]
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    mask = field.tissue(grey)
    weight = mask.astype(np.float32)
    log = cv2.LUT(grey, LOG_LEVELS)
    band = (cv2.GaussianBlur(log, (0, 0), 1.2) - masked_blur(log, weight, 7)) * weight
    energy = band * band
    contrast = float(np.sqrt(cv2.mean(energy, mask)[0]))
    # Faint vessels count nearly as much as the one strong edge.
    spread = cv2.sqrt(masked_blur(energy, weight, 14) + (0.25 * contrast**2 + 1e-8))
    texture = cv2.add(band / spread * 45, 128, dtype=cv2.CV_8U)
    interior = eroded(mask, WINDOW_PX // 2 - 2)
    points = _best_in_cells(texture, interior)
    colour = coarsened(rgb)
    clipped = np.clip((colour[..., 0] - np.float32(field.burnt_level - 10)) / 10, 0, 1)
    detail = np.log(spread[::COARSE, ::COARSE])
    blending = colour, coarsened(weight), detail, clipped, _thin(colour)
    return View(index, sharpness, grey, texture, interior, points, contrast, *blending)


def _thin(colour: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    ours, behind = (cv2.LUT(levels, LOG_LEVELS) for levels in (grey, cv2.medianBlur(grey, 13)))
    return dilated(np.clip(cv2.absdiff(ours, behind) / _HAIR_CONTRAST - 1, 0, 1), 1)


def coarsened(image: np.ndarray) -> np.ndarray:
    """Pixel (x, y) of the result is centred on pixel (3x, 3y) of the image."""
    return cv2.blur(image, (COARSE, COARSE))[::COARSE, ::COARSE].copy()


def masked_blur(values: np.ndarray, weight: np.ndarray, sigma_px: float) -> np.ndarray:
    """A weighted Gaussian mean, computed at a quarter of the size."""
    rows, columns = weight.shape
    small = (max(1, columns // 4), max(1, rows // 4))

    def smooth(image: np.ndarray) -> np.ndarray:
        quarter = cv2.resize(cv2.resize(image, (2 * small[0], 2 * small[1])), small)
        return cv2.GaussianBlur(quarter, (0, 0), sigma_px / 4)

    weight = weight if values.ndim == 2 else cv2.merge([weight] * values.shape[2])
    return cv2.resize(smooth(values * weight) / (smooth(weight) + 1e-9), (columns, rows))


def _best_in_cells(texture: np.ndarray, interior: np.ndarray) -> np.ndarray:
    """The most corner-like place in each cell of a grid."""
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(texture), 5) * interior[::2, ::2]
    cell = _CELL_PX // 2
    rows, columns = (side // cell for side in strength.shape)
    cells = strength[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    cells = cells.swapaxes(1, 2).reshape(rows * columns, cell * cell)
    found = np.flatnonzero(cells.any(axis=1))
    (row, column), (y, x) = divmod(found, columns or 1), divmod(cells[found].argmax(axis=1), cell)
    return 2 * np.c_[column * cell + x, row * cell + y].astype(np.float32)
