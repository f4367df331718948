"""Which pictures are copies, or other frames of one view: candidates, confirmed by geometry.

The limits were set on public photographs of eardrums, corneas and fundi; docs/validation.md has
the evidence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from otoptic.cohort.copies.alignment import (
    agreement,
    centre_shift_px,
    fit_transforms,
    frame_to_frame,
)
from otoptic.cohort.copies.candidates import Index
from otoptic.cohort.copies.fingerprints import Fingerprint, erase_overlays
from otoptic.parallel import ordered_map

# The least (keypoints, agreement) that link two pictures. Dust and reflections stay with the
# frame, and line up between strangers, so a subject that has not moved must agree better.
_ENOUGH_IN_PLACE = ((0, 0.7), (14, 0.5))
_ENOUGH_TURNED = ((3, 0.6), (6, 0.45))  # or mirrored, about the frame's centre
_ENOUGH_MOVED = ((3, 0.65), (8, 0.55))
# In another frame the near canal moves against the far drum, so only a part lines up. So does a
# tube or a reflection between strangers, but seldom the same way up.
_ENOUGH_FOR_FRAMES = ((9, 0.2),)
_LARGEST_TURN_DEG = 25
_IN_PLACE_PX = 3
# Harsh compression replaces a faint texture with its own, but leaves mean colours this close.
_SAME_COLOUR = 3  # of 255
_ENOUGH_IN_SAME_COLOURS = ((0, 0.2),)
_FEWEST_KEYPOINTS = 3
# Each round looks past what the last has joined, so many near copies cannot hide a farther one.
_ROUNDS = 3
_PAIRS_AT_ONCE = 128


@dataclass(frozen=True)
class Link:
    """Two pictures of one subject. `agreement` is 1 for identical ones, and 0 for strangers."""

    first: int
    second: int
    agreement: float
    is_partial: bool = False  # they are frames in which only a part agrees


def find_links(
    keys: Sequence[str], prints: Sequence[Fingerprint | None], patients: Sequence[str | None]
) -> list[Link]:
    """Enough links to connect each set of copies, whatever the order of the inputs.

    Equal `keys` mean equal content. Volumes have no fingerprints, and are linked by that alone.
    A partial match does not overrule the ids of two `patients`.
    """
    firsts: dict[str, int] = {}
    links = [
        Link(firsts[key], index, 1.0)
        for index, key in enumerate(keys)
        if firsts.setdefault(key, index) != index
    ]
    pictures = {row: each for _, row in sorted(firsts.items()) if (each := prints[row])}
    rows = list(pictures)
    if len(rows) > 1:
        with threadpool_limits(1, "blas"):  # the products are small, and already on threads
            found = list(_confirmed(list(pictures.values()), [patients[row] for row in rows]))
        links += [replace(each, first=rows[each.first], second=rows[each.second]) for each in found]
    return links


def _confirmed(prints: Sequence[Fingerprint], patients: Sequence[str | None]) -> Iterator[Link]:
    erase_overlays(prints)
    index, sets = Index(prints), DisjointSet(range(len(prints)))
    rng = np.random.default_rng(0)
    tried: set[tuple[int, ...]] = set()
    routes = (index.by_outline, _in_one_frame), (index.by_keypoints, _aligned)
    for propose, confirm in routes * _ROUNDS:
        groups = np.array([sets[picture] for picture in range(len(prints))])
        pairs = [pair for pair in map(tuple, propose(groups, rng).tolist()) if pair not in tried]
        tried.update(pairs)
        starts = range(0, len(pairs), _PAIRS_AT_ONCE)
        batches = (pairs[start : start + _PAIRS_AT_ONCE] for start in starts)
        links = chain.from_iterable(ordered_map(partial(confirm, prints), batches))
        for link in sorted(links, key=lambda link: -link.agreement):
            ids = {patients[link.first], patients[link.second]} - {None}
            if not (link.is_partial and len(ids) == 2) and sets.merge(link.first, link.second):
                yield link


def _in_one_frame(prints: Sequence[Fingerprint], pairs: list[tuple[int, ...]]) -> list[Link]:
    links = []
    for first, second in pairs:
        textures = prints[first].texture, prints[second].texture
        link = Link(first, second, agreement(*textures, frame_to_frame(*textures)))
        change = np.abs(prints[first].colours.astype(int) - prints[second].colours)
        same_colours = np.percentile(change, 95) <= _SAME_COLOUR
        limits = _ENOUGH_IN_SAME_COLOURS if same_colours else _ENOUGH_IN_PLACE
        if _is_enough(limits, 0, link.agreement):
            links.append(link)
    return links


def _aligned(prints: Sequence[Fingerprint], pairs: list[tuple[int, ...]]) -> list[Link]:
    firsts, seconds, mirrored = np.transpose(pairs)
    matrices, counts = fit_transforms(
        [prints[row] for row in firsts], [prints[row] for row in seconds], mirrored == 1
    )
    links = []
    for (first, second, _), matrix, keypoints in zip(pairs, matrices, counts, strict=True):
        if keypoints < _FEWEST_KEYPOINTS:
            continue
        textures = prints[first].texture, prints[second].texture
        link = Link(first, second, agreement(*textures, matrix))
        moved, upright = centre_shift_px(*textures, matrix) > _IN_PLACE_PX, _is_upright(matrix)
        limits = _ENOUGH_IN_PLACE if upright else _ENOUGH_TURNED
        if _is_enough(_ENOUGH_MOVED if moved else limits, keypoints, link.agreement):
            links.append(link)
        elif moved and upright and _is_enough(_ENOUGH_FOR_FRAMES, keypoints, link.agreement):
            links.append(replace(link, is_partial=True))
    return links


def _is_upright(matrix: np.ndarray) -> bool:
    turn_deg = np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0]))
    return np.linalg.det(matrix[:, :2]) > 0 and abs(turn_deg) < _LARGEST_TURN_DEG


def _is_enough(limits: Sequence[tuple[int, float]], keypoints: int, agreed: float) -> bool:
    return any(keypoints >= fewest and agreed >= least for fewest, least in limits)
