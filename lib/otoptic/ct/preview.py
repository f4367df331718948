"""One picture for checking a region: three planes through the scan, above the region's slices."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from otoptic.montage import montage, to_grey
from otoptic.records import Record

# Name, edges, and the LPS directions that run down and across the picture.
PLANES = (
    ("axial", "APRL", (0, 1, 0), (1, 0, 0)),
    ("coronal", "SIRL", (0, 0, -1), (1, 0, 0)),
    ("sagittal", "SIAP", (0, 0, -1), (0, 1, 0)),
)

_LANDMARK_COLOURS = {"hsc": (230, 159, 0), "iac": (86, 180, 233)}
_OUTLINE = (0, 158, 115)
_WHITE = (255, 255, 255)


@dataclass(frozen=True)
class Plane:
    name: str
    edges: str  # the patient's directions at its top, bottom, left and right
    hu: np.ndarray
    affine: np.ndarray  # from row, column and depth to LPS mm

    def pixel(self, point_mm: Sequence[float] | np.ndarray) -> tuple[int, int]:
        row, column, *_ = np.linalg.solve(self.affine, [*point_mm[:3], 1])
        return round(column), round(row)


def draw_preview(planes: Sequence[Plane], voxels: np.ndarray, record: Record) -> np.ndarray:
    """An RGB picture. The landmarks are projected onto each plane, and the region outlined."""
    affine = np.array(record["affine"])
    ends_mm = affine @ [-0.5, -0.5, -0.5, 1], affine @ [*np.subtract(voxels.shape, 0.5), 1]
    views = np.hstack([_view(plane, record["landmarks"], ends_mm) for plane in planes])
    sheet = cv2.cvtColor(montage(to_grey(voxels), numbered=True), cv2.COLOR_GRAY2RGB)
    width = views.shape[1]
    sheet = cv2.resize(sheet, (width, max(1, round(len(sheet) * width / sheet.shape[1]))))
    title = np.zeros((32, width, 3), np.uint8)
    _write(title, _caption(record), (8, 22), _WHITE)
    return np.vstack([title, views, np.zeros_like(title[:6]), sheet])


def _caption(record: Record) -> str:
    confidence = record["confidence"]
    notes = [
        record["case"][-60:],
        "placed by hand" if confidence is None else f"confidence {confidence:.2f}",
        f"{record['slice_mm']:g} mm slices",
        record["mirrored"] and "slices below are mirrored",
        record["padded"] and f"{100 * record['padded']:.2g}% padded",
        record["gap_mm"] and f"{record['gap_mm']:g} mm gap",
    ]
    return "  |  ".join(filter(None, notes)).encode(errors="replace").decode()


def _view(plane: Plane, landmarks: Record, ends_mm: Sequence[np.ndarray]) -> np.ndarray:
    view = cv2.cvtColor(to_grey(plane.hu), cv2.COLOR_GRAY2RGB)
    height, width = plane.hu.shape
    cv2.rectangle(view, plane.pixel(ends_mm[0]), plane.pixel(ends_mm[1]), _OUTLINE)
    for (name, point), drop_px in zip(landmarks.items(), (24, -14), strict=False):
        x, y = plane.pixel(point)
        cv2.circle(view, (x, y), 5, _LANDMARK_COLOURS[name], 2, cv2.LINE_AA)
        _write(view, name, (x - 12, y + drop_px), _LANDMARK_COLOURS[name])
    places = (width // 2, 18), (width // 2, height - 8), (6, height // 2), (width - 18, height // 2)
    for letter, place in zip(plane.edges, places, strict=True):
        _write(view, letter, place, _WHITE)
    _write(view, plane.name, (6, 18), _WHITE)
    view[:, -2:] = 0
    return view


def _write(picture: np.ndarray, text: str, at: tuple[int, int], colour: tuple[int, ...]) -> None:
    for shift, ink in ((1, (0, 0, 0)), (0, colour)):  # a shadow keeps it legible on bone
        cv2.putText(
            picture, text, (at[0] + shift, at[1] + shift), cv2.FONT_HERSHEY_SIMPLEX, 0.55, ink
        )
