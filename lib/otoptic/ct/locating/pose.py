"""Where a template lies in a scan, and fitting it there."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.ct.locating.grid import Grid
from otoptic.ct.locating.template import Template

MIN_CONTRAST = 0.1  # of the template's: with less, nothing here is bone
WELL_SEEN = 0.8  # with less of the template in the scan, a correlation is marked down
MIN_SEEN = 0.4  # and with less than this, it is no evidence of an ear
GLIMPSED = 0.15  # but down to this it may suggest where to look

_VALUE, _MOTIONS = 7, 7  # the column of a template's basis that holds its values; those before it
_LEVER_MM = 10  # at which a turn or a change of size is counted as a movement


@dataclass(frozen=True)
class Pose:
    """Takes the template, a left ear, to the patient. A right ear's matrix is a reflection."""

    matrix: np.ndarray
    center_mm: np.ndarray

    @property
    def side(self) -> str:
        return "left" if np.linalg.det(self.matrix) > 0 else "right"

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.matrix[:, 0]))

    def place(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm @ self.matrix.T + self.center_mm


@dataclass(frozen=True)
class Correlation:
    value: float = 0
    seen: float = 0  # the share of the template that lies in the scan

    @property
    def evidence(self) -> float:
        return self.value * math.sqrt(min(1, self.seen / WELL_SEEN)) if self.seen >= MIN_SEEN else 0


@dataclass(frozen=True)
class Match:
    pose: Pose
    whole: Correlation = Correlation()
    inner: Correlation = Correlation()


def rotation(vector: np.ndarray) -> np.ndarray:
    """The turn about a vector by its length in radians."""
    return cv2.Rodrigues(np.asarray(vector, np.float64))[0]


def fit(grid: Grid, template: Template, pose: Pose, steps: int) -> Match:
    """Refine position, turn and size by inverse compositional Gauss-Newton steps.

    Brightness and contrast are fitted too, so this climbs the normalised cross-correlation.
    """
    for _ in range(steps):
        values, seen = _look(grid, template, pose)
        weighted = template.basis.T * (template.weights * seen)
        normal = weighted @ template.basis
        solution = np.linalg.solve(normal + 1e-3 * np.eye(len(normal)), weighted @ values)
        if solution[_VALUE] < MIN_CONTRAST:
            return Match(pose)
        motion = -solution[:_MOTIONS] / solution[_VALUE]
        moved_mm = np.linalg.norm(motion[:3]) + _LEVER_MM * np.linalg.norm(motion[3:])
        motion /= max(1, moved_mm / (2 * grid.spacing_mm))
        turned = pose.matrix @ rotation(motion[3:6]) * math.exp(motion[6])
        pose = Pose(turned, pose.place(motion[:3]))
        if moved_mm < grid.spacing_mm / 30:
            break
    values, seen = _look(grid, template, pose)
    expected = template.basis[:, _VALUE]
    whole = _correlation(values, expected, template.weights, seen)
    return Match(pose, whole, _correlation(values, expected, template.inner, seen))


def _look(grid: Grid, template: Template, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
    values = grid.sample(pose.place(template.points_mm))
    seen = ~np.isnan(values)
    return np.where(seen, values, 0), seen


def _correlation(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, seen: np.ndarray
) -> Correlation:
    share = float(weights @ seen / weights.sum())
    if share < GLIMPSED:
        return Correlation()
    weights = weights * seen / (weights @ seen)
    a, b = a - weights @ a, b - weights @ b
    spread = math.sqrt((weights @ a**2 + 1) * (weights @ b**2 + 1))
    return Correlation(float(weights @ (a * b)) / spread, share)
