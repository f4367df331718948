"""Adjusting all poses together, so that the error of one link does not pile up along a chain."""

from collections.abc import Sequence

import numpy as np

from otoptic.otoscopy.stitching.matching import Link
from otoptic.otoscopy.stitching.views import View

Poses = dict[View, np.ndarray]  # 3x3 maps from each view to the plane that they share

_ROUNDS = 4
_BEST_ERROR_PX = 0.15


def adjusted(poses: Poses, links: Sequence[Link]) -> Poses:
    """Gauss-Newton on the links' errors, with the first pose held still.

    Errors are measured in the frames: on the canvas, shrinking everything would pass for a fit.
    """
    if not links:
        return poses
    place = {view: number for number, view in enumerate(poses)}
    a, b = np.array([(place[link.a], place[link.b]) for link in links]).T
    measured = np.array([link.a_to_b for link in links])
    spreads = np.array([_spread(link) for link in links])
    noise_px = np.array([max(link.error_px, _BEST_ERROR_PX) for link in links])
    counts = np.array([len(link.points) for link in links])
    current = np.array(list(poses.values()))
    for round_ in range(_ROUNDS):
        implied = np.linalg.inv(current[b]) @ current[a]
        errors = ((implied - measured) @ spreads)[:, :2].reshape(-1, 6)
        # After the first round a link that the others contradict counts little (Cauchy).
        doubt = (errors**2).sum(axis=1) / 4 if round_ else 0
        weights = counts / (noise_px**2 + doubt)
        step = _step(len(poses), a, b, _jacobians(implied, spreads), errors, weights)
        current[:, :, :] += current[:, :, :2] @ step
        if round_ and np.abs(step[:, :, 2]).max() < 0.05:
            break
    return dict(zip(poses, current, strict=True))


def _spread(link: Link) -> np.ndarray:
    """Three columns that stand for all of a link's points in a sum of squares."""
    points = np.c_[link.points, np.ones(len(link.points))]
    return np.linalg.cholesky(points.T @ points / len(points) + 1e-6 * np.eye(3))


def _jacobians(implied: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """With each pose P becoming P (I + D), a link's map M changes by M D_a - D_b M."""
    by_a = np.einsum("lij,lkm->limjk", implied[:, :2, :2], spreads)
    by_b = -np.einsum("ij,lkm->limjk", np.eye(2), implied @ spreads)
    return np.concatenate([by_a.reshape(-1, 6, 6), by_b.reshape(-1, 6, 6)], axis=2)


def _step(
    count: int,
    a: np.ndarray,
    b: np.ndarray,
    jacobians: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    unknowns = np.c_[6 * a[:, None] + np.arange(6), 6 * b[:, None] + np.arange(6)]
    weighted = jacobians.mT * weights[:, None, None]
    normal, gradient = np.zeros((6 * count, 6 * count)), np.zeros(6 * count)
    np.add.at(normal, (unknowns[:, :, None], unknowns[:, None, :]), weighted @ jacobians)
    np.add.at(gradient, unknowns, (weighted @ errors[..., None])[..., 0])
    return np.r_[np.zeros(6), -np.linalg.solve(normal[6:, 6:], gradient[6:])].reshape(-1, 2, 3)
