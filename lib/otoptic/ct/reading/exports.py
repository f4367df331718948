"""The files of a DICOM export, whether it is a folder, a DICOMDIR, a zip or one file."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from otoptic.errors import InputError, parsing
from otoptic.files import is_visible, visible_files

MAX_FILES = 50_000
MAX_ZIP_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Member:
    path: Path  # messages give only its name: a folder inside a zip may be named after the patient
    size_bytes: int
    open: Callable[[], Any]  # gives a binary file that can seek


@contextmanager
def open_export(path: Path) -> Iterator[list[Member]]:
    """Yield the export's files. A zip is read in place: nothing is unpacked to disk."""
    if path.suffix.lower() == ".zip" and not path.is_dir():
        with parsing("zip", path):
            archive = zipfile.ZipFile(path)
        with archive:
            yield _within_limit(_zip_members(archive))
        return
    path.stat()
    # A DICOMDIR is often out of date, or names its files in another case: look at the files.
    root = path.parent if path.name.upper() == "DICOMDIR" else path
    files = [file for file in visible_files(root) if file.is_file()] if root.is_dir() else [root]
    yield _within_limit([Member(f, f.stat().st_size, partial(f.open, "rb")) for f in files])


def _zip_members(archive: zipfile.ZipFile) -> list[Member]:
    entries = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir()
        and all(is_visible(part) or part == ".." for part in Path(entry.filename).parts)
    ]
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError("the zip has a password; unpack it first")
    if sum(entry.file_size for entry in entries) > MAX_ZIP_BYTES:
        raise InputError(f"the zip expands to over the limit of {MAX_ZIP_BYTES >> 30} GiB")
    return [Member(Path(e.filename), e.file_size, partial(archive.open, e)) for e in entries]


def _within_limit(members: list[Member]) -> list[Member]:
    if len(members) > MAX_FILES:
        raise InputError(f"{len(members):,} files is over the limit of {MAX_FILES:,} for a scan")
    return members
