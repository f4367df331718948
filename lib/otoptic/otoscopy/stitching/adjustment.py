"""Adjusting all poses together, so that the error of one link does not pile up along a chain."""

from collections.abc import Sequence

import numpy as np

from otoptic.otoscopy.stitching.geometry import moved, shift
from otoptic.otoscopy.stitching.matching import Link
from otoptic.otoscopy.stitching.views import View

Poses = dict[View, np.ndarray]  # 3x3 maps from each view to the plane that they share

_ROUNDS = 4
_POINTS_A_LINK = 64
_BEST_ERROR_PX = 0.15
_USUAL_TILT = 0.2  # how much nearer one side of a view is than its centre
_NO_TILT = 0.001
_LEAST_TILT = 0.015  # noise alone spreads the tilts of a flat scene by less
_UNKNOWNS = 8  # of a pose: all of the matrix but its last entry


def adjusted(poses: Poses, links: Sequence[Link], size: np.ndarray) -> Poses:
    """Gauss-Newton on the errors of the links' points, in views of this `size`.

    Errors are measured in the frames: on the canvas, shrinking everything would pass for a fit.
    Lengths are in radii of a view and from its centre, which keeps the equations well scaled.
    """
    if not links:
        return poses
    radius_px = size.min() / 2
    to_pixels = shift(size / 2) @ np.diag([radius_px, radius_px, 1])
    to_radii = np.linalg.inv(to_pixels)
    place = {view: number for number, view in enumerate(poses)}
    a, b = np.array([(place[link.a], place[link.b]) for link in links]).T
    starts = moved(to_radii, _sampled([link.starts for link in links]))
    ends = moved(to_radii, _sampled([link.ends for link in links]))
    counts = np.array([[link.evidence / _POINTS_A_LINK] for link in links])
    misses = _sampled([link.misses for link in links]) / radius_px
    noise = np.array([[max(link.error_px, _BEST_ERROR_PX)] for link in links]) / radius_px
    current = to_radii @ np.array(list(poses.values())) @ to_pixels
    stiffness = _stiffness(current)
    for round_ in range(_ROUNDS):
        current /= current[:, 2:, 2:]
        if round_ == _ROUNDS - 2 and current[:, 2, :2].std(axis=0).max() < _LEAST_TILT:
            stiffness = 1 / _NO_TILT**2  # freedom that the scene does not need only fits noise
        errors, jacobians = _linearised(np.linalg.inv(current[b]) @ current[a], starts, ends)
        # A point that the rest of its link contradicts counts little, and from the second round on
        # so does one that other links contradict: on the wall or a hair, or in a false link.
        doubt = ((errors if round_ else misses) ** 2).sum(axis=2) / noise**2
        weights = np.repeat(counts / noise**2 / (1 + doubt), 2, axis=1)
        normal, gradient = _normal_equations(len(poses), a, b, jacobians, errors, weights)
        tilts = (_UNKNOWNS * np.arange(len(poses))[:, None] + (6, 7)).ravel()
        normal[tilts, tilts] += stiffness
        gradient[tilts] += stiffness * current[:, 2, :2].ravel()
        step = np.zeros((len(poses), 9))
        step[:, :_UNKNOWNS] = -np.linalg.solve(normal, gradient).reshape(-1, _UNKNOWNS)
        current += current @ step.reshape(-1, 3, 3)
    return dict(zip(poses, to_pixels @ current @ to_radii, strict=True))


def is_level(poses: Poses) -> bool:
    """Whether the views show no perspective, as of a flat scene that is seen head-on."""
    tilts = [pose[2, :2] / pose[2, 2] * view.size.min() / 2 for view, pose in poses.items()]
    return bool(np.std(tilts, axis=0).max() < _LEAST_TILT)


def _stiffness(poses: np.ndarray) -> float:
    """How hard each pose is held level. Along a long sweep a slight tilt would bend the mosaic."""
    centres = poses[:, :2, 2] / poses[:, 2:, 2]
    reach = np.ptp(centres, axis=0).max() / 2  # in widths of a view: under 1 on an eardrum
    return float(max(1, reach) ** 8 / _USUAL_TILT**2)


def _sampled(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Equally many entries of each row, so that all the links make one array."""
    return np.array([row[np.arange(_POINTS_A_LINK) * len(row) // _POINTS_A_LINK] for row in rows])


def _linearised(
    a_to_b: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's error, and its derivatives by the unknowns of its link's two poses.

    With each pose P becoming P (I + D), a link's map M changes by M D_a - D_b M.
    """
    ones = np.ones((*starts.shape[:2], 1))
    points = np.concatenate([starts, ones], axis=2)
    mapped = points @ a_to_b.mT
    found = mapped[..., :2] / mapped[..., 2:]
    dividing = np.concatenate([np.eye(2) * ones[..., None], -found[..., None]], axis=3)
    dividing /= mapped[..., 2:, None]
    by_a = (dividing @ a_to_b[:, None])[..., None] * points[:, :, None, None]
    by_b = -dividing[..., None] * mapped[:, :, None, None]
    halves = [half.reshape(len(a_to_b), -1, 9)[..., :_UNKNOWNS] for half in (by_a, by_b)]
    return found - ends, np.concatenate(halves, axis=2)


def _normal_equations(
    count: int,
    a: np.ndarray,
    b: np.ndarray,
    jacobians: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    own = np.arange(_UNKNOWNS)
    unknowns = np.c_[_UNKNOWNS * a[:, None] + own, _UNKNOWNS * b[:, None] + own]
    weighted = jacobians.mT * weights[:, None]
    normal, gradient = np.eye(_UNKNOWNS * count), np.zeros(_UNKNOWNS * count)
    normal[:6, :6] *= 1e12  # holds the first view in place, which the links alone would not
    np.add.at(normal, (unknowns[:, :, None], unknowns[:, None, :]), weighted @ jacobians)
    np.add.at(gradient, unknowns, (weighted @ errors.reshape(len(a), -1, 1))[..., 0])
    return normal, gradient
