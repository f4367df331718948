"""Opening a scan in any of its formats."""

import logging
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from otoptic.ct.reading.exports import open_export
from otoptic.ct.reading.volume_files import is_volume_file, read_volume_file
from otoptic.ct.scan import Scan
from otoptic.errors import InputError, OnError, Source, raise_error, reporting
from otoptic.records import Record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    scan: Scan
    series: str | None = None
    visit: int | None = None  # only where the export holds several patients or visits


def read_scan(
    path: Source, series: str | int | None = None, on_error: OnError = raise_error
) -> Scan:
    """Read a DICOM folder, DICOMDIR, zip or multi-frame file, or a NIfTI or NRRD file.

    Of several series, the thinnest original axial one is taken unless `series` names another.
    Damaged DICOM files go to `on_error`; if it returns, the scan is read without them.
    """
    with reporting(path), closing(read_scans(path, series, on_error)) as scans:
        return next(scans).scan


def read_scans(
    path: Source, series: str | int | None, on_error: OnError, threads: int | None = None
) -> Generator[Reading, None, None]:
    """The best series; then, only if asked for, others that are as good."""
    if is_volume_file(Path(path)):
        yield Reading(_in_hounsfield_units(read_volume_file(Path(path))))
        return
    from otoptic.ct.reading.dicom import find_series, load_series
    from otoptic.ct.reading.series import choose

    with open_export(Path(path)) as members:
        found = find_series(members, path, on_error)
        visits = {one.visit for one in found if not one.problem}
        for chosen in choose(found, None if series is None else str(series)):
            if len(found) > 1:
                log.info("%s: using %s, one of %d (see --list)", path, chosen, len(found))
            scan = _in_hounsfield_units(load_series(chosen, path, on_error, threads))
            yield Reading(scan, chosen.name, chosen.visit if len(visits) > 1 else None)


def list_series(path: Source, on_error: OnError = raise_error) -> list[Record]:
    """What an export holds. `chosen` marks the series that is read by default."""
    with reporting(path):
        if is_volume_file(Path(path)):
            slices, *size = read_volume_file(Path(path)).hu.shape
            return [{"series": None, "slices": slices, "size": size, "chosen": True}]
        from otoptic.ct.reading.dicom import find_series
        from otoptic.ct.reading.series import choose

        with open_export(Path(path)) as members:
            found = find_series(members, path, on_error)
    try:
        default = choose(found)[0]
    except InputError:
        default = None
    return [series.describe() | {"chosen": series is default} for series in found]


def _in_hounsfield_units(scan: Scan) -> Scan:
    """Refuse MRI, and CT that lost its intercept: NIfTI and NRRD do not name a modality."""
    sample = scan.hu[::2, ::8, ::8]

    def share(low_hu: int) -> float:
        """Of a band of 120 HU, without the top value, at which a window may have clipped."""
        return float(((sample > low_hu) & (sample < min(low_hu + 120, sample.max()))).mean())

    if sample.min() > -200 and (share(0) < 0.2 or share(1000) > 0.1 or sample.min() == 0):
        values = f"{scan.hu.min()} to {scan.hu.max()}"
        raise InputError(f"not CT in Hounsfield units: values run from {values}, with no air")
    # Negative padding can pass for air. Soft tissue is a sharp peak, which bone never is.
    if share(990) > max(0.02, 4 * share(700), 4 * share(1250)) and share(-700) < share(990) / 50:
        raise InputError("not CT in Hounsfield units: soft tissue is near 1000, and should be 40")
    return scan
