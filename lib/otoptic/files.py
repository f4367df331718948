"""Finding input files, and writing output files whole and under safe names."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from otoptic.errors import Source

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"),
    *(".heic", ".heif", ".hif", ".avif", ".dcm", ".dicom"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".flv", ".3gp", ".ogv"),
    *(".vob", ".m2v", ".dv", ".mxf", ".h264", ".hevc", ".mjpeg", ".mjpg"),
)
# These may also be stills, or previews of another file.
ANIMATION_SUFFIXES = (".gif", ".webp", ".dcm", ".dicom")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")  # NIfTI as a header and an image
NRRD_SUFFIXES = (".nrrd", ".nhdr")
ITK_SUFFIXES = (*NRRD_SUFFIXES, ".mha", ".mhd")
SCAN_SUFFIXES = (*NIFTI_SUFFIXES, *ITK_SUFFIXES, ".hdr", ".hdr.gz", ".zip")
REGION_SUFFIXES = (".npy", *NIFTI_SUFFIXES)
INPUT_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *VIDEO_SUFFIXES,
    *ANIMATION_SUFFIXES,
    *SCAN_SUFFIXES,
    *PAIR_SUFFIXES,
    *REGION_SUFFIXES,
)

HEADER_BYTES = 132  # enough to tell a file's format: DICOM's mark follows a preamble of 128
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def is_visible(name: str) -> bool:
    """False for what operating systems leave in folders: `._x.mp4`, `.DS_Store`, `Thumbs.db`."""
    return not name.startswith(".") and name.lower() not in _SYSTEM_FILES


def has_dicom_mark(header: bytes) -> bool:
    """Whether a file that starts with these HEADER_BYTES says that it is DICOM."""
    return header[128:HEADER_BYTES] == b"DICM"


def natural_key(name: Source) -> list[str | int]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"([0-9]+)", os.fspath(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def visible_files(folder: Source, suffixes: Collection[str] | None = None) -> list[Path]:
    """The files at any depth below a folder, in natural order. Suffixes match in any case."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if is_visible(name) and not _loops(parent, name)]
        found += [Path(parent, name) for name in names if is_visible(name)]
    if suffixes is not None:
        found = [path for path in found if path.name.lower().endswith(tuple(suffixes))]
    return sorted(found, key=natural_key)


def _loops(parent: str, name: str) -> bool:
    """Whether this is a link back to a folder on the way to it."""
    link = Path(parent, name).absolute()
    return link.is_symlink() and any(map(link.samefile, link.parents))


def _raise(error: OSError) -> None:
    raise error


def content_hash(path: Source) -> str:
    """What identifies a file whatever its name."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def output_stem(case: str, source: Source = "") -> str:
    """A file name for a case's output: its last part, made harmless, then a hash.

    The hash keeps `a/p01` from `b/p01` and, given the file the case was read from, `p01.mp4`
    from `p01.avi`, without knowing what else is written to the folder.
    """
    readable = re.sub(r"[^\w-]+", "_", Path(case).name)[-48:].strip("_-") or "case"
    digest = hashlib.sha256(os.fsencode(f"{case}\0{source}")).hexdigest()[:10]
    return f"{readable}-{digest}"


@contextmanager
def write_whole(path: Source) -> Iterator[Path]:
    """Yield a hidden path to write a file or a folder to, and rename it to `path` on success."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    # The real name comes last because libraries choose a format by the extension.
    partial = final.with_name(f".partial-{os.urandom(4).hex()}-{final.name}")
    try:
        yield partial
        partial.replace(final)
    except OSError as error:
        if error.filename in (None, os.fspath(partial)):
            error.filename = os.fspath(final)
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Source, content: bytes) -> Path:
    """Write a file whole, and return its absolute path."""
    with write_whole(path) as partial:
        partial.write_bytes(content)
    return Path(path).absolute()
