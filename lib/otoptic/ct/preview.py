"""Pictures for checking an ear: planes through the scan, above the region's slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.ct.crop import resample
from otoptic.ct.ears import Ear
from otoptic.ct.locating import frames
from otoptic.ct.scan import Scan
from otoptic.montage import montage, to_grey
from otoptic.records import Record

WIDTH_PX = 1200
PLANE_PX = 400
FIELD_MM = 80
OBLIQUE_FIELD_MM = 36  # from top to bottom
CANDIDATE_FIELD_MM = 130  # wider, since the ear may be elsewhere
TICK_MM = 20
MOST_SLICES = 48

_LANDMARK_COLOURS = {"hsc": (230, 159, 0), "iac": (86, 180, 233)}
_OUTLINE = (0, 158, 115)
_WHITE = (255, 255, 255)
_TICKS = (240, 228, 66)

Point = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class _Plane:
    picture: np.ndarray
    affine: np.ndarray  # from row, column and depth to LPS mm

    def pixel(self, point_mm: Point) -> tuple[int, int]:
        row, column, *_ = np.linalg.solve(self.affine, [*point_mm[:3], 1])
        return round(column), round(row)


def draw_preview(scan: Scan, ear: Ear, voxels: np.ndarray, record: Record) -> np.ndarray:
    """An RGB picture. The landmarks are projected onto each plane, and the region outlined."""
    pose = ear.pose if record["aligned"] else None
    axes = None if pose is None else frames.ear_axes(pose)
    planes = _three_planes(scan, ear, ear.center_mm, FIELD_MM, axes)
    affine = np.array(record["affine"])
    ends_mm = affine @ [-0.5, -0.5, -0.5, 1], affine @ [*np.subtract(voxels.shape, 0.5), 1]
    for plane in planes:
        cv2.rectangle(plane.picture, plane.pixel(ends_mm[0]), plane.pixel(ends_mm[1]), _OUTLINE)
    rows = [planes] if pose is None else [planes, _oblique_planes(scan, pose)]
    every = math.ceil(voxels.shape[2] / MOST_SLICES)
    sheet = cv2.cvtColor(montage(to_grey(voxels), numbered=True, every=every), cv2.COLOR_GRAY2RGB)
    height = max(1, round(len(sheet) * WIDTH_PX / sheet.shape[1]))
    sheet = cv2.resize(sheet, (WIDTH_PX, height), interpolation=cv2.INTER_AREA)
    return np.vstack([_title(*_caption(record)), *map(_side_by_side, rows), sheet])


def draw_candidate(scan: Scan, ear: Ear, case: str, options: str) -> np.ndarray:
    """An RGB picture of the likeliest place for an ear that was not found."""
    advice = (
        f"If hsc is on the horizontal canal: {options}. If not, read x, y and z off the scales."
    )
    title = _title(f"{case[-60:]}  |  NOT FOUND: this is only the likeliest place", advice)
    center_mm = scan.nearest_voxel_mm(ear.center_mm)  # the canal itself may be off the scan
    planes = _three_planes(scan, ear, center_mm, CANDIDATE_FIELD_MM)
    return np.vstack([title, _side_by_side(planes)])


def _caption(record: Record) -> tuple[str, str]:
    confidence, cleft_ml = record["confidence"], record["cleft_air_ml"]
    facts = [
        record["case"][-60:],
        "placed by hand" if confidence is None else f"confidence {confidence:.2f}",
        f"{record['slice_mm']:g} mm slices",
    ]
    notes = []
    if cleft_ml is not None:
        notes.append(f"air: cleft {cleft_ml:.2f} ml, mastoid {record['mastoid_air_ml']:.2f} ml")
    if record["aligned"]:
        notes.append("in the canal's plane")
    if record["grey_values"]:
        notes.append("grey values mapped to HU")
    if record["mirrored"]:
        notes.append("slices below are mirrored")
    if record["padded"]:
        notes.append(f"{100 * record['padded']:.2g}% padded")
    if record["gap_mm"]:
        notes.append(f"{record['gap_mm']:g} mm gap")
    return "  |  ".join(facts), "  |  ".join(notes)


def _three_planes(
    scan: Scan, ear: Ear, center_mm: np.ndarray, field_mm: float, axes: np.ndarray | None = None
) -> list[_Plane]:
    """Through a point, along the ear's own axes or else the header's."""
    left, posterior, superior = np.eye(3) if axes is None else axes
    planes = [
        _plane(scan, center_mm, (down, across), field_mm, PLANE_PX, name, edges)
        for name, edges, down, across in (
            ("axial", "APRL", posterior, left),
            ("coronal", "SIRL", -superior, left),
            ("sagittal", "SIAP", -superior, posterior),
        )
    ]
    for plane in planes:
        for (name, point), drop_px in zip(ear.landmarks_mm.items(), (24, -14), strict=False):
            x, y = plane.pixel(point)
            cv2.circle(plane.picture, (x, y), 5, _LANDMARK_COLOURS[name], 2, cv2.LINE_AA)
            _write(plane.picture, name, (x - 12, y + drop_px), _LANDMARK_COLOURS[name])
        if axes is None:
            _draw_scales(plane)
    return planes


def _oblique_planes(scan: Scan, pose: np.ndarray) -> list[_Plane]:
    center_mm, stenvers, poschl = frames.oblique_planes(pose)
    down = -frames.ear_axes(pose)[2]
    return [
        _plane(scan, center_mm, (down, across), OBLIQUE_FIELD_MM, WIDTH_PX // 2, name, edges)
        for name, edges, across in (("Stenvers", "SIRL", stenvers), ("Pöschl", "SIAP", poschl))
    ]


def _plane(
    scan: Scan,
    center_mm: np.ndarray,
    down_and_across: tuple[np.ndarray, np.ndarray],
    height_mm: float,
    width_px: int,
    name: str,
    edges: str,
) -> _Plane:
    """A labelled picture. `edges` are the patient's directions at its top, bottom, left, right."""
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([*down_and_across, np.cross(*down_and_across)])
    affine[:3, :3] *= height_mm / PLANE_PX
    affine[:3, 3] = center_mm - affine[:3, :2] @ [PLANE_PX - 1, width_px - 1] / 2
    hu = resample(scan, affine, (PLANE_PX, width_px, 1))[0][:, :, 0]
    picture = cv2.cvtColor(to_grey(hu), cv2.COLOR_GRAY2RGB)
    x, y = width_px // 2, PLANE_PX // 2
    places = (x, 18), (x, PLANE_PX - 26), (6, y), (width_px - 18, y)
    for letter, place in zip(edges, places, strict=True):
        _write(picture, letter, place, _WHITE)
    _write(picture, name, (6, 18), _WHITE)
    return _Plane(picture, affine)


def _draw_scales(plane: _Plane) -> None:
    """LPS millimetres along the bottom and right edges, so that a point can be read off."""
    for axis, (*steps, start) in zip("xyz", plane.affine[:3].tolist(), strict=True):
        for along, step in enumerate(steps[:2]):
            if not step:
                continue
            ends = sorted([start + 30 * step, start + (PLANE_PX - 40) * step])
            for value in range(math.ceil(ends[0] / TICK_MM) * TICK_MM, int(ends[1]), TICK_MM):
                at, last = round((value - start) / step), PLANE_PX - 1
                tick = ((at, last), (at, last - 8)) if along else ((last, at), (last - 8, at))
                label = (at - 14, last - 11) if along else (last - 62, at + 4)
                cv2.line(plane.picture, tick[0], tick[1], _TICKS)
                _write(plane.picture, f"{axis} {value}", label, _TICKS, scale=0.4)


def _side_by_side(planes: Sequence[_Plane]) -> np.ndarray:
    for plane in planes:
        plane.picture[:, -2:] = 0
    row = np.hstack([plane.picture for plane in planes])
    return np.vstack([row, np.zeros_like(row[:6])])


def _title(*lines: str) -> np.ndarray:
    title = np.zeros((10 + 22 * len(lines), WIDTH_PX, 3), np.uint8)
    for number, line in enumerate(lines, 1):
        _write(title, line.encode(errors="replace").decode(), (8, 22 * number), _WHITE)
    return title


def _write(
    picture: np.ndarray,
    text: str,
    at: tuple[int, int],
    colour: tuple[int, ...],
    scale: float = 0.55,
) -> None:
    for shift, ink in ((1, (0, 0, 0)), (0, colour)):  # a shadow keeps it legible on bone
        cv2.putText(
            picture, text, (at[0] + shift, at[1] + shift), cv2.FONT_HERSHEY_SIMPLEX, scale, ink
        )
