"""The outputs of a network's frozen part, computed once per sample for all epochs and folds."""

import math
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from otoptic.training.fitting.sampling import Samples
from otoptic.training.scoring import Forward


class Activations:
    """`forward(source(samples))`, remembered on disk for views numbered up to `last_view`.

    It is only a memo: when the disk runs short, samples are computed again, with the same result.
    The file has no name, so it disappears with the process however that ends.
    """

    def __init__(
        self,
        source: Callable[[Samples], np.ndarray],
        forward: Forward,
        shape: tuple[int, ...],
        last_view: int,
        folder: Path,
        chunk: int,
    ) -> None:
        self._source, self._forward, self._shape = source, forward, shape
        self._last_view, self._folder, self._chunk = last_view, folder, chunk
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - see close()
        self._reserve_bytes = shutil.disk_usage(folder).free // 2
        self._offsets: dict[tuple[int, ...], int] = {}
        self._sample_bytes = 4 * math.prod(shape)

    def take(self, samples: Samples) -> np.ndarray:
        """The samples' activations, as float32."""
        found = np.empty((len(samples), *self._shape), np.float32)
        missing = []
        for index, sample in enumerate(map(tuple, samples.tolist())):
            if sample in self._offsets:
                self._file.seek(self._offsets[sample])
                self._file.readinto(found[index].data)
            else:
                missing.append(index)
        for start in range(0, len(missing), self._chunk):
            part = missing[start : start + self._chunk]
            found[part] = self._forward(self._source(samples[part]))
            self._remember(samples[part], found[part])
        return found

    def close(self) -> None:
        self._file.close()

    def _remember(self, samples: Samples, activations: np.ndarray) -> None:
        if shutil.disk_usage(self._folder).free < self._reserve_bytes:
            return
        for sample, values in zip(map(tuple, samples.tolist()), activations, strict=True):
            if sample[1] <= self._last_view and sample not in self._offsets:
                offset = len(self._offsets) * self._sample_bytes
                self._file.seek(offset)
                self._file.write(values.data)
                self._offsets[sample] = offset
