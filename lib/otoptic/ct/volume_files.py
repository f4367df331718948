"""Scans that come as one volume: NIfTI and NRRD."""

from pathlib import Path

import numpy as np

from otoptic.ct.scan import Scan, check_voxels, from_volume, to_hu
from otoptic.errors import InputError
from otoptic.regions import NIFTI_SUFFIXES, nifti_slabs, open_nifti, parsing

SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr")

_NRRD_TO_LPS = {
    "left-posterior-superior": (1, 1, 1),
    "lps": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.is_dir()


def read_volume_file(path: Path) -> Scan:
    return _read_nifti(path) if path.name.lower().endswith(NIFTI_SUFFIXES) else _read_nrrd(path)


def _read_nifti(path: Path) -> Scan:
    image, affine = open_nifti(path)
    check_voxels(image.shape)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError("the voxels are colours or complex numbers, not Hounsfield units")
    hu, filled = np.empty(image.shape[:3], np.int16, order="F"), 0
    for slab in nifti_slabs(image, path):
        hu[:, :, filled : filled + slab.shape[2]] = to_hu(slab)
        filled += slab.shape[2]
    return from_volume(hu, affine)


def _read_nrrd(path: Path) -> Scan:
    import nrrd

    with parsing("NRRD", path), path.open("rb") as file:
        header = nrrd.read_header(file)
        signs = _NRRD_TO_LPS.get(header.get("space", "").lower())
        if signs is None or "space directions" not in header:
            raise InputError("the header has no orientation, so left and right are unknown")
        if len(shape := tuple(map(int, header["sizes"]))) != 3:
            raise InputError(f"expected one three-dimensional volume; got {shape}")
        check_voxels(shape)
        steps, origin = header["space directions"], header.get("space origin", np.zeros(3))
        affine = np.diag(signs) @ np.column_stack([np.transpose(steps), origin])
        if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:, :3])) < 1e-12:
            raise InputError("the header's geometry is damaged")
        stored = nrrd.read_data(header, file, str(path))
    hu = np.empty(shape, np.int16, order="F")
    for k in range(shape[2]):
        hu[:, :, k] = to_hu(stored[:, :, k])
    return from_volume(hu, affine)
