"""Pairs of pictures that may be copies, at a cost that grows with the number of pictures.

Random planes sort similar vectors next to each other, and each is compared only with the few in
its cell. One search misses many true neighbours, but a copy has dozens of keypoints to be found by.
"""

from collections.abc import Sequence

import numpy as np

from otoptic.cohort.copies.fingerprints import (
    KEYPOINTS,
    MIRRORED_ORDER,
    Fingerprint,
    unit_descriptors,
)
from otoptic.parallel import ordered_map

_CELL = 128
_CELLS_AT_ONCE = 32
_DIMENSIONS = 32
_SAMPLE = 128  # pictures, from which the descriptors' main axes are taken
_KEYPOINT_SEARCHES = 3
_OUTLINE_SEARCHES = 8
_SIMILAR_OUTLINE = 0.7


class Index:
    """The keypoints and outlines of a cohort as short vectors of length 1."""

    def __init__(self, prints: Sequence[Fingerprint]) -> None:
        sample = prints[:: max(1, len(prints) // _SAMPLE)]
        mean, axes = _main_axes(_unmirrored(sample)[0])
        vectors, mirrored = [], []
        for start in range(0, len(prints), _SAMPLE):
            descriptors, flipped = _unmirrored(prints[start : start + _SAMPLE])
            vectors.append(_unit((descriptors - mean) @ axes))
            mirrored.append(flipped)
        present = np.flatnonzero(np.concatenate([each.arrows for each in prints]))
        self._pictures = present // KEYPOINTS
        self._keypoints = np.concatenate(vectors)[present]
        self._mirrored = np.concatenate(mirrored)[present]
        outlines = np.stack([each.outline for each in prints]).astype(np.float32)
        # Two pictures lie on opposite sides of their mean, so a small cohort's counts for less.
        self._outlines = _unit(outlines - outlines.sum(axis=0) / (len(prints) + 10))

    def by_keypoints(self, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows of (picture, other, mirrored): in another group, the picture with most votes."""
        count, owners = len(groups), groups[self._pictures]
        ballots, weights = [], []
        for _ in range(_KEYPOINT_SEARCHES):
            others, likeness = _nearest(self._keypoints, owners, rng)
            mirrored = self._mirrored ^ self._mirrored[others]
            ballots.append((self._pictures * count + self._pictures[others]) * 2 + mirrored)
            weights.append(likeness.clip(0) ** 8)  # one close match outweighs many loose ones
        choices, chosen = np.unique(np.concatenate(ballots), return_inverse=True)
        votes = np.bincount(chosen, np.concatenate(weights))
        pairs = np.column_stack(np.unravel_index(choices, (count, count, 2)))
        return _best_of_each(pairs[votes > 0], votes[votes > 0])

    def by_outline(self, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows of (picture, other), for copies that are stretched or have no firm keypoints."""
        searches = [_nearest(self._outlines, groups, rng) for _ in range(_OUTLINE_SEARCHES)]
        others, likeness = map(np.concatenate, zip(*searches, strict=True))
        pairs = np.column_stack([np.tile(np.arange(len(groups)), _OUTLINE_SEARCHES), others])
        similar = likeness > _SIMILAR_OUTLINE
        return _best_of_each(pairs[similar], likeness[similar])


def _unmirrored(prints: Sequence[Fingerprint]) -> tuple[np.ndarray, np.ndarray]:
    """Each descriptor or its mirror image, by a rule that picks the same one from both."""
    descriptors = np.concatenate([each.descriptors for each in prints])
    flipped = descriptors[:, :64].sum(axis=1) < descriptors[:, 64:].sum(axis=1)
    descriptors[flipped] = descriptors[flipped][:, MIRRORED_ORDER]
    return unit_descriptors(descriptors), flipped


def _main_axes(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and principal axes, half whitened so that no one kind of blob fills the cells."""
    mean = descriptors.mean(axis=0)
    centred = descriptors - mean
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return mean, axes[:, -_DIMENSIONS:] / (np.abs(variances[-_DIMENSIONS:]) + 1e-6) ** 0.25


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _nearest(
    vectors: np.ndarray, owners: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each vector, the most similar one of another owner in its cell, and their cosine."""
    count = len(vectors)
    bits = (count // _CELL).bit_length() + 1
    planes = np.linalg.qr(rng.standard_normal((vectors.shape[1], bits), np.float32)).Q
    codes = (vectors @ planes > 0) @ (1 << np.arange(bits, dtype=np.int32))
    order = np.argsort(codes, kind="stable")
    cells = np.resize(order, (-(-count // _CELL), _CELL))  # the last is filled from the first

    def search(start: int) -> tuple[np.ndarray, np.ndarray]:
        rows = cells[start : start + _CELLS_AT_ONCE]
        members, whose = vectors[rows], owners[rows].astype(np.int32)
        cosines = members @ members.transpose(0, 2, 1).copy()
        np.putmask(cosines, whose[:, :, None] == whose[:, None], -1)
        best = cosines.argmax(axis=2)
        highest = np.take_along_axis(cosines, best[..., None], axis=2)
        return np.take_along_axis(rows, best, axis=1).ravel(), highest.ravel()

    others, likeness = np.empty(count, int), np.empty(count, np.float32)
    if found := list(ordered_map(search, range(0, len(cells), _CELLS_AT_ONCE))):
        for result, parts in zip((others, likeness), zip(*found, strict=True), strict=True):
            result[order] = np.concatenate(parts)[:count]
    return others, likeness


def _best_of_each(pairs: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Each first picture's best row, with the two pictures then put in order."""
    ranked = pairs[np.argsort(-merit, kind="stable")]
    best = ranked[np.unique(ranked[:, 0], return_index=True)[1]]
    best[:, :2].sort(axis=1)
    return np.unique(best, axis=0)
