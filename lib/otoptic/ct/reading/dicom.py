"""From a DICOM export's files to its series, and from a series to a scan."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from otoptic.ct.reading.dicom_headers import Encoding, Frame, read_frames
from otoptic.ct.reading.dicom_pixels import is_available, stored_frames
from otoptic.ct.reading.exports import Member
from otoptic.ct.reading.series import Series, group_series
from otoptic.ct.reading.stored import ReadOptions, StoredSlice, fill_hu, parked
from otoptic.ct.scan import Scan, check_voxels, empty_hu, standardised
from otoptic.errors import InputError, OnError, Source, some
from otoptic.files import SCAN_SUFFIXES
from otoptic.parallel import ordered_map

log = logging.getLogger(__name__)

INTERLEAVED_SHARE = 0.8  # noise alone gives 1, and anatomy more
INTERLEAVED_SLICES = 8  # in a row


def find_series(members: Sequence[Member], source: Source, on_error: OnError) -> list[Series]:
    frames, damaged = [], []
    for member in members:
        try:
            frames += read_frames(member)
        except (InputError, PermissionError):
            raise
        except Exception:  # pydicom meets damage with errors of any class, which may quote a name
            damaged.append(member.path.name)
    if not frames:
        raise InputError(f"no DICOM images ({_why_none(members, damaged)})")
    _report(damaged, source, on_error)
    return group_series(frames)


def _why_none(members: Sequence[Member], damaged: Sequence[str]) -> str:
    if damaged:
        return f"damaged: {some(damaged)}"
    names = (member.path.name for member in members)
    if scans := [name for name in names if name.lower().endswith(SCAN_SUFFIXES)]:
        return f"name the scans inside it one by one: {some(scans, 3)}"
    return "a scan is a DICOM folder or zip, or a NIfTI, NRRD or MetaImage file"


def load_series(series: Series, source: Source, on_error: OnError, options: ReadOptions) -> Scan:
    """Decode a series. A slice that cannot be read goes to `on_error`, and is left out."""
    for syntax in {frame.encoding.syntax for frame in series.frames}:
        if not is_available(syntax):
            raise InputError(
                f"the transfer syntax {syntax.name} is not supported; export the scan uncompressed"
            )
    places = series.places
    hu = empty_hu((len(places), *series.stack.shape))
    read: dict[int, tuple[Frame, StoredSlice]] = {}
    damaged = []
    for copy in range(max(map(len, places))):
        wanted = {k: at[copy] for k, at in enumerate(places) if k not in read and copy < len(at)}
        decoded = _decode(wanted, hu, options.threads)
        read |= {k: (wanted[k], stored) for k, stored in decoded.items()}
        damaged += [wanted[k].encoding.member.path.name for k in wanted if k not in decoded]
    if len(read) < max(2, len(places) / 2):
        raise InputError(f"the pixels are damaged in {some(dict.fromkeys(damaged))}")
    _report(list(dict.fromkeys(damaged)), source, on_error)
    frames, slices = zip(*(read[k] for k in sorted(read)), strict=True)
    across, down = np.reshape(np.array(frames[0].directions), (2, 3))
    row_mm, column_mm = np.array(frames[0].pixel_mm)
    origins = np.array([frame.origin_mm for frame in frames])
    hu = hu[: len(frames)]
    scan = standardised(Scan(hu, origins, down * row_mm, across * column_mm, series.thickness_mm))
    grey_values = fill_hu(hu, slices, row_mm, options)
    _refuse_if_interleaved(hu)
    return replace(scan, grey_values=grey_values)


def _decode(
    frames: dict[int, Frame], hu: np.ndarray, threads: int | None
) -> dict[int, StoredSlice]:
    """Those of the frames that can be decoded, parked in `hu`. Each file is read once."""
    by_file: dict[Encoding, dict[int, int]] = defaultdict(dict)
    for place, frame in frames.items():
        by_file[frame.encoding][frame.index] = place
    check_voxels((sum(encoding.frames for encoding in by_file), *hu.shape[1:]))

    def decode_file(encoding: Encoding) -> dict[int, StoredSlice]:
        decoded = {}
        try:
            for index, pixels in enumerate(stored_frames(encoding, hu.shape[1:])):
                if (place := by_file[encoding].get(index)) is not None:
                    rescale = frames[place].slope, frames[place].intercept
                    pixels = parked(pixels, hu[place])
                    decoded[place] = StoredSlice(pixels, *rescale, encoding.padding)
        except MemoryError:
            raise InputError(f"no memory is left to decode {encoding.member.path.name}") from None
        except Exception:  # each codec has errors of its own
            log.debug("%s cannot be decoded", encoding.member.path.name, exc_info=True)
        return decoded

    return dict(item for one in ordered_map(decode_file, by_file, threads) for item in one.items())


def _refuse_if_interleaved(hu: np.ndarray) -> None:
    """In one acquisition, a slice is more like its neighbour than like the next but one."""
    step = max(1, hu.shape[1] // 32)
    sample = hu[:, ::step, ::step].astype(np.float32)
    to_next, past_next = (np.abs(sample[by:] - sample[:-by]).mean(axis=(1, 2)) for by in (1, 2))
    zigzag = past_next < INTERLEAVED_SHARE * np.minimum(to_next[:-1], to_next[1:])
    if any(
        alternate and len(list(run)) >= INTERLEAVED_SLICES for alternate, run in groupby(zigzag)
    ):
        raise InputError(
            "the slices alternate between two acquisitions, and no tag tells which is which; "
            "export each acquisition as a series of its own"
        )


def _report(damaged: Sequence[str], source: Source, on_error: OnError) -> None:
    if damaged:
        on_error(InputError(f"damaged files cannot be used: {some(damaged)}", source))
