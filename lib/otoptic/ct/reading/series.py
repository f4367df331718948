"""Sorting an export's frames into series, and ranking them by what their headers promise."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otoptic.ct.reading.dicom_headers import Frame, Stack
from otoptic.ct.reading.stacks import SAME_PLACE_MM, heights_mm, normal_of, separate_stacks
from otoptic.errors import InputError, some
from otoptic.records import Record

log = logging.getLogger(__name__)

MIN_LENGTH_MM = 10
FINEST_MM = 0.4  # finer voxels than this promise no more: the scanner's blur is wider
# Cone-beam exports call themselves CT, OT, DX, PX, XA and more, so only these are turned away.
NOT_CT = frozenset({"MR", "PT", "NM", "US", "IVUS", "OCT", "OPT", "SEG", "RTDOSE"})


@dataclass(frozen=True, eq=False)
class Series:
    name: str  # the series number; `3.2` for the second stack of slices that bears number 3
    visit: int  # which of the export's patients or visits, from 1
    stack: Stack
    frames: Sequence[Frame]

    @cached_property
    def normal(self) -> np.ndarray:
        return normal_of(self.frames[0])

    @cached_property
    def places(self) -> list[list[Frame]]:
        """The frames in order through the patient. Copies of one slice are listed together."""
        placed = [frame for frame in self.frames if frame.origin_mm]
        heights = heights_mm(placed, self.normal)
        places: list[list[Frame]] = []
        last = -np.inf
        for index in heights.argsort(kind="stable"):
            if heights[index] - last > SAME_PLACE_MM:
                places.append([])
                last = heights[index]
            places[-1].append(placed[index])
        return [sorted(copies, key=lambda frame: frame.instance) for copies in places]

    @cached_property
    def steps_mm(self) -> np.ndarray:
        return np.diff(heights_mm([copies[0] for copies in self.places], self.normal))

    @property
    def step_mm(self) -> float:
        return round(float(np.median(self.steps_mm)), 3) if len(self.steps_mm) else 0

    @cached_property
    def thickness_mm(self) -> float:
        return min(frame.thickness_mm for frame in self.frames)

    @cached_property
    def voxel_mm(self) -> float:
        """The side of a cube as large as its voxels, where they are thinnest."""
        slice_mm = max(self.thickness_mm, float(np.quantile(self.steps_mm, 0.25)))
        sides = np.maximum([slice_mm, *(self.frames[0].pixel_mm or ())], FINEST_MM)
        return round(float(np.cbrt(sides.prod())), 2)

    @property
    def plane(self) -> str | None:
        planes = ("sagittal", "coronal", "axial")
        return planes[np.abs(self.normal).argmax()] if self.normal.any() else None

    @cached_property
    def fault(self) -> str | None:
        return next((frame.fault for frame in self.frames if frame.fault), None)

    @property
    def problem(self) -> str | None:
        """Why no region can be cut from it."""
        if self.stack.modality in NOT_CT:
            return f"the modality is {self.stack.modality}, not CT"
        if self.stack.kind in ("localizer", "colour"):
            return f"it is a {self.stack.kind} picture, not a stack of slices"
        if self.fault:
            return self.fault
        pixel_mm = self.frames[0].pixel_mm
        geometry = {
            "PixelSpacing": pixel_mm and min(pixel_mm) > 0,
            "ImageOrientationPatient": abs(np.linalg.norm(self.normal) - 1) < 0.01,
            "ImagePositionPatient": self.places,
        }
        if missing := [name for name, present in geometry.items() if not present]:
            return f"the geometry is unknown: no valid {' or '.join(missing)}"
        if len(self.frames) == 1:
            return "a single slice is not a scan; name the folder that holds the series"
        if self.steps_mm.sum() < MIN_LENGTH_MM:
            return f"the slices' positions span under {MIN_LENGTH_MM} mm"
        return None

    def describe(self) -> Record:
        """For `--list`. The series description is free text that may name the patient: not here."""
        pixel_mm = self.frames[0].pixel_mm
        return {
            "series": self.name,
            "visit": self.visit,
            "modality": self.stack.modality,
            "kind": self.stack.kind,
            "plane": self.plane,
            "slices": len(self.places) or len(self.frames),
            "size": self.stack.shape,
            "pixel_mm": pixel_mm and tuple(round(side, 4) for side in pixel_mm),
            "thickness_mm": self.thickness_mm or None,
            "step_mm": self.step_mm or None,
            "kernel": self.frames[0].kernel or None,
            "problem": self.problem,
        }

    def __str__(self) -> str:
        slices = f"{len(self.places)} slices, {self.step_mm:g} mm apart"
        return f"series {self.name} ({self.stack.kind} {self.plane}, {slices})"


def group_series(frames: Iterable[Frame]) -> list[Series]:
    by_tags = defaultdict(list)
    for frame in frames:
        by_tags[frame.stack].append(frame)
    visits = sorted({stack.visit for stack in by_tags})
    stacks = [(tags, one) for tags, alike in by_tags.items() for one in separate_stacks(alike)]
    stacks.sort(key=lambda s: (s[0].number, -len(s[1]), s[0].visit, s[0].series_uid))
    seen: Counter[int] = Counter()
    found = []
    for tags, one in stacks:
        seen[tags.number] += 1
        name = f"{tags.number}.{seen[tags.number]}" if seen[tags.number] > 1 else tags.number
        found.append(Series(str(name), visits.index(tags.visit) + 1, tags, one))
    return found


def rank_series(series: Sequence[Series], name: str | None = None) -> list[Series]:
    """The usable series, the finest first; or just the one that is named."""
    if name is not None:
        names = [one.name for one in series]
        if name not in names:
            raise InputError(f"no series {name}; there are {some(names, 20)} (see --list)")
        series = [series[names.index(name)]]
    usable = [one for one in series if not one.problem]
    if not usable:
        raise InputError(_scattered(series) or str(max(series, key=_slices).problem))
    if (visits := len({one.visit for one in usable})) > 1:
        raise InputError(
            f"holds scans of {visits} patients or visits; "
            "name each one's folder, or choose with --list and --series"
        )
    return sorted(
        [one for one in usable if one.stack.kind != "projection"] or usable,
        key=lambda s: (s.voxel_mm, s.stack.kind != "original", s.plane != "axial", s.step_mm),
    )


def passed_over(series: Sequence[Series], chosen: Series) -> str | None:
    """Why slices that outnumber the chosen series', and so may be thinner, could not be used."""
    larger = [one for one in series if one.fault and _slices(one) > _slices(chosen)]
    if larger:
        return f"series {larger[0].name} cannot be used: {larger[0].fault}"
    return _scattered(series, least=_slices(chosen))


def _slices(series: Series) -> int:
    return len(series.frames)


def _scattered(series: Sequence[Series], least: int = 2) -> str | None:
    """The cause, if more than `least` slices that look like one stack are each a series."""
    alike: dict[tuple[int, int], list[Stack]] = defaultdict(list)
    for one in series:
        if _slices(one) == 1 and one.stack.kind in ("original", "derived") and one.places:
            alike[one.stack.shape].append(one.stack)
    if not alike:
        return None
    stacks = max(alike.values(), key=len)
    if len(stacks) <= least:
        return None
    values: dict[str, set] = {
        "SeriesInstanceUID": {stack.series_uid for stack in stacks},
        "StudyInstanceUID": {stack.study for stack in stacks},
        "SeriesNumber": {stack.number for stack in stacks},
        "patient or date": {stack.patient for stack in stacks},
    }
    if tags := [name for name, distinct in values.items() if 2 * len(distinct) > len(stacks)]:
        return (
            f"each of {len(stacks)} slices has its own {' and '.join(tags)}, so nothing says that "
            "they are one series; export or anonymise them again, with one UID for the series"
        )
    return f"no two of {len(stacks)} slices have the same orientation and pixel size"
