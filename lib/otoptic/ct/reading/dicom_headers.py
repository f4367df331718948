"""What a DICOM file's header says about each of its frames."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset

from otoptic.ct.reading.dicom_files import most_bytes, read_header
from otoptic.ct.reading.exports import Member
from otoptic.ct.scan import check_voxels

_PATIENT = ("PatientID", "PatientName", "PatientBirthDate", "StudyDate")
# Any of these may tell one acquisition, or one reconstruction of it, from another in a series.
_ACQUISITION = (
    *("AcquisitionNumber", "FrameAcquisitionNumber", "TemporalPositionIdentifier"),
    *("TemporalPositionIndex", "StackID", "ConvolutionKernel", "SliceThickness"),
)
_PLACE = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
_RESCALE = ("RescaleSlope", "RescaleIntercept")
_FRAME_OFFSETS = ("GridFrameOffsetVector", "SliceLocationVector")
_FRAME_STEPS = (*_FRAME_OFFSETS, "SpacingBetweenSlices")
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "CTReconstructionSequence",
    "FrameContentSequence",
)
_TAGS = [
    pydicom.tag.Tag(keyword)
    for keyword in (
        *(*_PATIENT, *_ACQUISITION, *_PLACE, *_RESCALE, *_FRAME_STEPS),
        *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SeriesNumber"),
        *("InstanceNumber", "Modality", "ImageType", "PixelPaddingValue", "PixelPaddingRangeLimit"),
        *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "BitsStored"),
        *("PixelRepresentation", "SharedFunctionalGroupsSequence"),
        "PerFrameFunctionalGroupsSequence",
    )
]
_PROJECTIONS = {"MIP", "MINIP", "MAX_IP", "MIN_IP", "MAXIMUM", "MINIMUM", "VRT"}
_THIN_MM = 1.5  # a projection through no more than this is as good as a slice
_MAX_FRAMES = 50_000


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
    """What the frames of one volume have exactly in common."""

    patient: tuple[str, ...] = field(repr=False)  # only ever compared, never shown
    study: str = field(repr=False)
    series_uid: str = field(repr=False)
    number: int
    modality: str
    kind: str  # original, derived, localizer, projection or colour
    shape: tuple[int, int]

    @property
    def visit(self) -> tuple[str, ...]:
        return (*self.patient, self.study)


@dataclass(frozen=True, eq=False)
class Frame:
    stack: Stack
    encoding: Encoding
    index: int  # within its file
    image_uid: str = field(repr=False)
    instance: int  # the count that runs through an acquisition
    acquisition: tuple[str, ...]
    origin_mm: tuple[float, ...] | None
    directions: tuple[float, ...] | None
    pixel_mm: tuple[float, ...] | None
    thickness_mm: float
    kernel: str
    slope: float
    intercept: float
    fault: str | None  # why its numbers cannot be used


def read_frames(member: Member) -> list[Frame]:
    """The frames of an image; none for any other file. A damaged header raises any error."""
    if not (found := read_header(member, _TAGS)):
        return []
    header, offset = found
    encoding, stack = _encoding(header, member, offset), _stack(header, member)
    shared = header.get("SharedFunctionalGroupsSequence") or []
    per_frame = (header.get("PerFrameFunctionalGroupsSequence") or [])[: encoding.frames]
    if per_frame:
        return [
            _frame(_flattened(header, *shared, groups), stack, encoding, index)
            for index, groups in enumerate(per_frame)
        ]
    tags = _flattened(header, *shared) if shared else header
    first = _frame(tags, stack, encoding, 0)
    return [first] if encoding.frames == 1 else _stepped(first, tags)


def _flattened(header: Dataset, *groups: Dataset) -> Dataset:
    """An enhanced file's tags for one frame, laid out as a single-frame file has them."""
    flat = Dataset()
    flat.update(header)
    for group in groups:
        for name in _GROUPS:
            for item in group.get(name) or []:
                flat.update(item)
    return flat


def _stepped(first: Frame, tags: Dataset) -> list[Frame]:
    """The frames of a plain multi-frame file, which places the first and gives the steps."""
    count = first.encoding.frames
    if count > _MAX_FRAMES:
        raise ValueError("no scan has so many frames")
    check_voxels((count, *first.stack.shape))
    if not (first.origin_mm and first.directions and first.pixel_mm) or first.fault:
        return [first]
    (step_mm,) = _numbers(tags, "SpacingBetweenSlices", 1) or (0,)
    # Slices may overlap, so a thickness is no step, unless it makes the voxels cubes.
    if not step_mm and math.isclose(first.thickness_mm, first.pixel_mm[0], rel_tol=0.01):
        step_mm = first.thickness_mm
    listed = (_numbers(tags, name, count) for name in _FRAME_OFFSETS)
    offsets_mm = next(filter(None, listed), None) or step_mm * np.arange(count)
    if not np.any(offsets_mm):
        cause = "the geometry is unknown: a multi-frame file has no valid SpacingBetweenSlices"
        return [replace(first, fault=_comma_fault(tags, _FRAME_STEPS) or cause)]
    normal = np.cross(first.directions[:3], first.directions[3:])
    origins_mm = first.origin_mm + np.outer(np.subtract(offsets_mm, offsets_mm[0]), normal)
    return [
        replace(first, index=index, instance=index, origin_mm=tuple(origin_mm))
        for index, origin_mm in enumerate(origins_mm.tolist())
    ]


def _encoding(header: Dataset, member: Member, offset: int) -> Encoding:
    implicit_vr = bool(header.original_encoding[0])
    plain = uid.ImplicitVRLittleEndian if implicit_vr else uid.ExplicitVRLittleEndian
    bits, signed = int(header.BitsAllocated), bool(header.get("PixelRepresentation"))
    limits = [header.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    padding = [value for value in limits if isinstance(value, int)]
    if signed:  # writers often give a negative padding value the unsigned type
        padding = [value - 2**16 if value >= 2**15 else value for value in padding]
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


def _stack(header: Dataset, member: Member) -> Stack:
    is_mri = "MR Image" in (header.file_meta.get("MediaStorageSOPClassUID") or uid.UID("")).name
    return Stack(
        patient=tuple(_text(header, name) for name in _PATIENT),
        # Anonymisers give everyone one name and date. Then the study, or the folder, must tell.
        study=_text(header, "StudyInstanceUID") or str(member.path.parent),
        series_uid=_text(header, "SeriesInstanceUID"),
        number=int(header.get("SeriesNumber") or 0),
        modality="MR" if is_mri else _text(header, "Modality") or "CT",
        kind=_kind(header),
        shape=(int(header.Rows), int(header.Columns)),
    )


def _frame(tags: Dataset, stack: Stack, encoding: Encoding, index: int) -> Frame:
    fault = _comma_fault(tags, (*_PLACE, *_RESCALE))
    slope, intercept = (0 if fault else float(_text(tags, name) or 0) for name in _RESCALE)
    (instance,) = _numbers(tags, "InstanceNumber", 1) or (0,)
    (thickness_mm,) = _numbers(tags, "SliceThickness", 1) or (0,)
    return Frame(
        stack=stack,
        encoding=encoding,
        index=index,
        image_uid=_text(tags, "SOPInstanceUID"),
        instance=index if encoding.frames > 1 else int(instance),
        acquisition=tuple(_text(tags, name) for name in _ACQUISITION),
        origin_mm=_numbers(tags, "ImagePositionPatient", 3),
        directions=_numbers(tags, "ImageOrientationPatient", 6),
        pixel_mm=_numbers(tags, "PixelSpacing", 2),
        thickness_mm=thickness_mm,
        kernel=_text(tags, "ConvolutionKernel").replace("\\", " "),
        slope=slope or 1,
        intercept=intercept,
        fault=fault,
    )


def _kind(header: Dataset) -> str:
    words = set(_text(header, "ImageType").split("\\"))
    if header.get("SamplesPerPixel", 1) != 1:
        return "colour"
    if "LOCALIZER" in words:
        return "localizer"
    (thickness_mm,) = _numbers(header, "SliceThickness", 1) or (0,)
    if words & _PROJECTIONS and thickness_mm > _THIN_MM:
        return "projection"
    return "derived" if "DERIVED" in words else "original"


def _comma_fault(tags: Dataset, names: tuple[str, ...]) -> str | None:
    if wrong := [name for name in names if "," in _text(tags, name)]:
        return f"{' and '.join(wrong)}: a decimal comma, where DICOM has a point; export it again"
    return None


def _text(tags: Dataset, name: str) -> str:
    """A tag as the file spells it. pydicom would refuse a number that is spelled wrongly."""
    element = tags.get_item(name)
    value: Any = None if element is None else element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    if isinstance(value, pydicom.multival.MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def _numbers(tags: Dataset, name: str, count: int) -> tuple[float, ...] | None:
    try:
        numbers = tuple(map(float, _text(tags, name).split("\\")))
    except ValueError:
        return None
    return numbers if len(numbers) == count and all(map(math.isfinite, numbers)) else None
