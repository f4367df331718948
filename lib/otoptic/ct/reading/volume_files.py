"""Scans that come as one volume: NIfTI and NRRD."""

import bz2
import gzip
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from otoptic.ct.scan import Scan, empty_hu, from_volume, to_hu
from otoptic.errors import InputError, parsing
from otoptic.nifti import NIFTI_SUFFIXES, check_affine, nifti_slabs, open_nifti

SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr")

_NRRD_TO_LPS = {
    "left-posterior-superior": (1, 1, 1),
    "lps": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}
_NRRD_SKIPS = ("line skip", "lineskip", "byte skip", "byteskip")
_NRRD_CODECS: dict[str, Any] = {"gzip": gzip, "gz": gzip, "bzip2": bz2, "bz2": bz2}


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.is_dir()


def read_volume_file(path: Path) -> Scan:
    return _read_nifti(path) if path.name.lower().endswith(NIFTI_SUFFIXES) else _read_nrrd(path)


def _filled(shape: tuple[int, ...], slabs: Iterable[np.ndarray]) -> np.ndarray:
    """Hounsfield units from slabs along the last axis, which both formats store slowest."""
    hu, filled = empty_hu(shape[::-1]).T, 0
    for slab in slabs:
        hu[:, :, filled : filled + slab.shape[2]] = to_hu(slab)
        filled += slab.shape[2]
    return hu


def _read_nifti(path: Path) -> Scan:
    image, affine = open_nifti(path)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError("the voxels are colours or complex numbers, not Hounsfield units")
    return from_volume(_filled(image.shape[:3], nifti_slabs(image, path)), affine)


def _read_nrrd(path: Path) -> Scan:
    import nrrd

    with parsing("NRRD", path), path.open("rb") as file:
        header = nrrd.read_header(file)
        signs = _NRRD_TO_LPS.get(header.get("space", "").lower())
        if signs is None or "space directions" not in header:
            raise InputError("the header has no orientation, so left and right are unknown")
        if len(shape := tuple(map(int, header["sizes"]))) != 3:
            raise InputError(f"expected one three-dimensional volume; got {shape}")
        steps, origin = header["space directions"], header.get("space origin", np.zeros(3))
        affine = np.diag(signs) @ np.column_stack([np.transpose(steps), origin])
        check_affine(affine, path)
        hu = _filled(shape, _nrrd_slabs(header, file, path))
    return from_volume(hu, affine)


def _nrrd_slabs(header: dict[str, Any], file: BinaryIO, path: Path) -> Iterator[np.ndarray]:
    import nrrd

    columns, rows, slices = map(int, header["sizes"])
    detached = header.get("datafile", header.get("data file"))
    if detached and not (path.parent / detached).is_file():
        raise InputError("the data file that the header names is missing")
    if not (codec := _NRRD_CODECS.get(header["encoding"])):
        yield from np.split(nrrd.read_data(header, file, str(path)), slices, axis=2)
        return
    # pynrrd would inflate the whole stream, however long. It is asked only for the voxels' type.
    if any(value for name, value in header.items() if name in _NRRD_SKIPS):
        raise InputError("compressed data with a line or byte skip is not supported")
    layout = {name: header[name] for name in ("type", "endian", "dimension") if name in header}
    nothing = layout | {"encoding": "raw", "sizes": np.zeros(3, int)}
    dtype = nrrd.read_data(nothing, BytesIO()).dtype
    with codec.open(path.parent / detached if detached else file) as stream:
        for _ in range(slices):
            content = stream.read(rows * columns * dtype.itemsize)
            yield np.frombuffer(content, dtype).reshape(1, rows, columns).T
        if stream.read(1):  # also makes gzip check its checksum
            raise InputError("holds more voxels than its header says")
