"""Laying one picture over another: the transform that their keypoints agree on, and how well
their textures then match."""

from collections.abc import Sequence

import cv2
import numpy as np

from otoptic.cohort.copies.fingerprints import MIRRORED_ORDER, Fingerprint, unit_descriptors

_MATCHES = 24  # the best of a pair's, among which the transform is sought
_TOLERANCES_PX = 4, 2, 2  # of each fit in turn
_SMALLEST_ZOOM = 0.4
_SMALLEST_OVERLAP_PX = 1500  # a sixth of a thumbnail; a smaller patch can agree by chance


def fit_transforms(
    firsts: Sequence[Fingerprint], seconds: Sequence[Fingerprint], mirrored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the 2 x 3 matrix from the first texture to the second, and how many
    keypoints it brings together.

    Points are complex numbers, so that a turn with a zoom is one multiplication.
    """
    source, source_arrows, target, target_arrows = _matches(firsts, seconds, mirrored)
    real = (source_arrows != 0) & (target_arrows != 0)
    turns = target_arrows / np.where(real, source_arrows, 1)
    inliers = real & _largest_consensus(source, target, turns)
    for tolerance_px in _TOLERANCES_PX:
        turn, shift = _least_squares(source, target, inliers)
        inliers = real & (np.abs(turn * source + shift - target) < tolerance_px)
    down = np.where(mirrored[:, None], -1j, 1j) * turn  # where a step along y goes
    columns = np.hstack([turn, down, shift])
    return np.stack([columns.real, columns.imag], axis=1), inliers.sum(axis=1)


def _matches(
    firsts: Sequence[Fingerprint], seconds: Sequence[Fingerprint], mirrored: np.ndarray
) -> list[np.ndarray]:
    """Places and arrows of the best matches in the first pictures, and then in the second."""
    ours, our_points = _stacked(firsts)
    theirs, their_points = _stacked(seconds)
    ours[mirrored] = ours[mirrored][..., MIRRORED_ORDER]
    our_points[:, mirrored] = our_points[:, mirrored].conj()
    cosines = unit_descriptors(ours) @ unit_descriptors(theirs).transpose(0, 2, 1)
    partners, likeness = cosines.argmax(axis=2), cosines.max(axis=2)
    mutual = likeness == np.take_along_axis(cosines.max(axis=1), partners, axis=1)
    best = np.argsort(-(likeness + mutual), axis=1, kind="stable")[:, :_MATCHES]
    partners = np.take_along_axis(partners, best, axis=1)
    return [
        *np.take_along_axis(our_points, best[None], axis=2),
        *np.take_along_axis(their_points, partners[None], axis=2),
    ]


def _stacked(prints: Sequence[Fingerprint]) -> tuple[np.ndarray, np.ndarray]:
    points = np.array([[each.places for each in prints], [each.arrows for each in prints]])
    return np.array([each.descriptors for each in prints]), points


def _largest_consensus(source: np.ndarray, target: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Each match proposes a transform by its own arrows. Which matches follow the best one?"""
    proposed = turns[:, :, None]
    expected_steps = proposed * (source[:, None] - source[:, :, None])
    misses_px = np.abs(expected_steps - (target[:, None] - target[:, :, None]))
    # One keypoint's arrow is good to about a fifth, so the allowance grows with distance.
    in_place = misses_px < 2 + 0.2 * np.abs(expected_steps)
    follows = in_place & (np.abs(turns[:, None] - proposed) < 0.45 * np.abs(proposed))
    return follows[np.arange(len(follows)), follows.sum(axis=2).argmax(axis=1)]


def _least_squares(
    source: np.ndarray, target: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    def mean(values: np.ndarray) -> np.ndarray:
        return (values * used).sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True).clip(1)

    offsets = source - mean(source)
    turn = mean(target * offsets.conj()) / (mean(np.abs(offsets) ** 2) + 1e-6)
    return turn, mean(target) - turn * mean(source)


def frame_to_frame(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The matrix that stretches one texture over the whole of another."""
    zoom = np.divide(second.shape, first.shape)[::-1]
    return np.column_stack([np.diag(zoom), (zoom - 1) / 2])


def centre_shift_px(first: np.ndarray, second: np.ndarray, matrix: np.ndarray) -> float:
    """How far from the second texture's centre the first one's lands."""
    ours, theirs = ((np.array(each.shape[::-1]) - 1) / 2 for each in (first, second))
    return float(np.linalg.norm(matrix[:, :2] @ ours + matrix[:, 2] - theirs))


def agreement(first: np.ndarray, second: np.ndarray, matrix: np.ndarray) -> float:
    """The correlation of two textures where they overlap, or in the middle of that if it is
    lower there: a shared rim or frame is not a shared subject."""
    zoom = abs(np.linalg.det(matrix[:, :2])) ** 0.5
    if not _SMALLEST_ZOOM < zoom < 1 / _SMALLEST_ZOOM:
        return 0.0
    if zoom > 1:  # compare at the coarser of the two scales
        first, second, zoom = second, first, 1 / zoom
        matrix = cv2.invertAffineTransform(matrix)
    finer = first.astype(np.float32)
    if zoom < 0.85:
        finer = cv2.GaussianBlur(finer, (0, 0), 0.7 * (zoom**-2 - 1) ** 0.5) * (first != 0)
    ours = cv2.warpAffine(finer, matrix, second.shape[::-1]) * (second != 0)
    theirs = (second * (ours != 0)).astype(np.float32)
    if np.count_nonzero(theirs) < _SMALLEST_OVERLAP_PX:
        return 0.0
    x, y, width, height = cv2.boundingRect((theirs != 0).view(np.uint8))
    middle = np.s_[y + height // 5 : y + height * 4 // 5, x + width // 5 : x + width * 4 // 5]
    return min(_correlation(ours, theirs), _correlation(ours[middle], theirs[middle]))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1))
