"""A heatmap's files: the overlay, the array, and for a placed region a NIfTI volume."""

from pathlib import Path

import numpy as np

from otoptic.cohort.pixels import read_picture, read_region
from otoptic.files import write_bytes
from otoptic.images import write_image
from otoptic.inference.overlays import picture_panels, sheet, volume_panels, within
from otoptic.inference.sources import Input
from otoptic.nets.heatmaps import heatmap
from otoptic.nets.slabs import back_projected
from otoptic.nifti import write_nifti
from otoptic.records import Record
from otoptic.regions import Region, array_bytes
from otoptic.training.card import InputSpec
from otoptic.training.preprocess import central_slice, scaled_volume

_MOST_ARRAY_PX = 1024  # along the longer side: a map has a few hundred cells, a phone 12 megapixels


def write_heatmap(
    stem: Path,
    item: Input,
    spec: InputSpec,
    signed: np.ndarray,
    caption: str,
    probability: float,
) -> Record:
    """Write a map of evidence at its input's size, and draw it. Returns the new fields."""
    fields: Record = {}
    if spec.kind == "photo":
        picture = within(
            read_picture(item.pixels, _MOST_ARRAY_PX, as_stored=spec.as_stored), _MOST_ARRAY_PX
        )
        heat = heatmap(signed, picture.shape[:2])
        panels = picture_panels(picture, heat)
    else:
        region = read_region(item.pixels)
        if spec.kind == "slabs":
            signed = back_projected(signed, region.voxels.shape)
        heat = heatmap(signed, region.voxels.shape[: signed.ndim]) * np.float32(probability)
        volume = scaled_volume(region, spec)
        is_slice = spec.kind == "slice"
        panels = (
            picture_panels(central_slice(volume), heat) if is_slice else volume_panels(volume, heat)
        )
        fields = _placed(f"{stem}.nii.gz", heat, region)
    empty = not (signed > 0).any()
    array = write_bytes(f"{stem}.npy", array_bytes(heat))
    drawn = write_image(
        f"{stem}.png", sheet(*panels, f"{caption} (empty map)" if empty else caption)
    )
    return {"overlay": str(drawn), "heatmap": str(array), "empty": empty} | fields


def _placed(path: str, heat: np.ndarray, region: Region) -> Record:
    if region.affine is None:
        return {}
    affine = region.affine.copy()
    if heat.ndim == 2:  # of the central slice
        affine[:, 3] += affine[:, 2] * (region.voxels.shape[2] // 2)
    return {"nifti": str(write_nifti(path, np.atleast_3d(heat), affine))}
