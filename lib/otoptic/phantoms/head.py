"""A synthetic head with healthy, opacified or eroded ears.

Its temporal bones are the locator's own drawing, so finding them is no evidence of accuracy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoptic.ct.locating import anatomy
from otoptic.ct.locating.pose import rotation
from otoptic.ct.locating.shapes import Ellipsoid, Points, Tube, fill
from otoptic.ct.scan import AIR_HU, SOFT_HU, Scan, to_hu
from otoptic.errors import Source
from otoptic.regions import SIDES

CONDITIONS = ("healthy", "opacified", "eroded")
DIAGNOSES = {"healthy": "normal", "opacified": "otitis", "eroded": "cholesteatoma"}

_HALF_WIDTH_MM = 41  # from the midline to each horizontal canal
_SKULL = Ellipsoid((0, -4, 12), (69, 84, 72))
_CLIVUS = Ellipsoid((0, -20, -8), (12, 8, 18))
_SPHENOID_SINUS = Ellipsoid((0, -36, -2), (13, 10, 9))
# In the temporal bone's own coordinates.
_TEMPORAL_BONE = Ellipsoid((0, 0, -3), (34, 27, 22))
_MASTOID = Ellipsoid((13, 6, -3), (11, 13, 14))
_OUTER_CANAL = Tube(anatomy.EAR_CANAL.end, (40, -4, -10), (4.2, 5))
_OSSICLES = Tube((2.5, -6.8, 0.3), (2.0, -5.5, -5.0), (1.3, 0.5))
_CHOLESTEATOMA = Ellipsoid((8.5, -3.5, 0), (7, 8, 7))


@dataclass(frozen=True)
class Head:
    scan: Scan
    landmarks_mm: dict[str, dict[str, np.ndarray]]  # by side, then `hsc` and `iac`, in LPS
    lesions_mm: dict[str, np.ndarray]  # by side: the middle of the mass in an eroded ear


def draw_head(
    ears: Mapping[str, str] | None = None,
    seed: int = 0,
    shape: tuple[int, int, int] = (40, 192, 192),
    spacing_mm: tuple[float, float, float] = (1.0, 0.9, 0.9),
    turn_deg: tuple[float, float, float] = (0, 0, 0),
    size: float = 1.0,
    noise_hu: float = 15,
) -> Head:
    """An axial scan centred between the ears. `ears` gives a side one of the CONDITIONS.

    `shape` and `spacing_mm` are in slices, rows and columns; `turn_deg` is a rotation vector.
    """
    conditions = dict.fromkeys(SIDES, "healthy") | dict(ears or {})
    if set(conditions) != set(SIDES) or not set(conditions.values()) <= set(CONDITIONS):
        raise ValueError(f"ears must map {SIDES} to {CONDITIONS}; got {ears}")
    rng = np.random.default_rng(seed)
    to_patient = size * rotation(np.radians(turn_deg))
    waves = rng.normal(size=(8, 4)).astype(np.float32)
    z, y, x = (
        (np.arange(count, dtype=np.float32) - (count - 1) / 2) * step
        for count, step in zip(shape, spacing_mm, strict=True)
    )
    hu = np.empty(shape, np.int16)
    for first in range(0, len(z), 8):
        heights = z[first : first + 8, None, None]
        u, v, w = (
            a * x + b * y[:, None] + c * heights for a, b, c in np.linalg.inv(to_patient).tolist()
        )
        picture = _draw((u, v, w), conditions, waves, max(spacing_mm))
        hu[first : first + 8] = to_hu(picture + noise_hu * rng.standard_normal(u.shape, np.float32))
    origins = np.column_stack(np.broadcast_arrays(x[0], y[0], z)).astype(float).round(4)
    down, across = np.array([0, spacing_mm[1], 0]), np.array([spacing_mm[2], 0, 0])

    def place(side: str, point: tuple[float, ...]) -> np.ndarray:
        return to_patient @ (np.add(point, [_HALF_WIDTH_MM, 0, 0]) * [_sign(side), 1, 1])

    return Head(
        Scan(hu, origins, down, across, spacing_mm[0]),
        {s: {name: place(s, at) for name, at in anatomy.LANDMARKS_MM.items()} for s in SIDES},
        {s: place(s, _CHOLESTEATOMA.center) for s in SIDES if conditions[s] == "eroded"},
    )


def _sign(side: str) -> int:
    return 1 if side == "left" else -1


def _draw(
    points: Points, conditions: Mapping[str, str], waves: np.ndarray, edge_mm: float
) -> np.ndarray:
    depth = _SKULL.distance(points)
    hu = AIR_HU + (SOFT_HU - AIR_HU) * fill(depth - 6, edge_mm)
    hu = _paint(hu, fill(np.abs(depth + 2.5) - 2.5, edge_mm), anatomy.COMPACT_HU)
    hu = _paint(hu, fill(_CLIVUS.distance(points), edge_mm), anatomy.CELLULAR_HU)
    hu = _paint(hu, fill(_SPHENOID_SINUS.distance(points), edge_mm), AIR_HU)
    for side, condition in conditions.items():
        local = (points[0] * _sign(side) - _HALF_WIDTH_MM, points[1], points[2])
        near = _TEMPORAL_BONE.distance(local) < 0
        here = (local[0][near], local[1][near], local[2][near])
        hu[near] = _temporal_bone(hu[near], here, depth[near], condition, waves, edge_mm)
        hu = _paint(hu, fill(_OUTER_CANAL.distance(local), edge_mm), AIR_HU)
    return hu


def _temporal_bone(
    hu: np.ndarray,
    points: Points,
    depth: np.ndarray,
    condition: str,
    waves: np.ndarray,
    edge_mm: float,
) -> np.ndarray:
    tissues = anatomy.draw_tissues(points, edge_mm)
    contents_hu = AIR_HU if condition == "healthy" else SOFT_HU
    ripple = np.sin(waves[:, :3] @ np.stack(points) + 3 * waves[:, 3:]).sum(axis=0)
    cells = fill(-0.5 * ripple, edge_mm) * fill(_MASTOID.distance(points), 2 * edge_mm)
    bone = tissues.bone_hu(_paint(np.full_like(hu, 850), cells, contents_hu))
    hu = _paint(hu, fill(depth + 2, edge_mm), np.maximum(hu, bone) + np.minimum(bone - SOFT_HU, 0))
    hu = _paint(hu, tissues.middle_ear, contents_hu)
    hu = _paint(hu, tissues.ear_canal, AIR_HU)
    if condition == "eroded":  # a mass takes the ossicles and the attic's wall, but not the capsule
        mass = fill(_CHOLESTEATOMA.distance(points), edge_mm) * (1 - tissues.capsule)
        return _paint(hu, mass, SOFT_HU)
    return _paint(hu, fill(_OSSICLES.distance(points), edge_mm), anatomy.COMPACT_HU)


def _paint(hu: np.ndarray, share: np.ndarray, value: float | np.ndarray) -> np.ndarray:
    return hu + share * (value - hu)


def write_cohort(folder: Source, count: int = 12, seed: int = 0) -> Path:
    """Write small heads as DICOM, and a table with a row for each ear. Returns the table's path.

    Its columns are scan, side, patient and diagnosis: normal, otitis or cholesteatoma.
    """
    from otoptic.phantoms.head_dicom import write_dicom
    from otoptic.tables import write_csv

    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        patient = f"p{seed}{number + 1:02}"
        # The three conditions come equally often, and on either side.
        ears = {"right": CONDITIONS[number % 3], "left": CONDITIONS[(number + number // 3 + 1) % 3]}
        x, y, z = rng.uniform(-6, 6, 3)
        head = draw_head(
            ears, int(rng.integers(2**31)), turn_deg=(x, y, z), size=rng.uniform(0.92, 1.04)
        )
        write_dicom(head.scan, Path(folder, "scans", patient), patient)
        rows += [
            {
                "scan": f"scans/{patient}",
                "side": side,
                "patient": patient,
                "diagnosis": DIAGNOSES[c],
            }
            for side, c in ears.items()
        ]
    return write_csv(Path(folder, "labels.csv"), rows)
