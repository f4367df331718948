"""`gradcam`: which parts of an input spoke for a class, by the folds that `predict` would ask."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.cohort.sources import source_of
from otoptic.errors import OnError, OtopticError, Source, UsageError, raise_error, reporting, some
from otoptic.files import output_stem
from otoptic.inference.batches import Prepared, prepared, score_chunk
from otoptic.inference.engines import Loader, OnnxEngine, Results
from otoptic.inference.heatmap_files import write_heatmap
from otoptic.inference.models import Fold, Model, open_model
from otoptic.inference.patients import Patients, for_patients, unless_ambiguous
from otoptic.inference.prediction import answer, with_caveats
from otoptic.inference.sources import Input, find_inputs, with_frames
from otoptic.inference.truth import labelled
from otoptic.nets.heatmaps import Method, direction_of, evidence, smoothed
from otoptic.nets.specs import BACKBONES, MIN_MAP_CELLS, output_units
from otoptic.parallel import submit_ahead
from otoptic.records import Record
from otoptic.tables.inputs import Inputs
from otoptic.tables.names import value_key
from otoptic.tables.predictions import UNFAMILIAR
from otoptic.training.card import Card
from otoptic.training.decisions import DEFAULT_THRESHOLD, leading_class
from otoptic.training.orientation import tells_sides

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GradcamOptions:
    """What `gradcam` explains, and how. Each field is an option of the command.

    Attributes:
        classes: By default the predicted one; for CT, the positive one.
        method: `gradcam`, `hirescam` or `saliency`. By default `gradcam`, but `hirescam` for
            `quick` and `best`, whose cells do not all count equally.
        layer: By default the backbone's output; for saliency, the input.
        labels: A table to join to the records, as a file or in memory.
        smooth: Average with a half turn, and blur. By default, for a pretrained backbone's
            coarse last map, unless the classes are left and right.
        always: Decide even for an input unlike the training data.
        patients: As in `PredictOptions`.

    Example:
        GradcamOptions(classes=("fungal",), method="hirescam")
    """

    classes: tuple[str, ...] = ()
    method: Method | None = None
    layer: str | None = None
    labels: Any = None
    smooth: bool | None = None
    always: bool = False
    patients: Patients = None


def gradcam(
    model: Source | Model,
    inputs: Inputs,
    folder: Source = "heatmaps",
    options: GradcamOptions | None = None,
    on_error: OnError = raise_error,
) -> Iterator[Record]:
    """Write an overlay and a heatmap for each input and class, and yield their records.

    Args:
        model: A model folder, a run or an export, by its path or from `open_model`.
        inputs: As in `predict`, whose records it also takes.
        folder: Where the files go.
        options: What to explain, and how.
        on_error: Takes the error of each bad input. By default the first one is raised.

    Example:
        for record in gradcam("run", "photo.jpg", "maps"):
            print(record["class"], record["overlay"])
    """
    options = options or GradcamOptions()
    opened = for_patients(open_model(model), options.patients)
    explainer = _Explainer(opened, Path(folder), options)
    found = labelled(find_inputs(inputs, opened.card.input, on_error), opened.card, options.labels)
    images = unless_ambiguous(with_frames(found, on_error), [opened], options.patients)
    explained = _explained(explainer, images, on_error)
    return with_caveats(explained, options.always)


def _explained(
    explainer: "_Explainer", inputs: Iterator[Input], on_error: OnError
) -> Iterator[Record]:
    empty = []
    for item, future in submit_ahead(explainer.explain, inputs, explainer.engine.workers):
        with reporting(source_of(item.record), on_error):
            empty += [result["case"] for result in future.result() if result["empty"]]
            yield from future.result()
    if empty:
        log.warning("nothing speaks for the class in %s, so the map is empty", some(empty))


class _Explainer:
    """The usual layer's gradients come from the ONNX twin; any other's need Keras."""

    def __init__(self, model: Model, folder: Path, options: GradcamOptions) -> None:
        if options.smooth and model.card.input.kind in ("volume", "slabs"):
            raise UsageError("--smooth is for pictures; this model takes volumes")
        self.model, self.folder, self.options = model, folder, options
        self.engine = OnnxEngine([model])
        self.classes = [_class_index(model.card, name) for name in options.classes]
        usual = model.card.feature_layer
        # Grad-CAM's mean gradient would light up an edge that a weighted pool hardly looks at.
        is_weighted = model.card.network.pool == "weighted"
        self.method: Method = options.method or ("hirescam" if is_weighted else "gradcam")
        self.layer = options.layer or ("image" if options.method == "saliency" else usual)
        self.keras = None if self.layer == usual else _keras_gradients(model, self.layer)
        pretrained = BACKBONES[model.card.network.backbone].pretrained
        coarse = self.layer == usual and pretrained and model.card.input.kind != "slabs"
        may_turn = not tells_sides(model.card.labels, model.card.classes)
        self.smooth = coarse and may_turn if options.smooth is None else options.smooth

    def explain(self, given: Input) -> list[Record]:
        card, item = self.model.card, prepared([self.model], given)
        scored, features = self._score(item)
        how = {"method": self.method, "layer": self.layer, "smooth": self.smooth}
        results = []
        for index in self.classes or [_usual_class(scored, card)]:
            name = card.classes[index]
            what = (item.key, self.model.path.absolute(), name, *how.values())
            stem = self.folder / output_stem(scored["case"], "\0".join(map(str, what)))
            signed, probability = self._map(item, features, index), scored["scores"][name]
            threshold = _threshold(self.model, list(features), index)
            caption = _caption(name, probability, threshold, scored.get(UNFAMILIAR, False))
            try:
                files = write_heatmap(stem, given, card.input, signed, caption, probability)
            except OSError as error:  # not an InputError: every later input would fail too
                raise OtopticError(error.strerror or str(error), self.folder) from error
            explained = {"class": name, "probability": probability, "threshold": threshold}
            results.append(scored | explained | files | how)
        return results

    def _score(self, item: Prepared) -> tuple[Record, dict[Fold, np.ndarray]]:
        """`predict`'s answer, and each fold's features for the first view: the input itself."""
        model, folds = self.model, item.folds[self.model]
        seen: list[Results] = []
        (scored,) = score_chunk(self.engine, [item], seen)
        features = {fold: maps[:1] for fold, maps in zip(folds, seen[0].maps, strict=True)}
        return answer([scored], {model: list(folds)}, model.card), features

    def _map(self, item: Prepared, features: dict[Fold, np.ndarray], index: int) -> np.ndarray:
        inputs = item.pixels[self.model][None].astype(np.float32)
        signed = self._evidence(inputs, features, index)
        if not self.smooth:
            return signed
        turned = np.flip(inputs, (1, 2)).copy()
        features = dict(zip(features, self.engine.run(list(features), turned).maps, strict=True))
        # Early taps answer to a lesion's rim, so their finer map is blurred as far as a coarse one.
        coarse_cell = max(signed.shape) / MIN_MAP_CELLS if self.model.card.network.taps else 1
        return smoothed(signed, self._evidence(turned, features, index), coarse_cell / 2)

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
                if card.network.taps and fold.familiarity:
                    # These features are never zero: only a departure from the usual is evidence.
                    activations = activations - fold.familiarity.mean
            maps.append(evidence(activations[0], gradients[0], self.method))
        return np.mean(maps, axis=0)


def _threshold(model: Model, folds: list[Fold], index: int) -> float | None:
    """The probability from which the class is chosen; None where the highest one wins."""
    card, thresholds = model.card, model.thresholds(folds)
    if card.task == "multiclass":
        return None
    if card.task == "binary" and index == 0:
        return 1 - thresholds.get(card.classes[1], DEFAULT_THRESHOLD)
    return thresholds.get(card.classes[index], DEFAULT_THRESHOLD)


def _caption(name: str, probability: float, threshold: float | None, unfamiliar: bool) -> str:
    rule = "the highest score decides" if threshold is None else f"threshold {threshold:.2f}"
    caption = f"{name} {probability:.2f}, {rule}"
    return f"UNFAMILIAR INPUT: {caption}" if unfamiliar else caption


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
