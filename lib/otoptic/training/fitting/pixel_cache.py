"""Every input decoded and resized once, into a file that all of a run's jobs map into memory."""

import math
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from otoptic.errors import InputError, reporting
from otoptic.files import write_whole
from otoptic.parallel import submit_ahead
from otoptic.records import Record
from otoptic.training.card import InputSpec
from otoptic.training.preprocess import prepare


def cached_pixels(
    path: Path, records: Sequence[Record], spec: InputSpec, advance: Callable[[], None]
) -> np.ndarray:
    """The network's inputs, one for each record. The caller keeps other processes off `path`."""
    dtype = np.dtype(np.float32 if spec.kind == "volume" else np.uint8)
    shape = (len(records), *spec.shape)
    size_bytes = math.prod(shape) * dtype.itemsize
    if not path.exists() or path.stat().st_size != size_bytes:
        if size_bytes > shutil.disk_usage(path.parent).free:
            cause = (
                f"the decoded inputs need {size_bytes / 1e6:.0f} MB, more than the disk has free"
            )
            raise InputError(cause, path.parent)
        _decode(path, records, spec, advance)
    return np.asarray(np.memmap(path, dtype, "r", shape=shape))


def _decode(
    path: Path, records: Sequence[Record], spec: InputSpec, advance: Callable[[], None]
) -> None:
    problems: list[InputError] = []
    # Plain writes: through a map, a full disk would be a crash instead of an error.
    with write_whole(path) as unfinished, unfinished.open("wb") as file:
        for record, decoded in submit_ahead(partial(prepare, spec=spec), records):
            pixels = b""
            with reporting(record.get("image") or record["case"], problems.append):
                pixels = decoded.result().tobytes()
            file.write(pixels)
            advance()
        if problems:
            raise InputError("\n".join(map(str, problems)))
