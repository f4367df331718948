"""Finding what is fixed to the camera: burned-in text, and the tip of an instrument."""

import cv2
import numpy as np

from otoptic.otoscopy.clips.masks import dilated, eroded, pieces

_MIN_INK_SHARE = 0.3  # of the frames: a clock's digits change
_LETTER_REACH_PX = 7  # joins the letters of a line, and covers their compression ripples
_MIN_STROKES = 4
_MIN_LETTER_PX = 5
_MAX_SHARE = 0.25  # of the field: no caption or instrument is larger, but a still scene is
_STEADY_EDGE = 0.6
_MAX_STEADINESS = 0.45  # of the other edges: above it the scope hardly moved
_MIN_TIP_SHARE = 0.004


def find_ink(inked: np.ndarray, lit: np.ndarray, rim: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of all that is sharp and never moves, and of the lines of text among it.

    `inked` is the share of the frames in which each pixel differs sharply from its neighbours.
    """
    ink = (inked > _MIN_INK_SHARE).view(np.uint8) & ~rim
    marks = dilated(ink, _LETTER_REACH_PX)
    if (marks & lit).sum() > _MAX_SHARE * lit.sum():
        marks &= ~lit
    text = np.zeros_like(marks)
    for box, piece in pieces(marks):
        if not (piece & lit[box]).any() or _is_a_line_of_text(ink[box] & piece):
            text[box] |= piece
    return marks, text


def _is_a_line_of_text(ink: np.ndarray) -> bool:
    """Wider than high, with many strokes: no glint of the lamp and no hair is."""
    _, _, width, height = cv2.boundingRect(ink)
    strokes = np.count_nonzero(np.diff(ink, axis=1), axis=1) / 2
    is_a_line = height >= _MIN_LETTER_PX and width > 1.5 * height
    return bool(is_a_line and np.count_nonzero(strokes >= _MIN_STROKES) >= _MIN_LETTER_PX - 1)


def edge_directions(rgb: np.ndarray) -> list[np.ndarray]:
    """At half the size: each pixel's edge as a vector, and that vector's length, from 0 to 1.

    The angle is doubled, so that an outline counts whether what lies behind it is dark or light.
    Soft edges are filtered out first, as they stay put when the scope moves only a little.
    """
    half = cv2.pyrDown(rgb)
    fine = cv2.subtract(half, cv2.blur(half, (5, 5)), dtype=cv2.CV_32F)
    across, down = cv2.Sobel(fine, -1, 1, 0), cv2.Sobel(fine, -1, 0, 1)
    # Over the three colours, as a blue scoop may be as bright as the skin behind it.
    products = across * across, down * down, across * down
    xx, yy, xy = (cv2.transform(product, np.full((1, 3), 1 / 3)) for product in products)
    scale = 1 / (xx + yy + 10**2)  # half-way at a step of about 5 levels
    return [(xx - yy) * scale, 2 * xy * scale, (xx + yy) * scale]


def find_tip(edges: np.ndarray, lit: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A mask of whatever reaches in from the rim and keeps its outline while the scene moves.

    `edges` is the mean of `edge_directions` over the frames, and `known` masks the text.
    """
    size = lit.shape[::-1]
    steady, strength = (cv2.resize(plane, size) for plane in (np.hypot(*edges[:2]), edges[2]))
    inner = eroded(lit, 8)
    outlines = (steady > _STEADY_EDGE).view(np.uint8) & inner & ~known
    tip = np.zeros_like(lit)
    # Text may lie across an instrument, and then joins the parts of its outline.
    for box, piece in pieces(dilated(outlines, 5) | (known & dilated(outlines, 16))):
        outline = cv2.findNonZero(piece & outlines[box])
        if outline is None or not (piece & ~inner[box]).any():
            continue
        hull = cv2.convexHull(outline)
        if _MIN_TIP_SHARE < cv2.contourArea(hull) / lit.sum() < _MAX_SHARE:
            cv2.fillConvexPoly(tip[box], hull, 1)
    tip = dilated(tip, 4) | (dilated(tip, 14) & ~eroded(inner, 4))  # and out to the rim
    rest = (inner & ~tip & ~known) > 0
    has_moved = steady[rest].sum() < _MAX_STEADINESS * strength[rest].sum()
    return tip if has_moved else np.zeros_like(tip)
