"""A left temporal bone, drawn from solids. The locator's template and the phantom both use it.

Coordinates are millimetres from the centre of the horizontal semicircular canal: x lateral,
y posterior, z superior. The right bone is the mirror image in x. The solids were placed from
anatomy, and their dimensions then fitted to the mean of six ears; docs/validation.md says which.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from otoptic.ct.locating.shapes import Ellipsoid, HalfSpace, Points, Ring, Shape, Tube, fill
from otoptic.ct.scan import SOFT_HU

LANDMARKS_MM = {"hsc": (0.4, 0.0, 0.2), "iac": (-10.4, -3.4, -0.6)}

# The petrous pyramid is what lies inside all of these.
PYRAMID: dict[str, Shape] = {
    "posterior face": HalfSpace((-0.5, 0.8, 0.29), 8.6),
    "anterior face": HalfSpace((0.1, -0.52, 0.81), 7.9),
    "tegmen": HalfSpace((-0.1, -0.02, 1.0), 8.8),
    "apex": HalfSpace((-0.9, -0.29, -0.2), 28.2),
    "inferior face": HalfSpace((-0.24, -0.14, -0.92), 17.7),
}
COMPACT_BONE: dict[str, Shape] = {
    "squama": Ellipsoid((21.5, -8.1, 2.0), (5.0, 21.8, 15.8), -9.0),
    "tympanic plate": Tube((-5.1, -7.3, -13.2), (8.7, 0.0, -12.6), (2.6, 3.7)),
    "roof of the jaw joint": Ellipsoid((9.2, -12.6, -4.0), (12.9, 4.7, 3.0), 13.0),
    "petrous ridge": Tube((-19.4, -9.2, 3.4), (3.2, 7.9, 2.5), (2.5, 2.0)),
}
OTIC_CAPSULE: dict[str, Shape] = {
    "around the cochlea": Ellipsoid((-8.7, -6.0, -2.3), (6.5, 5.4, 5.9), 25.0),
    "around the vestibule": Ellipsoid((-4.7, 1.8, -2.6), (9.9, 3.8, 4.8), 24.0),
    "around the canals": Ellipsoid((-2.3, 1.1, 1.7), (4.2, 5.4, 4.6), 3.0),
    "above the auditory canal": Ellipsoid((-6.8, -3.7, 2.5), (7.4, 4.4, 2.8), 17.0),
}
HORIZONTAL_CANAL = Ring((0.2, 0.3, 0.3), (-0.01, 0.23, 0.99), 2.9, 0.55)
SUPERIOR_CANAL = Ring((-2.2, -0.1, 3.5), (0.8, 0.6, -0.02), 3.2, 0.5)
BASAL_TURN = Ring((-6.6, -5.8, -2.8), (0.6, -0.75, -0.06), 2.7, 0.8)
UPPER_TURNS = Ellipsoid((-6.2, -7.3, -2.2), (2.2, 1.4, 2.1), 36.0)
COCHLEA_MM = np.mean([BASAL_TURN.center, UPPER_TURNS.center], axis=0)
LABYRINTH: dict[str, Shape] = {
    "internal auditory canal": Tube((-18.0, -1.8, -0.7), (-7.1, -3.8, -0.2), (2.7, 2.2)),
    "basal turn": BASAL_TURN,
    "upper turns": UPPER_TURNS,
    "vestibule": Tube((-2.3, -2.8, 0.0), (-3.1, 0.0, -1.9), (1.6, 1.5)),
    "horizontal canal": HORIZONTAL_CANAL,
    "superior canal": SUPERIOR_CANAL,
    "posterior canal": Ring((-0.5, 4.0, -1.5), (-0.66, 0.74, -0.02), 3.1, 0.5),
    "facial canal": Tube((-6.0, -4.5, 0.5), (-4.0, -8.0, 0.0), (0.6, 0.8)),
}
MIDDLE_EAR: dict[str, Shape] = {
    "tympanic cavity": Ellipsoid((0.7, -5.9, -5.1), (6.4, 3.8, 5.0), 46.0),
    "attic and antrum": Tube((2.7, -6.9, 0.3), (8.2, 3.2, 2.9), (3.2, 3.9)),
    "auditory tube": Tube((-1.8, -7.8, -5.6), (-13.3, -19.8, -8.7), (1.8, 1.3)),
}
EAR_CANAL = Tube((5.0, -4.5, -8.0), (26.0, -4.0, -10.0), (3.2, 4.2))
SOFT_SPACES: dict[str, Shape] = {
    "carotid canal": Tube((-8.5, -10.3, -9.4), (-20.9, -18.9, -5.6), (2.5, 2.6)),
    "jugular bulb": Ellipsoid((-8.1, 1.1, -15.7), (4.9, 4.9, 5.8), 0.0),
    "jaw joint": Ellipsoid((9.1, -15.2, -14.2), (11.0, 6.9, 5.9), 0.0),
    "petro-occipital fissure": Tube((-26.2, -7.9, -9.5), (-15.3, 0.1, -13.6), (2.4, 2.9)),
}

CELLULAR_HU = 600.0
COMPACT_HU = 1250.0
CAPSULE_HU = 1900.0
CANAL_WALL_MM = 1.1


@dataclass(frozen=True)
class Tissues:
    """The share of each voxel, from 0 to 1. What is left over is soft tissue."""

    capsule: np.ndarray
    compact: np.ndarray
    cellular: np.ndarray  # mastoid and apex: air cells, marrow or solid bone, by patient
    labyrinth: np.ndarray
    middle_ear: np.ndarray
    ear_canal: np.ndarray

    def bone_hu(self, cellular_hu: float | np.ndarray = CELLULAR_HU) -> np.ndarray:
        """The picture with soft tissue wherever there could be air."""
        return (
            SOFT_HU
            + self.capsule * (CAPSULE_HU - SOFT_HU)
            + self.compact * (COMPACT_HU - SOFT_HU)
            + self.cellular * (cellular_hu - SOFT_HU)
        )


def draw_tissues(points: Points, edge_mm: float) -> Tissues:
    """The temporal bone at `points`, with surfaces `edge_mm` wide."""
    fluid = {name: shape.distance(points) for name, shape in LABYRINTH.items()}
    walls = [fluid[name] - CANAL_WALL_MM for name, s in LABYRINTH.items() if isinstance(s, Ring)]
    labyrinth = fill(reduce(np.minimum, fluid.values()), edge_mm)
    capsule = fill(reduce(np.minimum, walls, union(OTIC_CAPSULE, points)), edge_mm)
    middle_ear = fill(union(MIDDLE_EAR, points), edge_mm) * (1 - capsule)
    ear_canal = fill(EAR_CANAL.distance(points), edge_mm) * (1 - capsule - middle_ear)
    rest = (1 - capsule - middle_ear - ear_canal) * (1 - labyrinth)
    rest *= 1 - fill(union(SOFT_SPACES, points), edge_mm)
    compact = fill(union(COMPACT_BONE, points), edge_mm)
    pyramid = fill(
        reduce(np.maximum, (face.distance(points) for face in PYRAMID.values())), edge_mm
    )
    return Tissues(
        capsule=capsule * (1 - labyrinth),
        compact=rest * compact,
        cellular=rest * (1 - compact) * pyramid,
        labyrinth=labyrinth * capsule,
        middle_ear=middle_ear,
        ear_canal=ear_canal,
    )


def union(shapes: Mapping[str, Shape], points: Points) -> np.ndarray:
    return reduce(np.minimum, (shape.distance(points) for shape in shapes.values()))
