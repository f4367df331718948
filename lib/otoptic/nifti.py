"""NIfTI files, for scans, regions and heatmaps alike. Our affines lead to LPS millimetres."""

import gzip
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.errors import InputError, Source, parsing
from otoptic.files import write_bytes

MAX_HEADER_BYTES = 8 * 2**20

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


def open_nifti(path: Source) -> tuple[Any, np.ndarray]:
    """A three-dimensional nibabel image, its voxels not yet read, and its affine to LPS mm."""
    import nibabel

    Path(path).stat()
    with parsing("NIfTI", path):
        _check_header(path)
        image: Any = nibabel.load(path, mmap=False)
        # An Analyze header has neither code, and programs disagree on which way its x runs.
        if not (image.header.get("sform_code") or image.header.get("qform_code")):
            raise InputError("the header has no orientation, so left and right are unknown", path)
        if len(image.shape) < 3 or min(image.shape) < 1 or math.prod(image.shape[3:]) != 1:
            raise InputError(f"expected one three-dimensional volume; got {image.shape}", path)
        forms = [image.get_qform(coded=True)[0], image.get_sform(coded=True)[0]]
        if len({np.linalg.det(form) > 0 for form in forms if form is not None}) > 1:
            raise InputError("the header's qform and sform disagree on left and right", path)
        unit_mm = {"meter": 1000, "micron": 0.001}.get(image.header.get_xyzt_units()[0], 1)
        affine = np.diag([unit_mm] * 3 + [1]) @ LPS_TO_RAS @ image.affine
    check_affine(affine, path)
    return image, affine


def _check_header(path: Source) -> None:
    """Parse it from a bounded piece first, as nibabel inflates extensions of any size."""
    from nibabel import Nifti1Header, Nifti2Header, openers

    with openers.ImageOpener(str(path)) as file:
        start = file.read(MAX_HEADER_BYTES)
    kind = Nifti2Header if Nifti2Header.may_contain_header(start) else Nifti1Header
    if kind(start[: kind.sizeof_hdr], check=False).get_data_offset() > MAX_HEADER_BYTES:
        raise InputError(f"the header is over the limit of {MAX_HEADER_BYTES >> 20} MiB", path)
    kind.from_fileobj(io.BytesIO(start), check=False)


def check_affine(affine: np.ndarray, path: Source) -> None:
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-12:
        raise InputError("the header's geometry is damaged", path)


def nifti_slabs(image: Any, path: Source, scaled: bool = True) -> Iterator[np.ndarray]:
    """An open image's voxels, a few slices at a time: scaled, or else as they are stored."""
    from nibabel import arrayproxy, openers

    data = image.dataobj
    rescale = (data.slope, data.inter) if scaled else (1, 0)
    with parsing("NIfTI", path), openers.ImageOpener(image.file_map["image"].filename) as file:
        layout = (image.shape[:3], data.dtype, data.offset, *rescale)
        voxels = arrayproxy.ArrayProxy(file.fobj, layout, mmap=False)
        for first in range(0, image.shape[2], 16):
            yield voxels[:, :, first : first + 16]
        file.read(1)  # gzip checks its checksum only on reaching the end


def nifti_bytes(
    name: Source, volume: np.ndarray, affine: np.ndarray, mirrored: bool = False, note: str = ""
) -> bytes:
    """A volume as a NIfTI file, compressed if the file's name, or just its suffix, says so."""
    import nibabel

    image = nibabel.Nifti1Image(volume, LPS_TO_RAS @ affine)
    image.set_qform(image.affine, code="scanner")
    image.set_sform(image.affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.header["intent_name"] = b"mirrored" if mirrored else b""
    image.header["descrip"] = note.encode()
    content = image.to_bytes()
    return gzip.compress(content, 1, mtime=0) if str(name).lower().endswith(".gz") else content


def write_nifti(path: Source, volume: np.ndarray, affine: np.ndarray) -> Path:
    """Write a volume so that a viewer lays it over the scan."""
    return write_bytes(path, nifti_bytes(path, volume, affine))
