"""Parsing a DICOM file in bounded memory. pydicom alone would inflate a deflated one whole."""

import zlib
from collections.abc import Sequence
from io import BytesIO
from typing import BinaryIO

import pydicom
from pydicom import filereader, uid
from pydicom.dataset import Dataset, FileMetaDataset

from otoptic.ct.reading.exports import Member
from otoptic.errors import InputError
from otoptic.files import HEADER_BYTES, has_dicom_mark

MAX_HEADER_BYTES = 32 * 2**20  # all but the pixels; 5,000 enhanced frames take about 10 MiB

_PREFIX_BYTES = 2 * MAX_HEADER_BYTES  # enough to tell that a slice is over the limit
_FIRST_PIXEL_TAG = 0x7FE00008


def read_header(member: Member, tags: Sequence[int]) -> tuple[Dataset, int] | None:
    """An image's `tags`, and the offset from which to read its pixels. None for any other file."""
    with member.open() as file:
        start, size_bytes = file.read(HEADER_BYTES), member.size_bytes
        has_preamble = has_dicom_mark(start)
        # Old scanners write none, and begin with the first group of tags.
        if not has_preamble and start[:2] not in (b"\x02\x00", b"\x08\x00"):
            return None
        if size_bytes > _PREFIX_BYTES:
            file = BytesIO(start + file.read(_PREFIX_BYTES))
        file.seek(len(start) if has_preamble else 0)
        meta = filereader.read_dataset(file, False, True, stop_when=lambda t, *_: t.group != 2)
        kind = meta.get("MediaStorageSOPClassUID") or uid.UID("")
        if kind.keyword and "Image Storage" not in kind.name:  # a DICOMDIR, a dose report
            return None
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            offset, content = file.tell(), inflate(file, _PREFIX_BYTES)
            header, size_bytes = _parse_inflated(content, meta, tags), max(size_bytes, len(content))
        else:
            file.seek(0)
            header = pydicom.dcmread(
                file, stop_before_pixels=True, force=True, specific_tags=[*tags]
            )
            offset = file.tell()
    if "Rows" not in header:
        if kind.keyword:
            raise ValueError("the header is cut short")
        return None
    if size_bytes > most_bytes(header):
        limit = f"{MAX_HEADER_BYTES >> 20} MiB"
        raise InputError(f"{member.path.name} holds over the limit of {limit} besides its pixels")
    return header, offset


def most_bytes(header: Dataset) -> int:
    """The largest that a file with this header may be, once inflated."""
    bits = header.Rows * header.Columns * header.get("SamplesPerPixel", 1) * header.BitsAllocated
    # Twice the pixels' size, since compression makes noise larger.
    return MAX_HEADER_BYTES + 2 * int(header.get("NumberOfFrames") or 1) * bits // 8


def inflate(file: BinaryIO, limit_bytes: int) -> bytes:
    """The start of a deflated stream."""
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), limit_bytes)


def _parse_inflated(content: bytes, meta: Dataset, tags: Sequence[int]) -> Dataset:
    header = filereader.read_dataset(
        BytesIO(content),
        is_implicit_VR=False,
        is_little_endian=True,
        stop_when=lambda tag, *_: not 0 < tag < _FIRST_PIXEL_TAG,
        specific_tags=[*tags],
    )
    header.file_meta = FileMetaDataset(meta)
    return header
