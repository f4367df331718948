"""A scan by its path: the series that it holds, and the best of them as voxels."""

from contextlib import suppress

from otoptic.ct.choosing import choose
from otoptic.ct.ears import Ear
from otoptic.ct.locating.locator import ears_if_any
from otoptic.ct.reading.scans import describe_series, open_offers
from otoptic.ct.reading.stored import ReadOptions
from otoptic.ct.scan import Scan
from otoptic.errors import InputError, OnError, Source, raise_error, reporting
from otoptic.records import Record
from otoptic.regions import SIDES


def read_scan(
    path: Source, series: str | int | None = None, on_error: OnError = raise_error
) -> Scan:
    """Read a scan into Hounsfield units.

    Args:
        path: A DICOM folder, DICOMDIR, zip or multi-frame file, or a NIfTI, NRRD or MetaImage file.
        series: A name from `list_series`. By default, the series that shows the right ear best;
            failing that, the left one; and failing that, the one with the finest voxels.
        on_error: Gets the damaged DICOM files. If it returns, the scan is read without them.

    Example:
        scan = read_scan("export.zip", series=3)
        print(scan.hu.shape, scan.grey_values)
    """
    with reporting(path), open_offers(path, series, on_error, ReadOptions()) as offers:

        def locate(scan: Scan) -> dict[str, Ear]:
            return ears_if_any(scan) if len(offers) > 1 else {}

        choices = choose(offers, SIDES, locate, path, on_error)
    chosen = [choices.by_side[side] for side in SIDES if side in choices.by_side]
    return (chosen or choices.fallbacks)[0].scan


def list_series(path: Source, on_error: OnError = raise_error) -> list[Record]:
    """A record for each series of an export. `chosen` marks those that ears are cut from.

    Args:
        path: As for `read_scan`.
        on_error: Gets the files whose headers are damaged.

    Example:
        for series in list_series("export.zip"):
            print(series["series"], series["step_mm"], series["problem"])
    """
    with reporting(path):
        listed = describe_series(path, on_error, ReadOptions())
        chosen = [one["series"] for one in listed if not one.get("problem")]
        if len(chosen) > 1:
            chosen = _chosen_series(path)
    return [one | {"chosen": one["series"] in chosen} for one in listed]


def _chosen_series(path: Source) -> list[str | None]:
    def ignore(error: InputError) -> None:
        """The listing is of headers, whose damage has been reported."""

    with suppress(InputError), open_offers(path, None, ignore, ReadOptions()) as offers:
        choices = choose(offers, SIDES, ears_if_any, path, ignore)
        return [one.offer.series for one in choices.by_side.values() or choices.fallbacks[:1]]
    return []
