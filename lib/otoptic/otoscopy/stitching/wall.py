"""Telling the eardrum from the canal's wall, which is nearer and slides against it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.otoscopy.stitching.adjustment import Poses
from otoptic.otoscopy.stitching.geometry import affine_at, moved
from otoptic.otoscopy.stitching.matching import Link
from otoptic.otoscopy.stitching.views import COARSE

_SLIDE_PX = 1.2
_STILL_PX = 0.6
_MIN_SLIDING = 4  # points of a link: with fewer, the scope moved too little to tell
_SLIDING_WEIGHT = 2  # near its foot the wall hardly slides
_MIN_WALL_POINTS = 8
_MAX_LINKS = 150
# In radii of a view:
_CENTRES = np.mgrid[-0.2:0.21:0.1, -0.2:0.21:0.1].reshape(2, -1).T
_RADII = np.arange(1.3, 2, 0.05)  # leaves room for the drum, wherever it lies in the usual view
_MAX_SWEEP = 1.5  # from the usual view: no eardrum is so many views wide


@dataclass(frozen=True, eq=False)
class Disc:
    """A part of a scene's plane."""

    centre: np.ndarray
    radius_px: float

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From the centre, in radii."""
        return np.linalg.norm(points - self.centre, axis=-1) / self.radius_px


def _usual_view(poses: Poses) -> Disc:
    """The examiner aims at the drum, so it lies about here."""
    size = next(iter(poses)).size
    centres = [moved(pose, size / 2) for pose in poses.values()]
    areas = [np.linalg.det(affine_at(pose, size / 2)) for pose in poses.values()]
    return Disc(np.mean(centres, axis=0), float(np.sqrt(abs(np.median(areas))) * size.min() / 2))


def find_drum(poses: Poses, links: Sequence[Link]) -> Disc | None:
    """The disc within which things keep to one plane, or None if no wall is seen around it."""
    aim = _usual_view(poses)
    centres = np.array([moved(pose, view.size / 2) for view, pose in poses.items()])
    if not links or aim.distances(centres).max() > _MAX_SWEEP:
        return None
    links = links[:: 1 + len(links) // _MAX_LINKS]
    sliding, still = [np.empty((0, 2))], [np.empty((0, 2))]
    for link in links:
        places = (moved(poses[link.a], link.starts) - aim.centre) / aim.radius_px
        misses = link.ends - moved(np.linalg.inv(poses[link.b]) @ poses[link.a], link.starts)
        slides = _slides(link.starts, misses) & _has_detail(link)
        if slides.sum() >= _MIN_SLIDING:
            sliding.append(places[slides])
            still.append(places[np.hypot(*misses.T) < _STILL_PX])
    sliding_within, still_within = (_counts_within(np.vstack(p)) for p in (sliding, still))
    slid, stayed = (sum(map(len, places)) for places in (sliding, still))
    # Where nothing was followed, a small disc near the aim is the likelier.
    gains = still_within - _SLIDING_WEIGHT * sliding_within
    gains = gains - 0.3 * len(links) * (_RADII + np.hypot(*_CENTRES.T)[:, None])
    best = np.unravel_index(gains.argmax(), gains.shape)
    beyond = slid - sliding_within[best]
    if beyond < max(_MIN_WALL_POINTS, stayed - still_within[best]):
        return None
    return Disc(
        aim.centre + aim.radius_px * _CENTRES[best[0]], aim.radius_px * float(_RADII[best[1]])
    )


def _slides(starts: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Which points miss the plane as their nearest neighbour does. Noise would miss any way."""
    apart = np.linalg.norm(starts[:, None] - starts, axis=2)
    np.fill_diagonal(apart, np.inf)
    lengths = np.hypot(*misses.T)
    differences = np.hypot(*(misses - misses[apart.argmin(axis=1)]).T)
    return (lengths > _SLIDE_PX) & (differences < 0.5 * lengths)


def _has_detail(link: Link) -> np.ndarray:
    """The points that are not among the blankest, which may be followed anywhere."""
    x, y = (link.starts // COARSE).astype(int).T
    detail = link.a.detail[y, x]
    return detail > np.quantile(detail, 0.25)


def _counts_within(places: np.ndarray) -> np.ndarray:
    """How many of the places lie in each disc: a row for each centre, a column for each radius."""
    squares = (_CENTRES**2).sum(axis=1)[:, None] - 2 * _CENTRES @ places.T + (places**2).sum(axis=1)
    return np.array([np.searchsorted(row, _RADII**2) for row in np.sort(squares, axis=1)])
