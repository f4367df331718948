"""Axial slices as pictures: what a YOLO model is trained on, and later shown."""

import numpy as np

from otoptic.ct.crop import resample
from otoptic.ct.scan import Scan, check_voxels, from_volume
from otoptic.montage import to_grey


def axial(scan: Scan) -> Scan:
    """The scan itself, or a reformat of it if it was not acquired in about the axial plane."""
    if np.abs(scan.normal).argmax() == 2:
        return scan
    corners = scan.corners_mm()
    pixel_mm = scan.pixel_mm.min()
    spacing_mm = [pixel_mm, pixel_mm, max(pixel_mm, 0.7)]
    affine = np.diag([*spacing_mm, 1])
    affine[:3, 3] = corners.min(axis=0)
    size = tuple((np.ptp(corners, axis=0) / spacing_mm + 1.001).astype(int).tolist())
    check_voxels(size)
    return from_volume(resample(scan, affine, size)[0], affine)


def picture(scan: Scan, index: int) -> np.ndarray:
    """A slice in the paper's window, the face up and the patient's right on the left."""
    return to_grey(scan.hu[index])
