"""One look at each input: small pictures of it for the page, and what is wrong with it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_low

import cv2
import numpy as np

from otoptic.cohort.pixels import holds_region, read_picture, read_region
from otoptic.errors import InputError
from otoptic.images import read_image
from otoptic.montage import to_grey
from otoptic.records import Record
from otoptic.regions import WINDOW_HU

TILE_PX = 144  # the height of a picture on the page

_PREVIEW_PX = 360
_WORKING_PX = 256
_JPEG_QUALITY = 72
_BLACK_BELOW = 25  # of 255, for the brightest hundredth; the darkest public fundus reaches 43
_BLANK_BELOW = 1.0  # standard deviation, of 255
_TINY_PX = 64
_PADDED_FROM = 0.05
# Public photographs of four kinds nearly all exceed this. Blurred by 1% of their side, few do.
_BLURRED_BELOW = 0.25


@dataclass(frozen=True)
class Inspection:
    tiles: tuple[bytes, ...]  # JPEG: the picture or the region, then a composite's keyframe
    caveats: tuple[str, ...]  # what the command that made it said of it
    brightest: float
    spread: float
    shape_px: tuple[int, int] | None = None  # of a photograph; true only if it is small
    sharpness: float | None = None


def inspect(record: Record) -> Inspection:
    """Measure a photograph or a region."""
    if holds_region(record):
        return _inspect_region(record)
    rgb = read_picture(record, _WORKING_PX)
    small = _fitted(rgb, _WORKING_PX / min(rgb.shape[:2]))
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    tiles = [_tile(small, TILE_PX)]
    with suppress(InputError, OSError):  # the video may have stayed on another machine
        tiles += [_tile(frame, TILE_PX) for frame in _keyframe(record)]
    return Inspection(
        tiles=tuple(tiles),
        caveats=_caveats(record),
        brightest=float(np.percentile(small[::2, ::2], 99.7)),
        spread=float(grey.std()),
        shape_px=rgb.shape[:2],
        sharpness=_sharpness(grey),
    )


def faults(inspections: Sequence[Inspection]) -> list[tuple[str, float] | None]:
    """What is wrong with each input, if anything, and how badly from 0 to 1.

    A cohort that is small or soft throughout was meant to be, so both are judged against it too.
    """
    photographs = [(min(i.shape_px), i.sharpness or 0) for i in inspections if i.shape_px]
    usual_px, usual_sharpness = np.median(photographs or [(0, 0)], axis=0)
    tiny_px = max(min(usual_px, _WORKING_PX) / 2, min(0.9 * usual_px, _TINY_PX))
    blurred = min(_BLURRED_BELOW, 0.8 * usual_sharpness)

    def fault(each: Inspection) -> tuple[str, float] | None:
        if each.shape_px and each.brightest < _BLACK_BELOW:
            return "black", 1.0
        if each.spread < _BLANK_BELOW:
            return "blank", 1.0
        if each.shape_px and min(each.shape_px) < tiny_px:
            rows, columns = each.shape_px
            return f"tiny: {columns} x {rows} pixels", 1 - min(rows, columns) / tiny_px / 2
        if each.sharpness is not None and each.sharpness < blurred:
            return "blurred", min(0.9, 1.4 - each.sharpness / blurred)
        return (", ".join(each.caveats), 0.3) if each.caveats else None

    return list(map(fault, inspections))


def _sharpness(grey: np.ndarray) -> float:
    """Fine detail over coarse detail, away from the rim of the field."""
    rows, columns = np.array(grey.shape) // 5
    middle = grey[rows : -rows or None, columns : -columns or None]
    fine, medium, coarse = (cv2.GaussianBlur(middle, (0, 0), sigma) for sigma in (0.7, 1.5, 4))
    return float((fine - medium).std() / ((medium - coarse).std() + 0.2))


def _inspect_region(record: Record) -> Inspection:
    region = read_region(record)
    voxels = region.voxels
    grey = to_grey(voxels, (0, 255) if voxels.dtype == np.uint8 else WINDOW_HU)
    tile = _tile(_three_planes(grey, region.spacing_mm or (1, 1, 1)), TILE_PX)
    if isinstance(record.get("preview"), str):
        with suppress(InputError, OSError):
            tile = _tile(read_image(record["preview"]), _PREVIEW_PX)
    return Inspection((tile,), _caveats(record), float(grey.max()), float(grey.std()))


def _three_planes(grey: np.ndarray, spacing_mm: Sequence[float]) -> np.ndarray:
    """The central axial, coronal and sagittal slices to one scale, superior upwards."""
    row, column, level = np.array(grey.shape) // 2
    sides_mm = np.multiply(grey.shape, spacing_mm)
    deep, wide, high = np.rint(sides_mm * TILE_PX / sides_mm.max()).clip(1).astype(int).tolist()
    planes = [
        (grey[:, :, level], (wide, deep)),
        (grey[row].T[::-1], (wide, high)),
        (grey[:, column].T[::-1], (deep, high)),
    ]
    sheet = np.zeros((TILE_PX, 3 * TILE_PX), np.uint8)
    for index, (plane, (width, height)) in enumerate(planes):
        top, left = (TILE_PX - height) // 2, index * TILE_PX
        sheet[top : top + height, left : left + width] = cv2.resize(plane.copy(), (width, height))
    return cv2.cvtColor(sheet, cv2.COLOR_GRAY2RGB)


def _caveats(record: Record) -> tuple[str, ...]:
    listed = record.get("caveats")
    caveats = list(map(str, listed)) if isinstance(listed, list) else []
    if isinstance(share := record.get("padded"), float) and share >= _PADDED_FROM:
        caveats.append(f"{share:.0%} outside the scan")
    if isinstance(gap_mm := record.get("gap_mm"), float) and gap_mm:
        caveats.append(f"a gap of {gap_mm:g} mm")
    return tuple(caveats)


def _keyframe(record: Record) -> list[np.ndarray]:
    """The frame that a composite is best compared with; none for any other picture."""
    if not (isinstance(record.get("detail_frames"), list) and record["detail_frames"]):
        return []
    number = record["keyframe"] if "keyframe" in record else median_low(record["detail_frames"])
    if sources := dict(zip(record.get("frames", ()), record.get("sources", ()), strict=False)):
        return [read_image(sources[number], TILE_PX)] if number in sources else []
    from otoptic.otoscopy.clips.video import read_video

    return [frame.pixels for frame in read_video(record.get("video", ""), [number])]


def _tile(rgb: np.ndarray, height_px: int) -> bytes:
    small = _fitted(rgb, height_px / max(len(rgb), rgb.shape[1] / 3))
    bgr = cv2.cvtColor(small, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _fitted(rgb: np.ndarray, zoom: float) -> np.ndarray:
    """Shrunk by a factor, and never enlarged."""
    size = [max(1, round(side * zoom)) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA) if zoom < 1 else rgb
