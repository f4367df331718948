"""`gradcam`: which parts of an input spoke for a class, by the folds that `predict` would ask."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoptic.cohort.sources import source_of
from otoptic.errors import OnError, OtopticError, Source, UsageError, raise_error, reporting, some
from otoptic.files import output_stem
from otoptic.inference.batches import Prepared, Scored, prepared
from otoptic.inference.engines import Loader, OnnxEngine
from otoptic.inference.heatmap_files import write_heatmap
from otoptic.inference.models import Fold, Model, open_model
from otoptic.inference.prediction import answer, noting_training_data
from otoptic.inference.sources import find_inputs, with_frames
from otoptic.inference.truth import labelled
from otoptic.nets.heatmaps import Method, direction_of, evidence, smoothed
from otoptic.nets.specs import BACKBONES, output_units
from otoptic.parallel import submit_ahead
from otoptic.records import Record
from otoptic.tables.inputs import Inputs
from otoptic.tables.names import value_key
from otoptic.training.card import Card
from otoptic.training.decisions import leading_class
from otoptic.training.scoring import score_inputs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GradcamOptions:
    classes: tuple[str, ...] = ()  # by default the predicted one; for CT, the positive one
    method: Method = "gradcam"
    layer: str | None = None  # by default the card's feature_layer; for saliency, the input
    labels: Source | None = None  # a table to join to the records
    smooth: bool | None = None  # by default, for an ImageNet backbone's coarse last map


def gradcam(
    model: Source | Model,
    inputs: Inputs,
    folder: Source = "heatmaps",
    options: GradcamOptions | None = None,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Write an overlay and a heatmap for each input and class, and yield their records."""
    options = options or GradcamOptions()
    opened = model if isinstance(model, Model) else open_model(model)
    explainer = _Explainer(opened, Path(folder), options)
    found = labelled(find_inputs(inputs, opened.card.input, on_error), opened.card, options.labels)
    return noting_training_data(_explained(explainer, with_frames(found, on_error), on_error))


def _explained(
    explainer: "_Explainer", records: Iterator[Record], on_error: OnError
) -> Iterator[Record]:
    empty = []
    for record, future in submit_ahead(explainer.explain, records, explainer.engine.workers):
        with reporting(source_of(record), on_error):
            empty += [result["case"] for result in future.result() if result["empty"]]
            yield from future.result()
    if empty:
        log.warning("nothing speaks for the class in %s, so the map is empty", some(empty))


class _Explainer:
    """The usual layer's gradients come from the ONNX twin; any other's need Keras."""

    def __init__(self, model: Model, folder: Path, options: GradcamOptions) -> None:
        if options.smooth and model.card.input.kind == "volume":
            raise UsageError("--smooth is for pictures; this model takes volumes")
        self.model, self.folder, self.options = model, folder, options
        self.engine = OnnxEngine([model])
        self.classes = [_class_index(model.card, name) for name in options.classes]
        usual = model.card.feature_layer
        self.layer = options.layer or ("image" if options.method == "saliency" else usual)
        self.keras = None if self.layer == usual else _keras_gradients(model, self.layer)
        coarse = self.layer == usual and BACKBONES[model.card.network.backbone].pretrained
        self.smooth = coarse if options.smooth is None else options.smooth

    def explain(self, record: Record) -> list[Record]:
        card, item = self.model.card, prepared([self.model], record)
        scored, features = self._score(item)
        how = {"method": self.options.method, "layer": self.layer, "smooth": self.smooth}
        results = []
        for index in self.classes or [_usual_class(scored, card)]:
            name = card.classes[index]
            what = (item.key, self.model.path.absolute(), name, *how.values())
            stem = self.folder / output_stem(record["case"], "\0".join(map(str, what)))
            signed, probability = self._map(item, features, index), scored["scores"][name]
            try:
                files = write_heatmap(stem, record, card.input, signed, name, probability)
            except OSError as error:  # not an InputError: every later input would fail too
                raise OtopticError(error.strerror or str(error), self.folder) from error
            results.append(scored | {"class": name, "probability": probability} | files | how)
        return results

    def _score(self, item: Prepared) -> tuple[Record, dict[Fold, np.ndarray]]:
        """`predict`'s answer, and each fold's features for the first view: the input itself."""
        model, folds = self.model, item.folds[self.model]
        features: dict[Fold, np.ndarray] = {}

        def forward(batch: np.ndarray) -> np.ndarray:
            outputs, maps = self.engine.run(folds, batch)
            for fold, each in zip(folds, maps, strict=True):
                features.setdefault(fold, each[:1])
            return outputs

        inputs = item.pixels[model][None]
        scores = score_inputs(forward, inputs, model.card.views, model.card.task)[0]
        scored = Scored(item.record, {model: dict(zip(folds, scores, strict=True))})
        return answer([scored], {model: list(folds)}, model.card), features

    def _map(self, item: Prepared, features: dict[Fold, np.ndarray], index: int) -> np.ndarray:
        inputs = item.pixels[self.model][None].astype(np.float32)
        signed = self._evidence(inputs, features, index)
        if not self.smooth:
            return signed
        turned = np.flip(inputs, (1, 2)).copy()
        features = dict(zip(features, self.engine.run(list(features), turned)[1], strict=True))
        return smoothed(signed, self._evidence(turned, features, index))

    def _evidence(
        self, inputs: np.ndarray, features: dict[Fold, np.ndarray], index: int
    ) -> np.ndarray:
        """The mean of the folds' signed maps, which is the map of their mean logit."""
        card = self.model.card
        units = output_units(card.network, card.task, len(card.classes))
        direction = direction_of(index, len(card.classes), units)
        maps = []
        for fold, activations in features.items():
            if self.keras:
                activations, gradients = self.keras(fold, self.layer)(inputs, direction)
            else:
                gradients = self.engine.gradients(fold, activations, direction)
            maps.append(evidence(activations[0], gradients[0], self.options.method))
        return np.mean(maps, axis=0)


def _keras_gradients(model: Model, layer: str) -> Loader:
    from otoptic.nets.gradients import layer_gradients
    from otoptic.training.model_folder import load_keras

    loader = Loader(lambda fold, name: layer_gradients(load_keras(fold.folder), name))
    loader(model.folds[0], layer)  # a wrong name is refused before any input is read
    return loader


def _class_index(card: Card, name: str) -> int:
    keys = [value_key(known) for known in card.classes]
    if value_key(name) not in keys:
        raise UsageError(f"the class must be one of {some(card.classes, 20)}; got '{name}'")
    return keys.index(value_key(name))


def _usual_class(scored: Record, card: Card) -> int:
    """A CT map shows disease, dimmed by its probability, so that a normal ear stays cool."""
    return 1 if card.input.geometry and card.task == "binary" else leading_class(scored, card)
