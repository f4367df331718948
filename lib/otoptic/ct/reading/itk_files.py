"""NRRD and MetaImage through SimpleITK, and what it leaves unchecked.

It takes every length for millimetres, supplies an orientation where the header has none, and
returns whatever a damaged compressed MetaImage inflates to.
"""

import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.errors import InputError, parsing
from otoptic.files import NRRD_SUFFIXES
from otoptic.nifti import MAX_HEADER_BYTES, check_affine

_UNITS_MM = {
    **dict.fromkeys(("", "?", "mm", "millimeter", "millimetre"), 1),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10),
    **dict.fromkeys(("m", "meter", "metre"), 1000),
    **dict.fromkeys(("um", "\u00b5m", "\u03bcm", "micron", "micrometer", "micrometre"), 0.001),
}
_CHUNK_BYTES = 2**14  # inflates to 16 MiB at most


def open_itk(path: Path) -> tuple[tuple[int, ...], np.ndarray, Iterator[np.ndarray]]:
    """A volume's size and its affine to LPS mm, and its planes, which are read when asked for."""
    import SimpleITK

    is_nrrd = path.suffix.lower() in NRRD_SUFFIXES
    fields, header_bytes = _header_fields(path, ":" if is_nrrd else "=")
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    _check_header(fields, is_nrrd, path)
    try:
        reader.ReadImageInformation()
    except RuntimeError:  # its message quotes the header, which may hold a name
        raise InputError("the header is damaged") from None
    if is_nrrd and reader.GetMetaData("NRRD_space") != "left-posterior-superior":  # RAS is turned
        raise InputError("the header has no orientation, so left and right are unknown")
    if len(shape := reader.GetSize()) != 3:
        raise InputError(f"expected one three-dimensional volume; got {shape}")
    steps = np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    affine = _units_mm(fields)[:, None] * np.column_stack([steps, reader.GetOrigin()])
    check_affine(affine, path)

    def planes() -> Iterator[np.ndarray]:
        if not is_nrrd:
            _check_meta_data(reader, fields, path, header_bytes)
        try:
            image = reader.Execute()
        except RuntimeError:
            raise InputError("the voxels are damaged or cut short, or overfill memory") from None
        for plane in SimpleITK.GetArrayViewFromImage(image):
            yield plane.copy()  # the view dies with the image

    return shape, affine, planes()


def _header_fields(path: Path, separator: str) -> tuple[dict[str, str], int]:
    """The fields, by names in lower case without spaces; and the header's length in bytes."""
    fields = {}
    with path.open("rb") as file:
        while file.tell() < MAX_HEADER_BYTES and "elementdatafile" not in fields:
            line = file.readline(MAX_HEADER_BYTES).decode(errors="replace")
            if not line or (separator == ":" and not line.strip()):
                break
            name, _, value = line.partition(separator)
            fields[name.lower().replace(" ", "")] = value.strip()
        return fields, file.tell()


def _check_header(fields: dict[str, str], is_nrrd: bool, path: Path) -> None:
    if not {"sizes", "dimsize"} & set(fields):
        raise InputError(f"not a readable {'NRRD' if is_nrrd else 'MetaImage'} file")
    if is_nrrd:
        oriented = {"space", "spacedirections"} <= set(fields)
    else:
        oriented = bool({"transformmatrix", "orientation", "rotation"} & set(fields))
    if not oriented:
        raise InputError("the header has no orientation, so left and right are unknown")
    if not is_nrrd and not {"elementspacing", "elementsize"} & set(fields):
        raise InputError("the geometry is unknown: no ElementSpacing")
    if fields.get("encoding") in ("bzip2", "bz2"):
        raise InputError("NRRD compressed with bzip2 is not supported; save it with gzip")
    if (data := _data_file(fields, path)) and not data.is_file():
        raise InputError("the data file that the header names is missing")


def _data_file(fields: dict[str, str], path: Path) -> Path | None:
    """The file that holds the voxels, or None if each slice has its own."""
    name = fields.get("datafile") or fields.get("elementdatafile") or "LOCAL"
    if name.startswith("LIST") or "%" in name:
        return None
    return path if name.upper() == "LOCAL" else path.parent / name


def _units_mm(fields: dict[str, str]) -> np.ndarray:
    """The length of the header's unit along x, y and z."""
    names = re.findall(r'"(.*?)"', fields.get("spaceunits", ""))
    names = names or [fields.get("distanceunits", "")] * 3
    lengths = [_UNITS_MM.get(name.lower().removesuffix("s"), 0) for name in names]
    if not all(lengths):
        raise InputError("the header's units of length are none of m, cm, mm and um")
    return np.array(lengths)


def _check_meta_data(reader: Any, fields: dict[str, str], path: Path, header_bytes: int) -> None:
    """Refuse a MetaImage whose voxels are cut short, or fail their checksum."""
    import SimpleITK

    if not (data := _data_file(fields, path)):
        return
    voxel_bytes = SimpleITK.Image([1, 1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    wanted = math.prod(reader.GetSize()) * voxel_bytes * reader.GetNumberOfComponents()
    start = header_bytes if data == path else 0
    whole = data.stat().st_size - start >= wanted
    if fields.get("compresseddata", "").lower() == "true":
        stream, found = zlib.decompressobj(32 + zlib.MAX_WBITS), 0  # zlib or gzip
        with parsing("MetaImage", path), data.open("rb") as file:
            file.seek(start)
            while found <= wanted and not stream.eof and (chunk := file.read(_CHUNK_BYTES)):
                found += len(stream.decompress(chunk))
        whole = stream.eof and found == wanted
    if not whole:
        raise InputError("the voxels are damaged or cut short")
