"""How far an input's features lie from those that a model was trained on. Needs no Keras.

The distance is Mahalanobis' (Lee et al. 2018), with the covariance reduced to its main directions
and one variance for all the others. So a model keeps statistics, and no patient's own features.
"""

import io
import math
from dataclasses import dataclass, replace

import numpy as np

MOST_ROWS = 400  # more do not improve so few statistics

_MOST_DIRECTIONS = 32
_GROUPS_PER_DIRECTION = 4  # with fewer, a direction would be little else than one patient
_PARTS = 4  # each is measured against the statistics of the others
# The limit is this far beyond that share of the held-out distances. On four public sets, it lies
# between the strangest of a set's own pictures and the least strange of other organs.
_HELD_OUT_SHARE, _MARGIN = 0.98, 1.2
_SLICE_SHARE, _SLICE_MARGIN = 0.95, 1.5
_THIN_SLICE_MM = 0.7  # regions are not cut finer, so thinner slices all look alike


@dataclass(frozen=True)
class Familiarity:
    """The training features' statistics, and the limits beyond which an input is unfamiliar."""

    mean: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # (features, directions), orthonormal
    variances: np.ndarray  # along each direction
    other_variance: float
    limit: float = math.inf
    slice_limit_mm: float = math.inf

    def distances(self, summaries: np.ndarray) -> np.ndarray:
        standard = (summaries - self.mean) / self.scale
        along = (standard @ self.directions) ** 2
        elsewhere = ((standard**2).sum(axis=1) - along.sum(axis=1)).clip(0)
        return np.sqrt((along / self.variances).sum(axis=1) + elsewhere / self.other_variance)

    def strangeness(self, summaries: np.ndarray, slices_mm: np.ndarray) -> np.ndarray:
        """Each input's distance or its scan's slice thickness, as a share of the limit."""
        return np.maximum(self.distances(summaries) / self.limit, slices_mm / self.slice_limit_mm)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **vars(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Familiarity":
        with np.load(io.BytesIO(content), allow_pickle=False) as saved:
            return cls(**saved)


def summary_of(maps: np.ndarray) -> np.ndarray:
    """The mean of each of a batch of feature maps, 2D or 3D."""
    return maps.reshape(len(maps), -1, maps.shape[-1]).mean(axis=1)


def fit_familiarity(
    summaries: np.ndarray, groups: np.ndarray, validation: np.ndarray, slices_mm: np.ndarray
) -> Familiarity:
    """From the training rows' features, groups and slice thicknesses, and the validation rows'
    features. The limit comes only from distances to statistics that a row had no part in."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(summaries))[:MOST_ROWS]
    summaries, groups = summaries[rows], np.unique(groups[rows], return_inverse=True)[1]
    found = _statistics(summaries, groups)
    parts = rng.permutation(groups.max() + 1)[groups] % _PARTS
    held_out = [
        _statistics(summaries[~own], groups[~own]).distances(summaries[own])
        for own in (parts == part for part in np.unique(parts))
        if not own.all()
    ]
    samples = [np.concatenate(held_out)] if held_out else []
    if len(validation):  # a tuned network draws its training rows together, so these may lie wider
        samples.append(found.distances(validation))
    usual = max((np.quantile(sample, _HELD_OUT_SHARE) for sample in samples), default=0)
    # A few patients show less of the usual range than many do.
    limit = _MARGIN * (1 + 2 / len(set(groups))) * float(usual) or math.inf
    return replace(found, limit=limit, slice_limit_mm=_slice_limit_mm(slices_mm))


def _statistics(summaries: np.ndarray, groups: np.ndarray) -> Familiarity:
    mean, deviation = summaries.mean(axis=0), summaries.std(axis=0)
    scale = deviation + 0.1 * deviation.mean() + 1e-12  # or a silent channel would count endlessly
    standard = (summaries - mean) / scale
    rows, width = standard.shape
    count = min(_MOST_DIRECTIONS, len(set(groups)) // _GROUPS_PER_DIRECTION, width // 2)
    # From the rows' products, which are far fewer than those of the features.
    squares, vectors = np.linalg.eigh(standard @ standard.T)
    others, main = np.split(squares.clip(1e-6), [rows - count])
    directions = standard.T @ (vectors[:, rows - count :] / np.sqrt(main))
    other_variance = float(others.sum() / rows / (width - count))
    return Familiarity(mean, scale, directions, main / rows, other_variance)


def _slice_limit_mm(slices_mm: np.ndarray) -> float:
    known = slices_mm[slices_mm > 0]
    if not len(known):
        return math.inf
    thickest_mm = np.quantile(known, _SLICE_SHARE, method="higher")
    return _SLICE_MARGIN * max(float(thickest_mm), _THIN_SLICE_MM)
