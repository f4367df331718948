"""Telling whether a file has changed, by what it holds rather than by its date."""

import hashlib
from contextlib import suppress
from pathlib import Path

import orjson

from otoptic.files import content_hash, visible_files, write_bytes

_HEADERS = (".mhd", ".nhdr", ".hdr")  # their voxels are in another file of the same stem


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:20]


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return visible_files(path)
    if path.suffix.lower() in _HEADERS:
        return sorted(
            each for each in path.parent.iterdir() if each.name.startswith(f"{path.stem}.")
        )
    return [path]


class Contents:
    """Hashes of files, kept between runs. A file is read again whenever its inode has changed,
    which no copy, move or restoring of dates can hide."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._known: dict[str, list] = {}
        with suppress(FileNotFoundError, orjson.JSONDecodeError):
            self._known = orjson.loads(store.read_bytes())

    def of(self, path: Path) -> str:
        """The hash of a file, or of a folder's names and files."""
        return digest([(each.name, self._hash(each)) for each in _files_of(path)])

    def _hash(self, file: Path) -> str:
        stat = file.stat()
        stamp = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, str(stat.st_ino)]
        known = self._known.get(str(file))
        if not known or known[0] != stamp:
            known = self._known[str(file)] = [stamp, content_hash(file)]
        return str(known[1])

    def save(self) -> None:
        write_bytes(self._store, orjson.dumps(self._known))
