"""Which ears to cut, how to find them, and in what box."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from otoptic.ct.crop import Box
from otoptic.ct.ears import Ear
from otoptic.ct.landmarks import read_landmarks
from otoptic.ct.locating.locator import find_ears
from otoptic.ct.reading.stored import ReadOptions
from otoptic.ct.scan import GreyValues, Scan
from otoptic.errors import Source, UsageError
from otoptic.records import Record
from otoptic.regions import SIDES

Locate = Callable[[Scan, Record], dict[str, Ear]]

NO_SIDE = "unknown"  # where an ear goes, among those found, if it has no side


@dataclass(frozen=True)
class Settings:
    """Which ears to cut, and how.

    Args:
        side: `left` or `right`. By default both, or whichever a record names.
        series: A name from `list_series`. By default each ear comes from its sharpest series.
        box: The regions' size, spacing and axes.
        center_mm: Cut around this LPS point, in place of the built-in locator.
        landmarks: Or around the points in this table.
        weights: Or around those that this ultralytics YOLO checkpoint finds.
        specimen: The scan is of a temporal bone that may lie any way up, on either side.
        grey_values: What air and soft tissue read. By default they are measured.

    Example:
        cut_regions("bone.nrrd", Settings(specimen=True, box=Box(native=True)))
    """

    side: str | None = None
    series: str | None = None
    box: Box = Box()  # noqa: RUF009 - frozen
    center_mm: tuple[float, ...] | None = None
    landmarks: Source | None = None
    weights: Source | None = None
    specimen: bool = False
    grey_values: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.side not in (None, *SIDES):
            raise UsageError(f"the side must be left or right, not '{self.side}'")
        if [self.center_mm, self.landmarks, self.weights].count(None) < 2:
            raise UsageError("give only one of --center, --landmarks and --weights")
        if self.center_mm and self.box.mirror and not self.side:
            raise UsageError("--mirror with --center needs --side")
        if self.specimen and self.weights:
            raise UsageError("--specimen needs the built-in locator; --weights sees axial slices")
        grey = self.grey_values
        if grey and not (len(grey) == 2 and 0 < abs(grey[1] - grey[0]) < math.inf):
            raise UsageError(f"the grey values are two, of air and of soft tissue; got {grey}")

    @property
    def settled_box(self) -> Box:
        """The box, aligned for a specimen unless it says otherwise."""
        return self.box if self.box.align is not None else replace(self.box, align=self.specimen)

    @property
    def locator_name(self) -> str:
        if self.center_mm or self.landmarks:
            return "given"
        return "yolo" if self.weights else "template"

    def locator(self) -> Locate:
        if self.center_mm:
            point = {"hsc": np.array(self.center_mm, float)}
            by_hand = {side or NO_SIDE: Ear(side, point) for side in (None, *SIDES)}
            return lambda scan, record: by_hand
        if self.landmarks:
            table = read_landmarks(self.landmarks)
            return lambda scan, record: table.ears(record)
        if self.weights:
            from otoptic.ct.yolo.detector import Detector

            detector = Detector(self.weights)
            return lambda scan, record: detector.find_ears(scan)
        return lambda scan, record: find_ears(scan, self.specimen)

    def read_options(self, threads: int | None) -> ReadOptions:
        grey = GreyValues(self.grey_values[0], self.grey_values[1]) if self.grey_values else None
        return ReadOptions(grey, self.specimen, threads)

    def sides(self, record: Record) -> list[str]:
        """The ears wanted of a record from `gather`, which may name a side of its own."""
        if record.get("side") in SIDES:
            return [record["side"]] if self.side in (None, record["side"]) else []
        if self.center_mm:
            return [self.side or NO_SIDE]
        return [self.side] if self.side else list(SIDES)
