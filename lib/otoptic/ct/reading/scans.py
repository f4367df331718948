"""Opening a scan in any of its formats."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from otoptic.ct.reading.exports import open_export
from otoptic.ct.reading.stored import ReadOptions
from otoptic.ct.reading.volume_files import is_volume_file, read_volume_file
from otoptic.ct.scan import Scan
from otoptic.errors import OnError, Source
from otoptic.records import Record


@dataclass(frozen=True, eq=False)
class Offer:
    """A stack of slices that an export holds, not yet decoded."""

    load: Callable[[OnError], Scan]  # damaged slices go to its argument
    series: str | None = None
    visit: int | None = None  # only where the export holds several patients or visits
    voxel_mm: float = 0  # the side of a cube as large as its voxels, by the header
    derived: bool = False  # and so perhaps blurrier than its header says
    summary: str | None = None  # only where there were others to choose from
    warning: str | None = None  # about a better series that cannot be used


@contextmanager
def open_offers(
    path: Source, series: str | int | None, on_error: OnError, options: ReadOptions
) -> Iterator[list[Offer]]:
    """The usable stacks, the finest first; or just the series that is named."""
    if is_volume_file(Path(path)):
        yield [Offer(lambda _: read_volume_file(Path(path), options))]
        return
    from otoptic.ct.reading.dicom import find_series, load_series
    from otoptic.ct.reading.series import passed_over, rank_series

    with open_export(Path(path)) as members:
        found = find_series(members, path, on_error)
        several_visits = len({one.visit for one in found if not one.problem}) > 1
        yield [
            Offer(
                load=partial(load_series, one, path, options=options),
                series=one.name,
                visit=one.visit if several_visits else None,
                voxel_mm=one.voxel_mm,
                derived=one.stack.kind != "original",
                summary=f"{one}, one of {len(found)}" if len(found) > 1 else None,
                warning=passed_over(found, one) if series is None else None,
            )
            for one in rank_series(found, None if series is None else str(series))
        ]


def describe_series(path: Source, on_error: OnError, options: ReadOptions) -> list[Record]:
    """A record for each series, usable or not."""
    if is_volume_file(Path(path)):
        slices, *size = read_volume_file(Path(path), options).hu.shape
        return [{"series": None, "slices": slices, "size": size}]
    from otoptic.ct.reading.dicom import find_series

    with open_export(Path(path)) as members:
        return [series.describe() for series in find_series(members, path, on_error)]
