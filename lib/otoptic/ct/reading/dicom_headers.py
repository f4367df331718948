"""What a DICOM file's header says about each of its frames."""

import math
from dataclasses import dataclass, field
from typing import Any

import pydicom
from pydicom import uid
from pydicom.dataset import Dataset

from otoptic.ct.reading.dicom_files import most_bytes, read_header
from otoptic.ct.reading.exports import Member

_VISIT = ("PatientID", "PatientName", "PatientBirthDate", "StudyDate")
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "CTReconstructionSequence",
)
_TAGS = [
    pydicom.tag.Tag(keyword)
    for keyword in (
        *_VISIT,
        *"""StudyInstanceUID SeriesInstanceUID SeriesNumber AcquisitionNumber InstanceNumber
        Modality ImageType ConvolutionKernel ImagePositionPatient ImageOrientationPatient
        PixelSpacing SliceThickness RescaleSlope RescaleIntercept PixelPaddingValue
        PixelPaddingRangeLimit Rows Columns NumberOfFrames SamplesPerPixel BitsAllocated
        BitsStored PixelRepresentation SharedFunctionalGroupsSequence
        PerFrameFunctionalGroupsSequence""".split(),  # noqa: SIM905
    )
]


@dataclass(frozen=True, eq=False)
class Encoding:
    """How one file stores its pixels."""

    member: Member
    offset: int  # where the header ends, or else the deflated part begins
    most_bytes: int
    syntax: uid.UID
    implicit_vr: bool
    frames: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    padding: tuple[int, int] | None  # the stored values, inclusive, that are not tissue


@dataclass(frozen=True)
class Stack:
    """What the frames of one volume have in common."""

    visit: tuple[str, ...] = field(repr=False)  # only ever compared, never shown
    series_uid: str = field(repr=False)
    number: int
    modality: str
    kind: str  # original, derived, localizer or colour
    shape: tuple[int, int]
    directions: tuple[float, ...] | None  # rounded, as scanners vary in the last digits
    pixel_mm: tuple[float, ...] | None


@dataclass(frozen=True)
class Frame:
    stack: Stack
    encoding: Encoding
    index: int
    order: tuple[int, int]  # acquisition and instance: which of two copies is kept
    origin_mm: tuple[float, ...] | None
    directions: tuple[float, ...] | None
    pixel_mm: tuple[float, ...] | None
    thickness_mm: float
    kernel: str
    slope: float
    intercept: float


def read_frames(member: Member) -> list[Frame]:
    """The frames of an image; none for any other file. A damaged header raises any error."""
    if not (found := read_header(member, _TAGS)):
        return []
    header, offset = found
    encoding = _encoding(header, member, offset)
    if "PerFrameFunctionalGroupsSequence" not in header:
        return [_frame(header, header, encoding, 0)]
    shared = header.get("SharedFunctionalGroupsSequence") or []
    return [
        _frame(header, _flattened(header, *shared, groups), encoding, index)
        for index, groups in enumerate(header.PerFrameFunctionalGroupsSequence[: encoding.frames])
    ]


def _flattened(header: Dataset, *groups: Dataset) -> Dataset:
    """An enhanced file's tags for one frame, laid out as a single-frame file has them."""
    flat = Dataset()
    for item in (header, *(i for group in groups for n in _GROUPS for i in group.get(n) or [])):
        flat.update(item)
    return flat


def _encoding(header: Dataset, member: Member, offset: int) -> Encoding:
    implicit_vr = bool(header.original_encoding[0])
    plain = uid.ImplicitVRLittleEndian if implicit_vr else uid.ExplicitVRLittleEndian
    bits, signed = int(header.BitsAllocated), bool(header.PixelRepresentation)
    limits = [header.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers often give a negative padding value the unsigned type.
    padding = [v - 2**16 * (signed and v >= 2**15) for v in limits if isinstance(v, int)]
    return Encoding(
        member=member,
        offset=offset,
        most_bytes=most_bytes(header),
        syntax=header.file_meta.get("TransferSyntaxUID", plain),
        implicit_vr=implicit_vr,
        frames=int(header.get("NumberOfFrames") or 1),
        bits_allocated=bits,
        bits_stored=int(header.get("BitsStored") or bits),
        signed=signed,
        padding=(min(padding), max(padding)) if padding else None,
    )


def _frame(header: Dataset, tags: Dataset, encoding: Encoding, index: int) -> Frame:
    directions = _numbers(tags, "ImageOrientationPatient", 6)
    pixel_mm = _numbers(tags, "PixelSpacing", 2)
    visit = [str(header.get(name) or "") for name in _VISIT]
    # Anonymisers give everyone the same name and date. Then the study, or the folder, must tell.
    visit.append(str(header.get("StudyInstanceUID") or encoding.member.path.parent))
    stack = Stack(
        visit=tuple(visit),
        series_uid=str(header.get("SeriesInstanceUID")),
        number=int(header.get("SeriesNumber") or 0),
        modality=str(header.get("Modality") or "CT"),
        kind=_kind(header),
        shape=(int(header.Rows), int(header.Columns)),
        directions=directions and tuple(round(value, 3) for value in directions),
        pixel_mm=pixel_mm and tuple(round(value, 4) for value in pixel_mm),
    )
    return Frame(
        stack=stack,
        encoding=encoding,
        index=index,
        order=(int(header.get("AcquisitionNumber") or 0), int(header.get("InstanceNumber") or 0)),
        origin_mm=_numbers(tags, "ImagePositionPatient", 3),
        directions=directions,
        pixel_mm=pixel_mm,
        thickness_mm=(_numbers(tags, "SliceThickness", 1) or (0,))[0],
        kernel=" ".join(_values(tags.get("ConvolutionKernel"))),
        slope=float(tags.get("RescaleSlope") or 1),
        intercept=float(tags.get("RescaleIntercept") or 0),
    )


def _kind(header: Dataset) -> str:
    words = _values(header.get("ImageType"))
    if header.get("SamplesPerPixel", 1) != 1:
        return "colour"
    return "localizer" if "LOCALIZER" in words else "derived" if "DERIVED" in words else "original"


def _values(value: Any) -> list[Any]:
    if isinstance(value, pydicom.multival.MultiValue):
        return list(value)
    return [] if value in (None, "") else [value]


def _numbers(tags: Dataset, name: str, count: int) -> tuple[float, ...] | None:
    numbers = tuple(map(float, _values(tags.get(name))))
    return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else None
