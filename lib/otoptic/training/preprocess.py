"""From a record to a network's input: the one route for training, prediction and Grad-CAM."""

from collections.abc import Sequence

import cv2
import numpy as np
from msgspec.structs import replace

from otoptic.cohort.pixels import Pixels, holds_region, read_picture, read_region
from otoptic.cohort.sources import source_of
from otoptic.errors import InputError, UsageError, reporting
from otoptic.nets.slabs import picture_size, slab_picture
from otoptic.nets.specs import BACKBONES, NetworkSpec
from otoptic.records import Record
from otoptic.regions import DEFAULT_SPACING_MM, Region
from otoptic.training.card import Geometry, InputSpec


def prepare(record: Pixels, spec: InputSpec) -> np.ndarray:
    """An array of `spec.shape`: uint8 RGB for a picture, float32 in 0..1 for a volume."""
    if spec.kind == "photo":
        picture = read_picture(record, max(spec.shape), as_stored=spec.as_stored)
        return resize(picture, spec.shape[:2])
    volume = scaled_volume(read_region(record), spec)
    if spec.kind == "volume":
        return volume[..., None]
    picture = slab_picture(volume) if spec.kind == "slabs" else central_slice(volume)
    return resize(picture, spec.shape[:2])


def slice_thickness_mm(record: Pixels) -> float:
    """That of the scan that a region was cut from; 0 for a photograph or a bare array."""
    return (read_region(record).slice_mm or 0.0) if holds_region(record) else 0.0


def resize(picture: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Stretch a picture to (rows, columns), averaging where it shrinks so as not to alias."""
    shrinks = picture.shape[0] >= size[0] and picture.shape[1] >= size[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(picture, (size[1], size[0]), interpolation=method)


def central_slice(volume: np.ndarray) -> np.ndarray:
    """The middle axial slice of a volume in 0..1, as an RGB picture."""
    grey = np.rint(volume[:, :, volume.shape[2] // 2] * 255).astype(np.uint8)
    return cv2.cvtColor(np.ascontiguousarray(grey), cv2.COLOR_GRAY2RGB)


def scaled_volume(region: Region, spec: InputSpec) -> np.ndarray:
    """A region's voxels in 0..1, refused unless it was cut as the model's regions were."""
    _check_geometry(region, spec.geometry or Geometry())
    low, high = _intensity_range(region, spec)
    least, most = float(region.voxels.min()), float(region.voxels.max())
    if spec.intensity != "bytes" and most - least < (high - low) / 200:
        raise InputError(f"values of {least:g} to {most:g} are blank in {low:g} to {high:g} HU")
    return np.clip((region.voxels.astype(np.float32) - low) / (high - low), 0, 1)


def _geometry_of(region: Region) -> Geometry:
    spacing_mm = region.spacing_mm or DEFAULT_SPACING_MM
    return Geometry(
        region.voxels.shape, spacing_mm, region.mirrored, region.aligned, region.center_on
    )


def _check_geometry(region: Region, wanted: Geometry) -> None:
    def sides(values: Sequence[float]) -> str:
        return "x".join(f"{value:g}" for value in values)

    found = _geometry_of(region)
    bare = "" if region.spacing_mm else " (assumed, for an array without its record)"
    if found.shape != wanted.shape:
        raise InputError(f"{sides(found.shape)} voxels, but the model takes {sides(wanted.shape)}")
    if not np.allclose(found.spacing_mm, wanted.spacing_mm, rtol=1e-3):
        cause = f"a spacing of {sides(found.spacing_mm)} mm{bare}"
        raise InputError(f"{cause}, but the model takes {sides(wanted.spacing_mm)} mm")
    options = {
        "--mirror": (found.mirrored, wanted.mirrored),
        "--align": (found.aligned, wanted.aligned),
        "--center-on both": (found.center_on == "both", wanted.center_on == "both"),
    }
    wrong = [
        f"{'with' if used else 'without'} {option}"
        for option, (used, expected) in options.items()
        if used != expected
    ]
    if wrong:
        raise InputError(
            f"cut {' and '.join(wrong)}{bare}, unlike the regions that the model takes"
        )


def _intensity_range(region: Region, spec: InputSpec) -> tuple[float, float]:
    if (region.voxels.dtype == np.uint8) != (spec.intensity == "bytes"):
        needed = "8-bit voxels" if spec.intensity == "bytes" else "Hounsfield units"
        raise InputError(f"voxels of type {region.voxels.dtype}, but the model takes {needed}")
    if spec.intensity != "scan_range":
        return (0, 255) if spec.intensity == "bytes" else spec.window_hu
    if region.hu_range is None or region.hu_range[0] >= region.hu_range[1]:
        raise InputError("the model needs the scan's hu_range, which ct-roi -o DIR records")
    return region.hu_range


def resolve_input(spec: InputSpec, network: NetworkSpec, records: Sequence[Record]) -> InputSpec:
    """Settle what a recipe leaves open: size, geometry and intensities, from the training data."""
    if spec.kind == "auto":
        regions = sum(map(holds_region, records))
        spec = replace(spec, kind="slabs" if 2 * regions > len(records) else "photo")
    side = BACKBONES[network.backbone].size_px
    if (side is None) != (spec.kind == "volume"):
        raise UsageError(f"the {network.backbone} backbone cannot take input.kind '{spec.kind}'")
    if spec.kind != "photo":
        region = _first_region(records)
        spec = replace(
            spec,
            geometry=spec.geometry or _geometry_of(region),
            intensity="bytes" if region.voxels.dtype == np.uint8 else spec.intensity,
        )
    if spec.kind == "slabs" and spec.geometry:
        return replace(spec, size=spec.size or picture_size(spec.geometry.shape))
    if side:
        return replace(spec, size=spec.size or (side, side))
    assert spec.geometry
    size = spec.size or spec.geometry.shape
    return replace(spec, size=size, geometry=replace(spec.geometry, shape=size))


def _first_region(records: Sequence[Record]) -> Region:
    """The first readable one sets the geometry. `prepare` names the others, and any that differ."""
    errors: list[InputError] = []
    for record in records:
        with reporting(source_of(record), errors.append):
            return read_region(record)
    raise errors[0]
