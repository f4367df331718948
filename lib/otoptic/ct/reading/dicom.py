"""From a DICOM export's files to its series, and from a series to a scan."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from otoptic.ct.reading.dicom_headers import Encoding, Frame, read_frames
from otoptic.ct.reading.dicom_pixels import frame_reader
from otoptic.ct.reading.exports import Member
from otoptic.ct.reading.series import Series, group_series
from otoptic.ct.reading.volume_files import SUFFIXES
from otoptic.ct.scan import Scan, check_voxels, empty_hu, standardised
from otoptic.errors import InputError, OnError, Source, some
from otoptic.parallel import ordered_map

log = logging.getLogger(__name__)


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
    if scans := [name for name in names if name.lower().endswith((".zip", *SUFFIXES))]:
        return f"name the scans inside it one by one: {some(scans, 3)}"
    return "a scan is a DICOM folder or zip, or a NIfTI or NRRD file"


def load_series(
    series: Series, source: Source, on_error: OnError, threads: int | None = None
) -> Scan:
    """Decode a series. A slice that cannot be read goes to `on_error`, and is left out."""
    places = series.places
    hu = empty_hu((len(places), *series.stack.shape))
    read: dict[int, Frame] = {}
    damaged = []
    for copy in range(max(map(len, places))):
        wanted = {k: at[copy] for k, at in enumerate(places) if k not in read and copy < len(at)}
        failed = _decode(wanted, hu, threads)
        read |= {k: frame for k, frame in wanted.items() if k not in failed}
        damaged += [wanted[k].encoding.member.path.name for k in sorted(failed)]
    if len(read) < max(2, len(places) / 2):
        raise InputError(f"the pixels are damaged in {some(dict.fromkeys(damaged))}")
    _report(list(dict.fromkeys(damaged)), source, on_error)
    kept = sorted(read)
    for target, k in enumerate(kept):
        if target != k:
            hu[target] = hu[k]
    first = read[kept[0]]
    across, down = np.reshape(np.array(first.directions), (2, 3))
    row_mm, column_mm = np.array(first.pixel_mm)
    origins = np.array([read[k].origin_mm for k in kept])
    scan = Scan(hu[: len(kept)], origins, down * row_mm, across * column_mm, series.thickness_mm)
    return standardised(scan)


def _decode(frames: dict[int, Frame], hu: np.ndarray, threads: int | None) -> set[int]:
    """Fill `hu` at the frames' indices, reading each file once. Returns the indices that failed."""
    by_file: dict[Encoding, list[int]] = defaultdict(list)
    for k, frame in frames.items():
        by_file[frame.encoding].append(k)
    check_voxels((sum(encoding.frames for encoding in by_file), *hu.shape[1:]))

    def decode_file(encoding: Encoding) -> list[int]:
        remaining = by_file[encoding]
        try:
            reader = frame_reader(encoding, hu.shape[1:])
            while remaining:
                hu[remaining[-1]] = reader(frames[remaining[-1]])
                remaining.pop()
        except InputError:
            raise
        except MemoryError:
            raise InputError(f"no memory is left to decode {encoding.member.path.name}") from None
        except Exception:  # each codec has errors of its own
            log.debug("%s cannot be decoded", encoding.member.path.name, exc_info=True)
        return remaining

    return {k for failed in ordered_map(decode_file, by_file, threads) for k in failed}


def _report(damaged: Sequence[str], source: Source, on_error: OnError) -> None:
    if damaged:
        on_error(InputError(f"damaged files cannot be used: {some(damaged)}", source))
