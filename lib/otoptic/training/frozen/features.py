"""Each input's features from a frozen backbone, pooled evenly and towards the centre."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from otoptic.nets.onnx.session import open_session
from otoptic.parallel import cores, ordered_map
from otoptic.records import Record
from otoptic.training.card import BACKBONE_KERAS_FILE, BACKBONE_ONNX_FILE
from otoptic.training.fitting.pixel_cache import each_decoded
from otoptic.training.frozen.backbone import FrozenBackbone, frozen_backbone
from otoptic.training.frozen.reuse import reusing
from otoptic.training.preprocess import resolve_input
from otoptic.training.recipe import Recipe
from otoptic.training.recipe_files import load_recipe
from otoptic.training.scoring import Forward, each_view, view_count

_GPU_BATCH = 32


@dataclass(frozen=True)
class Extractor:
    """A settled recipe's backbone, run by ONNX Runtime or, when `accelerated`, by Keras."""

    recipe: Recipe
    backbone: FrozenBackbone
    accelerated: bool = False

    @property
    def pools(self) -> np.ndarray:
        """The cell weights that a head may blend, (pools, rows, columns): even ones, then a
        Hann window, since a photographer puts what matters in the middle."""
        rows, columns, _ = self.backbone.facts.map_shape
        pools = [np.ones((rows, columns))]
        if self.recipe.network.pool == "weighted" and self.recipe.input.kind != "slabs":
            pools.append(np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1]))
        return np.array([pool / pool.sum() for pool in pools], np.float32)

    @property
    def shape(self) -> tuple[int, int, int]:
        """One input's features: (views, pools, channels)."""
        return view_count(self.recipe.views), len(self.pools), self.backbone.facts.map_shape[-1]

    def each(self, records: Sequence[Record]) -> Iterator[np.ndarray]:
        """The records' features, in order."""
        forward = self._on_keras() if self.accelerated else self._on_onnx_runtime()
        size, workers = (_GPU_BATCH, 1) if self.accelerated else (1, cores())
        compute = reusing(partial(self._pooled, forward, self.pools), self._settings, self.shape)
        inputs = each_decoded(records, self.recipe.input)
        batches = iter(lambda: list(islice(inputs, size)), [])
        for pooled in ordered_map(compute, batches, workers):
            yield from pooled

    def cached(self, path: Path, records: Sequence[Record], advance: Callable) -> np.ndarray:
        """All the features, through a file that a killed job leaves for the next to complete."""
        row_bytes = 4 * int(np.prod(self.shape))
        with path.open("ab") as file:
            done = file.tell() // row_bytes
            file.truncate(done * row_bytes)
            advance(advance=done)
            for features in self.each(records[done:]) if done < len(records) else ():
                file.write(features.tobytes())
                advance()
        return np.fromfile(path, np.float32).reshape(len(records), *self.shape)

    @property
    def _settings(self) -> list:
        """All that decides the features of a decoded input."""
        backbone = self.backbone.facts.file_hashes[BACKBONE_ONNX_FILE]
        return [backbone, repr(self.recipe.views), self.pools, self.accelerated]

    def _pooled(
        self, forward: Forward, pools: np.ndarray, inputs: Sequence[np.ndarray]
    ) -> np.ndarray:
        by_view = zip(*(each_view(pixels, self.recipe.views) for pixels in inputs), strict=True)
        maps = (forward(np.stack(views, dtype=np.float32)) for views in by_view)
        return np.stack([np.einsum("nrcf,prc->npf", each, pools) for each in maps], axis=1)

    def _on_onnx_runtime(self) -> Forward:
        """A thread for each input keeps the cores busier than all of them on one input."""
        session = open_session((self.backbone.folder / BACKBONE_ONNX_FILE).read_bytes(), threads=1)
        return lambda batch: session.run(None, {"image": batch})[0]

    def _on_keras(self) -> Forward:
        from otoptic.nets.network import build_backbone
        from otoptic.nets.runtime import in_one_batch_size

        model = build_backbone(self.recipe.network, self.recipe.input.shape, None)
        model.load_weights(self.backbone.folder / BACKBONE_KERAS_FILE)
        return in_one_batch_size(model, _GPU_BATCH)


def quick_features(
    records: Sequence[Record],
    advance: Callable[[], None] = lambda: None,
    weights: Path | None = None,
) -> np.ndarray:
    """A row of the `quick` recipe's evenly pooled features for each photograph or region."""
    recipe = load_recipe("quick")
    settled = resolve_input(recipe.input, recipe.network, records)
    recipe, rows = msgspec.structs.replace(recipe, input=settled), []
    with frozen_backbone(recipe.network, settled.shape, weights) as backbone:
        for features in Extractor(recipe, backbone).each(records):
            rows.append(features[0, 0])
            advance()
    return np.array(rows)
