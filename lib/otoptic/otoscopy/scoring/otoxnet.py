"""The `otoxnet` method: the blurriness index and glare rule of Binol et al., to the letter."""

from collections.abc import Sequence

import cv2
import numpy as np

from otoptic.otoscopy.scoring.alpha_shape import AlphaShape, alpha_shape
from otoptic.records import Record

_WHITE_HSV = np.array([0, 0, 230]), np.array([180, 30, 255])  # the paper gives no bounds
_MAX_GLARE = 0.1


def sharp_points(grey: np.ndarray) -> np.ndarray:
    """A mask of the pixels that a 31x31 Gaussian of sigma 5 changes by more than 10 (eq. 1)."""
    return (cv2.absdiff(grey, cv2.GaussianBlur(grey, (31, 31), 5)) > 10).view(np.uint8)


def measure_otoxnet(rgb: np.ndarray, alpha_radius_px: float) -> Record:
    """The density (eq. 2), and `glare`: the white area outside the shape over the shape's area."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    points = sharp_points(grey)
    shape = alpha_shape(points, alpha_radius_px)
    count, area_px = cv2.countNonZero(points), shape.area_px
    return {
        "sharp_points": count,
        "shape_area": area_px,
        "density": count / area_px if area_px else 0.0,
        "glare": _white_px_outside(shape, rgb, grey) / area_px if area_px else 0.0,
    }


def _white_px_outside(shape: AlphaShape, rgb: np.ndarray, grey: np.ndarray) -> int:
    """A hole counts as outside: the rim is always sharp, and would otherwise enclose all glare."""
    left, top, width, height = cv2.boundingRect((grey > 200).view(np.uint8))  # no white is darker
    if not width:
        return 0
    hsv = cv2.cvtColor(rgb[top : top + height, left : left + width], cv2.COLOR_RGB2HSV)
    white = cv2.inRange(hsv, *_WHITE_HSV)
    return int(np.count_nonzero(white[shape.mask(white.shape, (left, top)) == 0]))


def judge_otoxnet(measures: Sequence[Record]) -> list[Record]:
    """`sharpness`, the density scaled between a clip's least and greatest (eq. 3), and `usable`."""
    densities = [m["density"] for m in measures if m["shape_area"]] or [0]
    least, span = min(densities), max(densities) - min(densities)
    verdicts: list[Record] = []
    for measure in measures:
        if measure["shape_area"] and measure["glare"] <= _MAX_GLARE:
            sharpness = (measure["density"] - least) / span if span else 1.0
            verdicts.append({"sharpness": sharpness, "usable": True})
        else:
            verdicts.append({"sharpness": None, "usable": False})
    return verdicts
