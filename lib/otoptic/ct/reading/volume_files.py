"""Scans that come as one volume: NIfTI, NRRD and MetaImage, whole or as header and image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from otoptic.ct.reading.itk_files import open_itk
from otoptic.ct.reading.stored import ReadOptions, StoredSlice, fill_hu, parked
from otoptic.ct.scan import Scan, empty_hu, from_volume
from otoptic.errors import InputError
from otoptic.files import ITK_SUFFIXES, NIFTI_SUFFIXES, PAIR_SUFFIXES
from otoptic.nifti import nifti_slabs, open_nifti


def is_volume_file(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(PAIR_SUFFIXES):  # some scanners call their DICOM files .img
        return _header_of(path).is_file()
    return name.endswith((*NIFTI_SUFFIXES, *ITK_SUFFIXES)) and not path.is_dir()


def _header_of(path: Path) -> Path:
    if not path.name.lower().endswith((".img", ".img.gz")):
        return path
    return path.with_name(path.name.replace(".img", ".hdr").replace(".IMG", ".HDR"))


def read_volume_file(path: Path, options: ReadOptions) -> Scan:
    slope, intercept = 1.0, 0.0
    if path.name.lower().endswith(ITK_SUFFIXES):
        shape, affine, planes = open_itk(path)
    else:  # pairs too, since SimpleITK silently fills a truncated image with zeros
        header = _header_of(path)
        image, affine = open_nifti(header)
        shape, slope, intercept = image.shape[:3], image.dataobj.slope, image.dataobj.inter
        planes = (plane for slab in nifti_slabs(image, header, scaled=False) for plane in slab.T)
    hu, slices = empty_hu(shape[::-1]), []
    for room, plane in zip(hu, planes, strict=True):
        if plane.dtype.kind not in "iuf" or plane.ndim != 2:
            raise InputError("the voxels are colours or complex numbers, not Hounsfield units")
        slices.append(StoredSlice(parked(plane, room), float(slope), float(intercept)))
    scan = from_volume(hu.T, affine)  # checks the geometry before the values
    pixel_mm = float(np.linalg.norm(affine[:3, :2], axis=0).mean())
    return replace(scan, grey_values=fill_hu(hu, slices, pixel_mm, options))
