"""A heatmap as a figure: the original, the map beside it, and their key."""

import cv2
import numpy as np

from otoptic.montage import montage, to_grey

# Violet to magenta to pale pink, on a grey picture: no stain or tissue has these colours, and
# they grow lighter with the evidence, so they keep their order for any colour vision.
_RAMP_HEATS = (0.0, 0.35, 0.7, 1.0)
_RAMP_RGB = ((70, 0, 130), (150, 0, 200), (255, 30, 220), (255, 200, 255))
_RAMP = np.dstack(
    [np.interp(np.linspace(0, 1, 256), _RAMP_HEATS, channel) for channel in np.transpose(_RAMP_RGB)]
).astype(np.uint8)
_OPACITY = 0.7  # from half the peak on; where there is no heat the grey picture is untouched
_PANEL_RANGE_PX = (256, 512)  # a photograph's longer side
_GAP_PX = 4
_WHITE = (255, 255, 255)

Panels = tuple[np.ndarray, np.ndarray]  # the original in RGB, and heat of its size


def within(picture: np.ndarray, most_px: int, least_px: int = 1) -> np.ndarray:
    """The picture, resized if its longer side is not between those lengths."""
    rows, columns = picture.shape[:2]
    zoom = np.clip(max(rows, columns), least_px, most_px) / max(rows, columns)
    size = max(1, round(columns * zoom)), max(1, round(rows * zoom))
    return cv2.resize(
        picture, size, interpolation=cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR
    )


def picture_panels(picture: np.ndarray, heat: np.ndarray) -> Panels:
    """A picture and its heat, at a size to be looked at."""
    least_px, most_px = _PANEL_RANGE_PX
    return within(picture, most_px, least_px), within(heat, most_px, least_px)


def volume_panels(volume: np.ndarray, heat: np.ndarray) -> Panels:
    """The numbered axial slices of a volume in 0..1, eight to a row, and their heat."""
    grey = montage(to_grey(volume, (0, 1)), numbered=True)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), montage(heat)


def overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """An RGB picture in grey, tinted by heat of its own size, in 0..1."""
    grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    colours = cv2.LUT(cv2.cvtColor(cv2.convertScaleAbs(heat, alpha=255), cv2.COLOR_GRAY2RGB), _RAMP)
    opacity = np.minimum(heat * np.float32(2 * _OPACITY), np.float32(_OPACITY))
    return cv2.blendLinear(colours, grey, opacity, 1 - opacity)


def sheet(picture: np.ndarray, heat: np.ndarray, caption: str) -> np.ndarray:
    """The original and its overlay, side by side or if wide one above the other, over the key."""
    rows, columns = picture.shape[:2]
    if columns >= 2 * rows:
        gap = np.zeros((_GAP_PX, columns, 3), np.uint8)
        both = np.vstack([picture, gap, overlay(picture, heat)])
    else:
        gap = np.zeros((rows, _GAP_PX, 3), np.uint8)
        both = np.hstack([picture, gap, overlay(picture, heat)])
    return np.vstack([both, _key(both.shape[1], caption)])


def _key(width_px: int, caption: str) -> np.ndarray:
    """The caption, and under it the colour bar as it looks on mid grey."""
    size_px = max(11, width_px // 45)
    strip = np.zeros((3 * size_px + size_px // 2, width_px, 3), np.uint8)
    _write(strip, "".join(c if c.isprintable() else " " for c in caption), size_px // 2, 0, size_px)
    left_px, right_px = min(7 * size_px, width_px // 2), min(22 * size_px, width_px * 3 // 4)
    bar = strip[2 * size_px : 3 * size_px, left_px:right_px]
    if bar.size:
        heat = np.tile(np.linspace(0, 1, bar.shape[1], dtype=np.float32), (len(bar), 1))
        bar[:] = overlay(np.full_like(bar, 96), heat)
    _write(strip, "evidence: 0", size_px // 2, 1, size_px)
    _write(strip, "1", right_px + size_px // 2, 1, size_px)
    return strip


def _write(strip: np.ndarray, text: str, left_px: int, line: int, size_px: int) -> None:
    """Write on one of the key's two lines, smaller if it would not fit."""
    font, baseline_px = cv2.FontFace("sans"), (5 + 6 * line) * size_px // 4 + line * 2
    width_px = cv2.getTextSize((0, 0), text, (0, 0), font, size_px)[2] + 2 * left_px
    fitted_px = size_px if line else max(6, min(size_px, size_px * strip.shape[1] // width_px))
    cv2.putText(strip, text, (left_px, baseline_px), _WHITE, font, fitted_px)
