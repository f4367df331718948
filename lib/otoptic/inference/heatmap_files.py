"""A heatmap's files: the overlay, the array, and for a placed region a NIfTI volume."""

from pathlib import Path

import numpy as np

from otoptic.cohort.pixels import read_picture, read_region
from otoptic.files import write_bytes
from otoptic.images import write_image
from otoptic.inference.overlays import captioned, overlay, volume_overlay
from otoptic.nets.heatmaps import heatmap
from otoptic.nifti import write_nifti
from otoptic.records import Record
from otoptic.regions import Region, array_bytes
from otoptic.training.card import InputSpec
from otoptic.training.preprocess import central_slice, scaled_volume


def write_heatmap(
    stem: Path, record: Record, spec: InputSpec, signed: np.ndarray, name: str, probability: float
) -> Record:
    """Write a map of evidence for the class `name` at its input's size. Returns the new fields."""
    fields: Record = {"empty": not (signed > 0).any()}
    if spec.kind == "photo":
        picture = read_picture(record)
        heat = heatmap(signed, picture.shape[:2])
        drawn = overlay(picture, heat)
    else:
        region = read_region(record)
        heat = heatmap(signed, region.voxels.shape[: signed.ndim]) * np.float32(probability)
        volume = scaled_volume(region, spec)
        whole = spec.kind == "volume"
        drawn = volume_overlay(volume, heat) if whole else overlay(central_slice(volume), heat)
        fields |= _placed(f"{stem}.nii.gz", heat, region)
    caption = f"{name} {probability:.2f}{' (empty map)' if fields['empty'] else ''}"
    array = write_bytes(f"{stem}.npy", array_bytes(heat))
    drawn_path = write_image(f"{stem}.png", captioned(drawn, caption))
    return {"overlay": str(drawn_path), "heatmap": str(array)} | fields


def _placed(path: str, heat: np.ndarray, region: Region) -> Record:
    if region.affine is None:
        return {}
    affine = region.affine.copy()
    if heat.ndim == 2:  # of the central slice
        affine[:, 3] += affine[:, 2] * (region.voxels.shape[2] // 2)
    return {"nifti": str(write_nifti(path, np.atleast_3d(heat), affine))}
