"""Telling Hounsfield units from other grey values, by where air and soft tissue lie.

The histogram of any CT of a head has a peak of air, a peak of soft tissue, little between them,
and bone far above. That shape survives any change of scale and offset, and MRI does not have it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from otoptic.ct.scan import GreyValues
from otoptic.errors import InputError

# What a calibrated scanner can give.
AIR_RANGE_HU = (-1100, -880)  # a headrest's foam may outnumber the air
SOFT_RANGE_HU = (-130, 110)  # from fat to enhanced muscle
MEDIUM_RANGE_HU = (-260, 180)  # around a specimen: from alcohol to resin
USUAL_BONE_HU = (900, 2600)  # a head's dense bone, from an infant's thick slices to a sharp kernel
ANY_BONE_HU = (550, 4500)  # beyond these, the two peaks are not air and soft tissue
MRI_FLOOR = (0, 10)  # an MRI's background starts here, and would pass for soft tissue

BLOCK_MM = 1.5  # pixels are averaged to this size, so that noise does not widen the peaks
PEAK_OVER_VALLEY = 2.5  # a peak is at least this much higher than the valley beside it
SOFT_PEAK_OVER_VALLEY = 4  # dry bone has lower humps
CT_PEAK_OVER_VALLEY = 10  # asked of values that could be MRI, whose many tissues fill the valleys
CT_PEAK_WIDTH_HU = 400  # and widen the peak, more than a cone beam's shading does

_BINS = 200
_MIN_BLOCKS = 200
_MIN_FLAT_SHARE = 0.005  # of a slice


@dataclass(frozen=True)
class _Levels:
    air: float
    air_is_peak: bool  # if not, `air` is only the darkest that the scan shows, or was clipped to
    soft: float
    soft_over_valley: float
    soft_width: float  # at a third of the peak's height
    bone: float

    @property
    def grey(self) -> GreyValues:
        return GreyValues(self.air, self.soft, "histogram")


def measure_grey_values(
    planes: Sequence[np.ndarray], pixel_mm: float, specimen: bool = False
) -> GreyValues | None:
    """The values of air and soft tissue in some slices, or None if they are in Hounsfield units.

    Values that can be taken for neither, such as an MRI's, are an error.
    """
    blocks, flat_values = _blocks(planes, pixel_mm)
    soft_range_hu = MEDIUM_RANGE_HU if specimen else SOFT_RANGE_HU
    levels = _levels(blocks, flat_values)
    if levels and _looks_like_ct(levels):
        return None if _is_calibrated(levels, blocks, soft_range_hu) else levels.grey
    # One of the three is missing, as in a dry specimen or a small field around an airless ear.
    values = np.concatenate([plane[::3, ::3].ravel() for plane in planes])
    values = values[np.isfinite(values)]
    if _has_air(values) or _has_soft_tissue_and_bone(values, soft_range_hu):
        return None
    span = f"run from {values.min():g} to {values.max():g}" if len(values) else "are all padding"
    raise InputError(
        f"not CT in Hounsfield units: the values {span}, and show no air, soft tissue and bone; "
        "if it is CT and not MRI, give --grey-values AIR,SOFT"
    )


def _looks_like_ct(levels: _Levels) -> bool:
    bone_hu = levels.grey.to_hu(levels.bone)
    if not _within(bone_hu, ANY_BONE_HU):
        return False
    if levels.air < -0.2 * (levels.soft - levels.air):  # MRI has no negative values
        return True
    return (
        levels.soft_over_valley > CT_PEAK_OVER_VALLEY
        and levels.soft_width * levels.grey.slope < CT_PEAK_WIDTH_HU
        and bone_hu > USUAL_BONE_HU[0]
    )


def _is_calibrated(levels: _Levels, blocks: np.ndarray, soft_range_hu: tuple[int, int]) -> bool:
    if not _within(levels.soft, soft_range_hu):
        return False
    if _within(levels.air, AIR_RANGE_HU):
        return True
    # What passed for air may be padding, a window's floor, or air cells blurred with their walls.
    if not _within(levels.bone, USUAL_BONE_HU):
        return False
    if not _within(levels.grey.to_hu(levels.bone), USUAL_BONE_HU):
        return True
    if levels.air < AIR_RANGE_HU[0]:
        return _share(blocks, -1040, -940) > PEAK_OVER_VALLEY * _share(blocks, -700, -600)
    return not levels.air_is_peak


def _has_air(values: np.ndarray) -> bool:
    return _share(values, *AIR_RANGE_HU) > 0.002


def _has_soft_tissue_and_bone(values: np.ndarray, soft_range_hu: tuple[int, int]) -> bool:
    if not len(values) or _within(values.min(), MRI_FLOOR):
        return False
    # Bone comes in every density, whereas a lost intercept leaves a gap and then a peak at 1000.
    spongy, dense = _share(values, 300, 800), _share(values, 800, 3100)
    return _share(values, *soft_range_hu) > spongy > dense / 4 > 0.002


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]


def _share(values: np.ndarray, low: float, high: float) -> float:
    return np.count_nonzero((values >= low) & (values < high)) / max(len(values), 1)


def _blocks(planes: Sequence[np.ndarray], pixel_mm: float) -> tuple[np.ndarray, list[float]]:
    """The means of small squares, and the values of the flat surroundings that they leave out.

    One value that fills a corner is padding, or else air that was clipped.
    """
    side = int(np.clip(BLOCK_MM / pixel_mm + 0.5, 1, min(planes[0].shape)))
    rows, columns = (length // side for length in planes[0].shape)
    blocks, flat_values = [], set()
    for whole in planes:
        plane = whole[: rows * side, : columns * side]
        outside = np.zeros(plane.shape, np.uint8)
        for corner in product((0, plane.shape[0] - 1), (0, plane.shape[1] - 1)):
            if not outside[corner] and np.isfinite(plane[corner]):
                same = (plane == plane[corner]).astype(np.uint8, order="C")
                if cv2.floodFill(same, None, corner[::-1], (2,))[0] > _MIN_FLAT_SHARE * plane.size:
                    outside |= same == 2
                    flat_values.add(float(plane[corner]))
        plane = np.where(cv2.dilate(outside, np.ones((3, 3), np.uint8)), np.nan, plane)
        blocks.append(cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA))
    means = np.ravel(blocks)
    return means[np.isfinite(means)], sorted(flat_values)


def _levels(blocks: np.ndarray, flat_values: list[float]) -> _Levels | None:
    if len(blocks) < _MIN_BLOCKS:
        return None
    darkest, brightest = np.quantile(blocks, [0.0005, 0.999]).tolist()
    # Among what is not air, and short of the very top, where metal would set the scale.
    bone = float(np.quantile(blocks[blocks >= darkest + 0.05 * (brightest - darkest)], 0.98))
    if bone <= darkest:
        return None
    places, counts = _histogram(blocks, darkest, bone)
    first, last = round(0.12 * _BINS), round(0.8 * _BINS)
    top = first + int(counts[first:last].argmax())
    valley = max(float(np.median(counts[round(0.3 * top) : round(0.75 * top)])), 1)
    above = float(np.median(counts[round(1.25 * top) - 1 : round(1.7 * top)]))
    soft_over_valley = float(counts[top]) / max(valley, above)
    if soft_over_valley < SOFT_PEAK_OVER_VALLEY or counts[top] < counts[top - 1]:
        return None
    soft, depth = float(places[top]), float(places[top]) - darkest
    low = int(counts[: round(0.25 * top)].argmax())
    air_is_peak = bool(counts[low] > PEAK_OVER_VALLEY * valley)
    air = float(places[low]) if air_is_peak else darkest
    if not air_is_peak:  # flat surroundings near the darkest tissue are the air
        air = next((v for v in flat_values if -0.35 * depth < v - air < 0.03 * depth), air)
    elif 2 * _share(blocks, darkest, darkest + 1e-4 * depth) > _share(
        blocks, darkest, air + 0.05 * depth
    ):
        air, air_is_peak = darkest, False  # most of the peak is one value, so it was clipped
    width = np.count_nonzero(counts[round(0.4 * top) :] > counts[top] / 3) * (places[1] - places[0])
    return _Levels(air, air_is_peak, soft, soft_over_valley, float(width), bone)


def _histogram(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each bin, and the counts, smoothed enough to bridge the steps of 8 bits."""
    counts, edges = np.histogram(values, _BINS, (low, high))
    return (edges[:-1] + edges[1:]) / 2, np.convolve(counts, np.array([1, 2, 3, 2, 1]) / 9, "same")
