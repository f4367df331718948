"""Every input decoded and resized once, into a file that all of a run's jobs map into memory."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from otoptic.cohort.problems import one_error
from otoptic.cohort.sources import source_of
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
        # Plain writes: through a map, a full disk would be a crash instead of an error.
        with write_whole(path) as unfinished, unfinished.open("wb") as file:
            for pixels in each_decoded(records, spec):
                file.write(pixels.tobytes())
                advance()
    return np.asarray(np.memmap(path, dtype, "r", shape=shape))


def each_decoded(records: Sequence[Record], spec: InputSpec) -> Iterator[np.ndarray]:
    """The network's inputs in order, up to the first bad one. Then one error names them all."""
    problems: list[InputError] = []
    for record, decoded in submit_ahead(partial(prepare, spec=spec), records):
        with reporting(source_of(record), problems.append):
            pixels = decoded.result()
        if not problems:
            yield pixels
    if problems:
        raise one_error(problems)
