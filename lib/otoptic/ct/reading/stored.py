"""Slices as a file stores them, and their conversion to Hounsfield units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoptic.ct.reading.grey_values import measure_grey_values
from otoptic.ct.scan import AIR_HU, LOWEST_HU, GreyValues, to_hu
from otoptic.parallel import ordered_map

SAMPLED_SLICES = 12  # enough for a histogram


@dataclass(frozen=True)
class ReadOptions:
    grey_values: GreyValues | None = None  # None to measure them
    specimen: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class StoredSlice:
    pixels: np.ndarray
    slope: float = 1
    intercept: float = 0
    padding: tuple[int, int] | None = None  # the stored values, inclusive, that are not tissue

    def values(self) -> np.ndarray:
        """What the file says that the pixels mean, with NaN for padding."""
        values = self.pixels.astype(np.float32) * self.slope + self.intercept
        return self._padded(values, np.nan)

    def hu(self, grey: GreyValues | None = None) -> np.ndarray:
        slope, intercept = self.slope, self.intercept
        if grey:
            slope, intercept = slope * grey.slope, grey.to_hu(intercept)
        if slope == 1 and float(intercept).is_integer() and np.can_cast(self.pixels, np.int32):
            hu = (self.pixels + np.int32(intercept)).clip(LOWEST_HU, 32767).astype(np.int16)
        else:
            hu = to_hu(self.pixels * np.float32(slope) + np.float32(intercept))
        return self._padded(hu, AIR_HU)

    def _padded(self, values: np.ndarray, fill: float) -> np.ndarray:
        if self.padding:
            low, high = self.padding
            values[(self.pixels >= low) & (self.pixels <= high)] = fill
        return values


def parked(pixels: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The pixels, moved into the int16 slice that they will become if they fit, to save memory."""
    if pixels.itemsize != room.itemsize:
        return pixels
    view = room.view(pixels.dtype.newbyteorder("="))
    view[:] = pixels
    return view


def fill_hu(
    hu: np.ndarray, slices: Sequence[StoredSlice], pixel_mm: float, options: ReadOptions
) -> GreyValues | None:
    """Fill `hu` from the slices. Returns the grey values that were mapped, or None for true CT."""
    grey = options.grey_values
    if grey is None:
        step = max(1, len(slices) // SAMPLED_SLICES)
        sample = [one.values() for one in slices[step // 2 :: step]]
        grey = measure_grey_values(sample, pixel_mm, options.specimen)
    # In order, since a slice may be parked further on than its place, when one before it is lost.
    for index, converted in enumerate(ordered_map(lambda s: s.hu(grey), slices, options.threads)):
        hu[index] = converted
    return grey
