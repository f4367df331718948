"""Sorting an export's frames into series, and choosing among them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otoptic.ct.reading.dicom_headers import Frame, Stack
from otoptic.errors import InputError, some
from otoptic.records import Record

_SAME_PLACE_MM = 0.01
_MIN_LENGTH_MM = 10
_SHARP_KERNEL = re.compile(r"BONE|EDGE|FC[38]\d|^Y[A-F]|^[A-Z]{1,2}[6-9]\d", re.IGNORECASE)


@dataclass(frozen=True)
class Series:
    name: str  # the series number; `3.2` for the second stack of slices that bears number 3
    visit: int  # which of the export's patients or visits, from 1
    stack: Stack
    frames: Sequence[Frame]

    @cached_property
    def normal(self) -> np.ndarray:
        directions = np.array(self.frames[0].directions or np.zeros(6))
        return np.cross(directions[:3], directions[3:])

    @cached_property
    def places(self) -> list[list[Frame]]:
        """The frames in order through the patient. Copies of one slice are listed together."""
        placed = [(self.normal @ f.origin_mm, f) for f in self.frames if f.origin_mm]
        places: list[list[Frame]] = []
        last = -np.inf
        for height, frame in sorted(placed, key=lambda pair: pair[0]):
            if height - last > _SAME_PLACE_MM:
                places.append([])
                last = height
            places[-1].append(frame)
        return [sorted(copies, key=lambda frame: frame.order) for copies in places]

    @cached_property
    def steps_mm(self) -> np.ndarray:
        return np.diff([self.normal @ copies[0].origin_mm for copies in self.places])

    @property
    def step_mm(self) -> float:
        return round(float(np.median(self.steps_mm)), 3) if len(self.steps_mm) else 0

    @cached_property
    def thickness_mm(self) -> float:
        return min(frame.thickness_mm for frame in self.frames)

    @property
    def plane(self) -> str | None:
        planes = ("sagittal", "coronal", "axial")
        return planes[np.abs(self.normal).argmax()] if self.normal.any() else None

    @property
    def problem(self) -> str | None:
        """Why no region can be cut from it."""
        if self.stack.modality != "CT":
            return f"the modality is {self.stack.modality}, not CT"
        if self.stack.kind in ("localizer", "colour"):
            return f"it is a {self.stack.kind} picture, not a stack of slices"
        geometry = {
            "PixelSpacing": self.stack.pixel_mm and min(self.stack.pixel_mm) > 0,
            "ImageOrientationPatient": abs(np.linalg.norm(self.normal) - 1) < 0.01,
            "ImagePositionPatient": self.places,
        }
        if missing := [name for name, present in geometry.items() if not present]:
            return f"the geometry is unknown: no valid {' or '.join(missing)}"
        if len(self.frames) == 1:
            return "a single slice is not a scan; name the folder that holds the series"
        if self.steps_mm.sum() < _MIN_LENGTH_MM:
            return f"the slices' positions span under {_MIN_LENGTH_MM} mm"
        return None

    def describe(self) -> Record:
        """For `--list`. The series description is free text that may name the patient: not here."""
        return {
            "series": self.name,
            "visit": self.visit,
            "modality": self.stack.modality,
            "kind": self.stack.kind,
            "plane": self.plane,
            "slices": len(self.places) or len(self.frames),
            "size": self.stack.shape,
            "pixel_mm": self.stack.pixel_mm,
            "thickness_mm": self.thickness_mm or None,
            "step_mm": self.step_mm or None,
            "kernel": self.frames[0].kernel or None,
            "problem": self.problem,
        }

    def __str__(self) -> str:
        slices = f"{len(self.places)} slices, {self.step_mm:g} mm apart"
        return f"series {self.name} ({self.stack.kind} {self.plane}, {slices})"


def group_series(frames: Iterable[Frame]) -> list[Series]:
    stacks = defaultdict(list)
    for frame in frames:
        stacks[frame.stack].append(frame)
    visits = sorted({stack.visit for stack in stacks})
    seen: Counter[int] = Counter()
    found = []
    for stack in sorted(stacks, key=lambda s: (s.number, -len(stacks[s]), s.visit, s.series_uid)):
        seen[stack.number] += 1
        name = f"{stack.number}.{seen[stack.number]}" if seen[stack.number] > 1 else stack.number
        found.append(Series(str(name), visits.index(stack.visit) + 1, stack, stacks[stack]))
    return found


def choose(series: Sequence[Series], name: str | None = None) -> list[Series]:
    """The series to use, then any as good: each ear often has a reconstruction of its own."""
    if name is not None:
        names = [one.name for one in series]
        if name not in names:
            raise InputError(f"no series {name}; there are {some(names, 20)} (see --list)")
        series = [series[names.index(name)]]
    usable = sorted((one for one in series if not one.problem), key=_preference)
    if not usable:
        raise InputError(str(max(series, key=lambda one: len(one.frames)).problem))
    if (visits := len({one.visit for one in usable})) > 1:
        raise InputError(
            f"holds scans of {visits} patients or visits; "
            "name each one's folder, or choose with --list and --series"
        )
    return [one for one in usable if _preference(one)[:3] == _preference(usable[0])[:3]]


def _preference(series: Series) -> tuple[float, ...]:
    return (
        series.stack.kind != "original",
        series.plane != "axial",
        round(max(series.thickness_mm, series.step_mm), 1),
        not _SHARP_KERNEL.search(series.frames[0].kernel),
        max(series.stack.pixel_mm or ()),
        series.step_mm,
        -len(series.places),
    )
