"""A drawn eardrum in its canal, in the four classes of Binol et al. It is no model of disease."""

import cv2
import numpy as np

from otoptic.errors import UsageError

CLASSES = ("effusion", "normal", "perforation", "tympanosclerosis")

_SKIN, _MEMBRANE, _BONE = (222, 160, 132), (142, 128, 136), (232, 212, 190)
_BLOOD, _FLUID, _MIDDLE_EAR, _CHALK = (170, 58, 56), (176, 118, 40), (58, 20, 22), (228, 226, 216)


class _Sheet:
    """A picture that is drawn on in coordinates from -0.5 to 0.5."""

    def __init__(self, side_px: int, colour: tuple[int, ...]) -> None:
        self.side_px = side_px
        self.rgb = np.full((side_px, side_px, 3), colour, np.float32)

    def paint(
        self,
        outlines: list[np.ndarray],
        colour: tuple[int, ...],
        opacity: float = 1,
        softness: float = 0.001,
        width: float = 0,
    ) -> None:
        """Fill the outlines or, given a `width`, draw them as lines."""
        mask = np.zeros(self.rgb.shape[:2], np.uint8)
        points = [np.rint((line + 0.5) * self.side_px * 8).astype(np.int32) for line in outlines]
        if width:
            thickness = max(1, round(width * self.side_px))
            cv2.polylines(mask, points, False, 255, thickness, cv2.LINE_AA, shift=3)
        else:
            for outline in points:
                cv2.fillPoly(mask, [outline], 255, cv2.LINE_AA, shift=3)
        size = int(4 * softness * self.side_px) | 1
        cover = cv2.stackBlur(mask, (size, size)) * np.float32(opacity / 255)
        self.rgb += cv2.merge([cover] * 3) * (np.array(colour, np.float32) - self.rgb)


def draw_eardrum(kind: str = "normal", seed: int = 0, side_px: int = 800) -> np.ndarray:
    """A square RGB picture. Each seed gives another ear."""
    if kind not in CLASSES:
        raise UsageError(f"the eardrum must be one of {', '.join(CLASSES)}, not '{kind}'")
    rng = np.random.default_rng([seed, CLASSES.index(kind)])
    sheet = _Sheet(side_px, _SKIN)
    drum = _blob(rng, (0, 0), 0.27, 0.02) * (0.92, 1.05)
    sheet.paint([1.25 * drum], (168, 104, 88), 0.7, softness=0.04)
    sheet.paint([_vessel(rng, 0.52) for _ in range(70)], _BLOOD, 0.5, width=0.002)
    sheet.paint([drum], _MEMBRANE, softness=0.004)
    sheet.paint([drum], _BONE, 0.6, softness=0.003, width=0.012)
    _add_finding(sheet, kind, rng)
    side = rng.choice([-1, 1])  # a left or a right ear
    malleus = np.array([[0.09, -0.21], [0.05, -0.11], [0, 0.01]]) * (side, 1)
    sheet.paint([malleus], _BONE, 0.85, softness=0.004, width=0.028)
    light_reflex = np.array([[0.01, 0.04], [0.16, 0.15], [0.09, 0.21]]) * (side, 1)
    sheet.paint([light_reflex], (235, 235, 235), 0.2 if kind == "effusion" else 0.55, 0.006)
    sheet.paint([_vessel(rng, 0.26) for _ in range(22)], _BLOOD, 0.35, width=0.0015)
    mottle = sum(_noise(rng, side_px, cells) * depth for cells, depth in _MOTTLE)
    tint = rng.uniform(0.93, 1.03, 3).astype(np.float32)
    return cv2.convertScaleAbs(sheet.rgb * tint * np.expand_dims(1 + mottle, 2))


def draw_skin(seed: int = 0, side_px: int = 800) -> np.ndarray:
    """A square RGB picture of the canal's wall."""
    rng = np.random.default_rng(seed)
    sheet = _Sheet(side_px, _SKIN)
    vessels = [_vessel(rng, radius) for radius in rng.uniform(0.1, 0.6, 90)]
    sheet.paint(vessels, _BLOOD, 0.4, width=0.002)
    mottle = sum(_noise(rng, side_px, cells) * depth for cells, depth in _MOTTLE)
    return cv2.convertScaleAbs(sheet.rgb * np.expand_dims(0.95 + mottle, 2))


_MOTTLE = ((12, 0.03), (40, 0.022), (110, 0.018), (300, 0.014))


def _add_finding(sheet: _Sheet, kind: str, rng: np.random.Generator) -> None:
    def somewhere() -> np.ndarray:
        angle = rng.uniform(-0.3, np.pi + 0.3)
        return rng.uniform(0.1, 0.14) * np.array([np.cos(angle), np.sin(angle)])

    if kind == "effusion":
        level = rng.uniform(-0.15, -0.02)
        fluid = _blob(rng, (0, 0), 0.25, 0.02) * (0.92, 1.05)
        sheet.paint([np.maximum(fluid, (-1, level))], _FLUID, 0.85, softness=0.003)
        bubbles = [_blob(rng, somewhere(), rng.uniform(0.012, 0.03), 0) for _ in range(4)]
        sheet.paint(bubbles, (226, 190, 120), 0.7, width=0.004)
    elif kind == "perforation":
        hole = _blob(rng, somewhere(), rng.uniform(0.06, 0.1), 0.08)
        sheet.paint([hole], _BLOOD, 0.6, softness=0.004, width=0.018)
        sheet.paint([hole], _MIDDLE_EAR)
    elif kind == "tympanosclerosis":
        plaques = [_blob(rng, somewhere(), rng.uniform(0.045, 0.08), 0.16) for _ in range(4)]
        sheet.paint(plaques, _CHALK, 0.92, softness=0.002)


def _blob(
    rng: np.random.Generator, centre: np.ndarray | tuple[float, float], radius: float, wobble: float
) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 120)
    waves = sum(np.sin(k * angles + rng.uniform(0, 7)) / (k - 1) for k in (2, 3, 5, 9))
    radii = radius * (1 + wobble * np.asarray(waves))
    return centre + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]


def _vessel(rng: np.random.Generator, from_radius: float) -> np.ndarray:
    """A wandering line that heads for the centre."""
    bearing = rng.uniform(0, 2 * np.pi)
    headings = bearing + np.pi + np.cumsum(rng.normal(0, 0.25, rng.integers(12, 36)))
    start = from_radius * rng.uniform(0.75, 1.1) * np.array([np.cos(bearing), np.sin(bearing)])
    return start + 0.005 * np.cumsum(np.c_[np.cos(headings), np.sin(headings)], axis=0)


def _noise(rng: np.random.Generator, side_px: int, cells: int) -> np.ndarray:
    coarse = rng.standard_normal((min(cells, side_px // 2),) * 2, np.float32)
    return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
