"""Heatmaps drawn over pictures and over a volume's slices."""

import cv2
import numpy as np

from otoptic.montage import montage, to_grey

_HOTTEST = 232  # beyond this the colour map darkens, and the peak would look like a hole
_OPACITY = 0.55  # at the peak; where there is no heat the picture is untouched


def overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """An RGB picture tinted by heat of its own size, in 0..1: from clear through blue to red."""
    bgr = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=_HOTTEST), cv2.COLORMAP_TURBO)
    colours = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    opacity = np.minimum(heat * np.float32(2 * _OPACITY), np.float32(_OPACITY))
    return cv2.blendLinear(colours, picture, opacity, 1 - opacity)


def volume_overlay(volume: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The numbered axial slices of a volume in 0..1, eight to a row, tinted by its heat."""
    grey = montage(to_grey(volume, (0, 1)), numbered=True)
    return overlay(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), montage(heat))


def captioned(picture: np.ndarray, text: str) -> np.ndarray:
    """Write on a dark label in the picture's lower left corner, in place."""
    rows, columns = picture.shape[:2]
    font = cv2.FontFace("sans")
    text = "".join(c if c.isprintable() else " " for c in text)
    size_px = max(11, min(rows, columns) // 28)
    width_px = cv2.getTextSize((0, 0), text, (0, 0), font, size_px)[2] + size_px
    if width_px > columns:
        size_px, width_px = max(6, size_px * columns // width_px), columns
    picture[-size_px * 3 // 2 :, :width_px] //= 4
    origin = (size_px // 2, rows - size_px * 2 // 5)
    cv2.putText(picture, text, origin, (255, 255, 255), font, size_px)
    return picture
