"""Features that several runs on the same inputs share, in a folder that the user names.

They describe patients, so nothing is kept unless the environment asks for it.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from otoptic import __version__
from otoptic.files import write_bytes
from otoptic.records import to_json

FOLDER_VARIABLE = "OTOPTIC_FEATURES"
_CHECKSUM_BYTES = 32

Compute = Callable[[Sequence[np.ndarray]], np.ndarray]  # a row of float32 for each input


def reusing(compute: Compute, settings: object, shape: tuple[int, ...]) -> Compute:
    """`compute`, asked only about inputs whose features the folder lacks.

    An input is known by the pixels that the backbone gets. `settings` are all else that decides
    its features, which have that `shape`.
    """
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        return compute
    common = to_json([__version__, settings, shape])

    def path_of(pixels: np.ndarray) -> Path:
        return Path(folder, hashlib.sha256(common + pixels.tobytes()).hexdigest()[:32])

    def features_of(inputs: Sequence[np.ndarray]) -> np.ndarray:
        paths = [path_of(pixels) for pixels in inputs]
        rows = [_read(path) for path in paths]
        if missing := [index for index, row in enumerate(rows) if not row]:
            computed = compute([inputs[index] for index in missing])
            for index, features in zip(missing, computed, strict=True):
                rows[index] = features.tobytes()
                write_bytes(paths[index], _checksum(rows[index]) + rows[index])
        return np.frombuffer(b"".join(rows), np.float32).reshape(len(inputs), *shape)

    return features_of


def _read(path: Path) -> bytes:
    """Nothing, if the file is missing or damaged."""
    with suppress(FileNotFoundError):
        content = path.read_bytes()
        checksum, row = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum == _checksum(row):
            return row
    return b""


def _checksum(row: bytes) -> bytes:
    return hashlib.sha256(row).digest()
