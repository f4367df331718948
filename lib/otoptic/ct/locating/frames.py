"""An ear's own directions, and the planes that radiologists cut along them."""

import numpy as np

from otoptic.ct.locating import anatomy
from otoptic.records import Record


def ear_axes(pose: np.ndarray) -> np.ndarray:
    """The ear's own left, posterior and superior, as rows of unit vectors in LPS.

    Superior is the axis of the horizontal canal, so the other two lie in the canal's plane.
    """
    superior = _unit(pose[:3, :3] @ anatomy.HORIZONTAL_CANAL.axis)
    left = pose[:3, 0] * np.sign(np.linalg.det(pose))  # a right ear's lateral axis points right
    posterior = _unit(np.cross(superior, left))
    return np.array([np.cross(posterior, superior), posterior, superior])


def place(pose: np.ndarray, point_mm: tuple[float, ...] | np.ndarray) -> np.ndarray:
    """A point of the drawing, in the patient."""
    return pose[:3] @ [*point_mm, 1]


def describe_pose(pose: np.ndarray | None) -> Record:
    """A record's `pose` and `cochlea`."""
    if pose is None:
        return {"pose": None, "cochlea": None}
    axes = dict(zip(("left", "posterior", "superior"), ear_axes(pose).round(5) + 0, strict=True))
    return {
        "pose": {name: axis.tolist() for name, axis in axes.items()}
        | {"size": round(float(np.linalg.norm(pose[:3, 0])), 3)},
        "cochlea": place(pose, anatomy.COCHLEA_MM).round(2).tolist(),
    }


def oblique_planes(pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The superior canal's centre, and the level directions in Stenvers' and Pöschl's planes.

    Pöschl's plane is that of the superior canal, and its direction runs backwards. Stenvers'
    crosses the canal along the pyramid, and its direction runs to the patient's left.
    """
    left, posterior, superior = ear_axes(pose)
    poschl = _unit(np.cross(superior, pose[:3, :3] @ anatomy.SUPERIOR_CANAL.axis))
    stenvers = np.cross(poschl, superior)
    return (
        place(pose, anatomy.SUPERIOR_CANAL.center),
        stenvers * np.sign(stenvers @ left),
        poschl * np.sign(poschl @ posterior),
    )


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
