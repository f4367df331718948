"""One scan to its regions: read, locate, cut."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np

from otoptic.ct.crop import Box, corners_mm, resample
from otoptic.ct.ears import Ear
from otoptic.ct.landmarks import read_landmarks
from otoptic.ct.locating import locator
from otoptic.ct.reading.scans import read_scans
from otoptic.ct.scan import Scan
from otoptic.errors import InputError, OnError, Source, UsageError, raise_error, reporting
from otoptic.records import Record
from otoptic.regions import SIDES
from otoptic.tables.inputs import gather
from otoptic.tables.names import find_name
from otoptic.tables.vocabulary import side_column, side_named, side_of

log = logging.getLogger(__name__)

Locate = Callable[[Scan, Record], dict[str, Ear]]

NO_SIDE = "unknown"  # where an ear goes, among those found, if it has no side


@dataclass(frozen=True)
class Settings:
    """Which ears to cut and how. At most one of the last three replaces the built-in locator."""

    side: str | None = None  # None for both
    series: str | None = None
    box: Box = Box()  # noqa: RUF009 - frozen
    center_mm: tuple[float, ...] | None = None
    landmarks: Source | None = None
    weights: Source | None = None

    def __post_init__(self) -> None:
        if self.side not in (None, *SIDES):
            raise UsageError(f"the side must be left or right, not '{self.side}'")
        if [self.center_mm, self.landmarks, self.weights].count(None) < 2:
            raise UsageError("give only one of --center, --landmarks and --weights")
        if self.center_mm and self.box.mirror and not self.side:
            raise UsageError("--mirror with --center needs --side")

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
        return lambda scan, record: locator.find_ears(scan)

    def sides(self, record: Record) -> list[str]:
        """The ears wanted of a record, which may name a side of its own."""
        column = side_column({name: [cell] for name, cell in record.items()})
        named = record[column] if column else None
        both = named is None or side_of(named) == "both"
        if both and self.center_mm:
            return [self.side or NO_SIDE]
        return [s for s in (SIDES if both else [side_named(named)]) if self.side in (None, s)]


@dataclass(frozen=True)
class Located:
    scan: Scan
    series: str | None
    visit: int | None
    ears: dict[str, Ear]  # all that the scan shows
    wanted: list[str]  # the sides to take from it


def scan_of(record: Record) -> str:
    if not record.get("scan"):
        raise InputError("has no path in 'scan'", record["case"])
    return record["scan"]


def locate_ears(
    record: Record,
    sides: Sequence[str],
    settings: Settings,
    locate: Locate,
    on_error: OnError,
    threads: int | None = None,
) -> Iterator[Located]:
    """Try a scan's best series until all the sides are found. A side that is not is an error."""
    missing, seen = list(sides), set()
    series = settings.series or record.get("series")
    with closing(read_scans(record["scan"], series, on_error, threads)) as scans:
        for read in scans:
            ears = locate(read.scan, record)
            seen |= set(ears)
            if wanted := [side for side in missing if side in ears]:
                yield Located(read.scan, read.series, read.visit, ears, wanted)
            missing = [side for side in missing if side not in ears]
            if not missing:
                return
    cause = "no ear found; if the scan shows one, give its place with --center"
    if seen:
        (other,) = seen
        cause = f"no {missing[0]} ear found, only the {other} one (--side {other})"
    if gap_mm := read.scan.gap_mm(read.scan.origins_mm):
        cause += f"; slices are missing, and leave a gap of {gap_mm:.3g} mm"
    raise InputError(cause)


def cut(located: Located, side: str, record: Record, box: Box) -> tuple[np.ndarray, Record]:
    """An ear's voxels, and the record that describes them."""
    scan, ear = located.scan, located.ears[side]
    center_mm = ear.center_mm if ear.confidence is None else ear.center_mm.round(2)
    mirrored = box.mirror and side == "left"
    affine = box.affine(center_mm, mirrored)
    voxels, padded = resample(scan, affine, box.size)
    if padded and resample(scan, Box((1, 1, 1)).affine(center_mm), (1, 1, 1))[1]:
        low, high = (np.round(f(scan.corners_mm(), axis=0)).tolist() for f in (np.min, np.max))
        raise InputError(f"{center_mm.tolist()} is outside the scan, {low} to {high} in LPS mm")
    case = _case(record["case"], located.visit, ear.side)
    if padded:
        log.warning("%s: %.2g%% of the region is off the scan, padded with air", case, 100 * padded)
    if gap_mm := scan.gap_mm(corners_mm(affine, box.size)):
        log.warning("%s: slices are missing; a gap of %.3g mm crosses the region", case, gap_mm)
    replaced = (find_name(record, "side"), "image", "preview")  # a table's `Side`, an earlier run's
    return voxels, {name: value for name, value in record.items() if name not in replaced} | {
        "case": case,
        "side": ear.side,
        "series": located.series,
        "spacing": list(box.spacing_mm),
        "affine": (affine.round(6) + 0).tolist(),
        "mirrored": mirrored,
        "mirror": box.mirror,
        "hu_range": scan.hu_range,
        "confidence": ear.confidence and round(ear.confidence, 3),
        "landmarks": {name: at.round(2).tolist() for name, at in ear.landmarks_mm.items()},
        "slice_mm": round(scan.slice_mm(center_mm), 3),
        "padded": round(padded, 6),
        "gap_mm": round(gap_mm, 2),
    }


def _case(case: str, visit: int | None, side: str | None) -> str:
    """`export:left`, or `export:visit2:left` so that two patients never share a case or a file."""
    endings = [f":{part}" for part in (visit and f"visit{visit}", side) if part]
    for ending in reversed(endings):  # a record from an earlier run has them already
        case = case.removesuffix(ending)
    return case + "".join(endings)


def cut_regions(
    scan: Source | Record, settings: Settings | None = None, on_error: OnError = raise_error
) -> list[tuple[np.ndarray, Record]]:
    """Each wanted ear's int16 voxels and record, the right one first.

    A missing ear raises an error. Damaged slices go to `on_error`, as in `read_scan`.
    """
    settings = settings or Settings()
    record, *more = islice(gather([scan], "scan"), 2)
    if more:
        raise UsageError("lists several scans; save_regions takes those", str(scan))
    locate = settings.locator()
    with reporting(scan_of(record)):
        if not (sides := settings.sides(record)):
            raise InputError(f"the record is not of the {settings.side} ear")
        regions = {
            side: cut(located, side, record, settings.box)
            for located in locate_ears(record, sides, settings, locate, on_error)
            for side in located.wanted
        }
    return [regions[side] for side in sides]
