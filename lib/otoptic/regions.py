"""Regions: the small CT volumes that `ct-roi` writes and the networks read.

The axes run anterior to posterior, the patient's right to left (left to right if mirrored), and
inferior to superior: the header's directions, or the ear's own if the region is aligned. An affine
takes a voxel's three indices to LPS millimetres.
"""

import io
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from otoptic.errors import InputError, Source, parsing
from otoptic.files import REGION_SUFFIXES, write_whole
from otoptic.nifti import nifti_bytes, nifti_slabs, open_nifti
from otoptic.records import Record, case_of, to_json

FORMAT_VERSION = 1
DEFAULT_SIZE = (150, 150, 32)
DEFAULT_SPACING_MM = (0.43, 0.43, 0.7)
SIDES = ("right", "left")  # the order of a two-ear array
WINDOW_HU = (-1300.0, 2700.0)  # the paper's: width 4000, level 700
MAX_VOXELS = 2**25

CenterOn = Literal["hsc", "both"]  # the horizontal canal, or midway to the auditory canal

# NumPy parses a header with `ast`, which in Python 3.11 can fail if two threads use it at once.
_ONE_HEADER_AT_A_TIME = threading.Lock()
# A region says how it was cut in a note, since it may travel without its record. The note is this
# mark and JSON. It follows an array's last voxel, where NumPy stops reading.
_NOTE_MARK = b"otoptic:"
_MAX_NOTE_BYTES = 2**16
# A NIfTI header has the rest, and 80 characters for its description.
_NIFTI_NOTED = ("mirror", "aligned", "center_on", "slice_mm")
_Length = Annotated[float, msgspec.Meta(gt=0)]
_Row = tuple[float, float, float, float]


class _Geometry(msgspec.Struct):
    """The fields of a record that say what its voxels mean."""

    spacing: tuple[_Length, _Length, _Length] | None = None
    affine: tuple[_Row, _Row, _Row, _Row] | None = None
    mirrored: bool = False  # these voxels were flipped
    mirror: bool = False  # left ears were to be flipped; true of the right ones too
    side: Literal["right", "left"] | None = None
    hu_range: tuple[float, float] | None = None
    aligned: bool = False
    center_on: CenterOn = "hsc"
    slice_mm: float | None = None


_ARRAY_NOTED = tuple(name for name in _Geometry.__struct_fields__ if name != "side")


@dataclass(frozen=True)
class Region:
    """One ear's voxels, and what is known of how they were cut."""

    voxels: np.ndarray
    record: Record  # `case`, `image`, and whatever else is known
    spacing_mm: tuple[float, float, float] | None = None  # None for a bare array
    affine: np.ndarray | None = None
    mirrored: bool = False  # from a set in which every ear looks like a right one
    side: str | None = None
    hu_range: tuple[float, float] | None = None  # of the whole scan
    aligned: bool = False  # cut in the plane of the horizontal canal
    center_on: CenterOn = "hsc"
    slice_mm: float | None = None  # the scan's slice thickness or spacing at the ear


def is_region(path: Source) -> bool:
    return str(path).lower().endswith(REGION_SUFFIXES)


def record_path(path: Source) -> Path:
    """Where a region's record is saved: beside it, as JSON."""
    return Path(f"{case_of(path)}.json")


def saved_record(path: Source) -> Record:
    """The record saved beside a region, or an empty one."""
    beside = record_path(path)
    if not beside.is_file():
        return {}
    try:
        saved = msgspec.json.decode(beside.read_bytes(), type=Record)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the region's record is damaged ({error})", beside) from error
    version = saved.pop("format_version", None)
    if version is None:  # another program's, such as the one that dcm2niix writes
        return {}
    if version != FORMAT_VERSION:
        raise InputError(f"format {version} needs a newer release of otoptic", beside)
    return saved | {"image": str(Path(path).absolute())}


def read_regions(source: Source | Record) -> list[Region]:
    """The one or two ears in a `.npy` or NIfTI file, given its path or a record with `image`.

    The saved record supplies what `source` lacks. It also gives the case, unless `source` has one
    of its own that is not merely the file's name. A `side` picks one ear of a two-ear array.
    """
    given = source if isinstance(source, dict) else {"case": case_of(source), "image": source}
    path = Path(given["image"]).absolute()
    saved = saved_record(path)
    geometry = {name: saved[name] for name in _Geometry.__struct_fields__ if name in saved}
    record = {"case": case_of(path)} | saved | given | geometry | {"image": str(path)}
    if "case" in saved and Path(record["case"]).name == Path(case_of(path)).name:
        record["case"] = saved["case"]
    if path.suffix.lower() == ".npy":
        voxels, cuts = _read_array(path)
    else:
        voxels, cuts = _read_nifti(path, reorient=not saved)
    if voxels.ndim == 3:
        return [_region(voxels, record | cuts[0])]
    return _pair(voxels, record, cuts)


def region_of(voxels: np.ndarray, record: Record) -> Region:
    """One ear that is in memory, as `read_regions` would return it from a file.

    Args:
        voxels: An array with three axes.
        record: What is known of how it was cut. It needs no `image`.

    Example:
        regions = [region_of(voxels, record) for voxels, record in ct.cut_regions("scan/")]
    """
    if voxels.ndim != 3:
        raise InputError(f"one ear has three axes; got {voxels.shape}", _source(record))
    _check_layout(voxels.shape, voxels.dtype, _source(record))
    return _region(voxels, record)


def _source(record: Record) -> Source | None:
    return record.get("image") or record.get("case")


def _region(voxels: np.ndarray, record: Record) -> Region:
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise InputError("some voxels are NaN or infinite", _source(record))
    fields = {name: record[name] for name in _Geometry.__struct_fields__ if name in record}
    try:
        for name in {"spacing", "affine", "hu_range"} & set(fields):
            if isinstance(fields[name], str):  # a list that has been through a CSV table
                fields[name] = msgspec.json.decode(fields[name])
        known = msgspec.convert(fields, _Geometry, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"the region's record is wrong: {error}", _source(record)) from error
    return Region(
        voxels,
        record,
        spacing_mm=known.spacing,
        affine=None if known.affine is None else np.array(known.affine),
        mirrored=known.mirrored or known.mirror,
        side=known.side,
        hu_range=known.hu_range,
        aligned=known.aligned,
        center_on=known.center_on,
        slice_mm=known.slice_mm,
    )


def _pair(voxels: np.ndarray, record: Record, cuts: Sequence[Record]) -> list[Region]:
    """Both ears of a two-ear array, or the one that the record names."""
    if named := _region(voxels, record).side:
        index = SIDES.index(named)
        return [_region(voxels[index], record | cuts[index])]
    return [
        _region(ear, record | cut | {"case": f"{record['case']}:{side}", "side": side})
        for side, ear, cut in zip(SIDES, voxels, cuts, strict=True)
    ]


def _check_layout(shape: tuple[int, ...], dtype: np.dtype, path: Source | None) -> None:
    if not (len(shape) == 3 or (len(shape) == 4 and shape[0] == 2)) or 0 in shape:
        raise InputError(f"a region has three axes, or is a pair of such; got {shape}", path)
    if dtype.kind not in "iufb":
        raise InputError(f"voxels must be real numbers; got {dtype}", path)
    if math.prod(shape) > MAX_VOXELS:
        limit = f"over the limit of {MAX_VOXELS:,} voxels for a region"
        raise InputError(f"{shape} is {limit}; ct-roi cuts regions from a scan", path)


def _read_array(path: Path) -> tuple[np.ndarray, list[Record]]:
    """The voxels, and what the file says of how each ear was cut."""
    with parsing(".npy", path), _ONE_HEADER_AT_A_TIME:
        # Mapping never unpickles, and shows the shape before any memory is spent on it.
        mapped = np.lib.format.open_memmap(path, mode="r")
    _check_layout(mapped.shape, mapped.dtype, path)
    with path.open("rb") as file:
        file.seek(mapped.offset + mapped.nbytes)
        cuts = _read_note(file.read(_MAX_NOTE_BYTES), 1 if mapped.ndim == 3 else 2, path)
    return np.array(mapped, dtype=mapped.dtype.newbyteorder("="), order="C"), cuts


def _read_nifti(path: Path, reorient: bool) -> tuple[np.ndarray, list[Record]]:
    from nibabel import orientations

    image, affine = open_nifti(path)
    _check_layout(image.shape[:3], image.get_data_dtype(), path)
    voxels = np.concatenate(list(nifti_slabs(image, path)), axis=2)
    stored = orientations.io_orientation(image.affine)
    mirrored = image.header["intent_name"] == b"mirrored"
    (noted,) = _read_note(image.header["descrip"].item(), 1, path)
    if reorient and not noted.get("aligned"):  # the ear's axes may point any way in the patient
        wanted = orientations.axcodes2ornt("PRS" if mirrored else "PLS")
        turn = orientations.ornt_transform(stored, wanted)
        affine = affine @ orientations.inv_ornt_aff(turn, voxels.shape)
        voxels = orientations.apply_orientation(voxels, turn)
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0).round(5)
    header = {"spacing": spacing_mm.tolist(), "affine": affine.tolist(), "mirrored": bool(mirrored)}
    return np.ascontiguousarray(voxels), [noted | header]


def _note(records: Sequence[Record], names: Sequence[str]) -> bytes:
    """A line of JSON for each ear."""
    cuts = ({name: record[name] for name in names if name in record} for record in records)
    return _NOTE_MARK + b"".join(map(to_json, cuts))


def _read_note(note: bytes, ears: int, path: Path) -> list[Record]:
    """Each ear's fields; none, if the file was written without a note."""
    if not note.startswith(_NOTE_MARK):
        return [{}] * ears
    with parsing("region", path):
        cuts = msgspec.json.Decoder(Record).decode_lines(note.removeprefix(_NOTE_MARK))
        if len(cuts) != ears:
            raise ValueError("its note of how it was cut is damaged")
    return [{name: cut[name] for name in _ARRAY_NOTED if name in cut} for cut in cuts]


def array_bytes(voxels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, voxels, allow_pickle=False)
    return buffer.getvalue()


def region_bytes(name: Source, voxels: np.ndarray, *records: Record) -> bytes:
    """An ear in the format that a file name, or just its suffix, asks for.

    A `.npy` may hold a pair of ears, with a record for each or one for both.
    """
    if str(name).endswith(".npy"):
        each = (records[0], records[-1]) if voxels.ndim == 4 else records
        return array_bytes(voxels) + _note(each, _ARRAY_NOTED)
    (record,) = records
    note = _note(records, _NIFTI_NOTED).decode().strip()
    return nifti_bytes(name, voxels, np.array(record["affine"]), record["mirrored"], note)


def write_region(path: Source, voxels: np.ndarray, record: Record) -> Record:
    """Write one ear as `.npy` or NIfTI with its record beside it, and return that record."""
    record = record | {"image": str(Path(path).absolute())}
    # Both are complete before either appears, and the voxels never appear without their record.
    with write_whole(path) as partial, write_whole(record_path(path)) as beside:
        partial.write_bytes(region_bytes(path, voxels, record))
        beside.write_bytes(to_json(record | {"format_version": FORMAT_VERSION}))
    return record
