"""The paper's locator: an ultralytics YOLO model on axial slices."""

import importlib.util
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from otoptic.ct.ears import LANDMARKS, Ear, one_head, side_of
from otoptic.ct.scan import Scan
from otoptic.ct.yolo.axial import axial, picture
from otoptic.errors import InputError, Source, UsageError, some

MIN_CONFIDENCE = 0.25

_BATCH = 16
_APART_MM = (5, 18)  # from hsc to iac; 10 to 12 in adults
_CLASS_WORDS = {"hsc": ("hsc", "lsc", "semicircular"), "iac": ("iac", "auditory")}
# ultralytics reads these once, on import. Its defaults report usage, install packages, and
# unpickle whatever a checkpoint holds.
_ENVIRONMENT = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "ULTRALYTICS_SAFE_LOAD": "1",
    "YOLO_VERBOSE": "0",
}


@dataclass(frozen=True)
class Detection:
    landmark: str
    point_mm: np.ndarray
    confidence: float


class Detector:
    """A checkpoint, loaded once for a whole batch."""

    def __init__(self, weights: Source) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="otoptic-yolo-")
        self._model = _load(weights, Path(self._folder.name))
        self._landmarks = _landmark_classes(self._model.names, weights)
        self._lock = threading.Lock()  # a model predicts for one thread at a time

    def find_ears(self, scan: Scan) -> dict[str, Ear]:
        with self._lock:
            return by_center_slice(list(self._detections(axial(scan))))

    def _detections(self, scan: Scan) -> Iterator[list[Detection]]:
        for first in range(0, len(scan.hu), _BATCH):
            indices = range(first, min(first + _BATCH, len(scan.hu)))
            pictures = [np.dstack([picture(scan, index)] * 3) for index in indices]
            results = self._model.predict(
                pictures, conf=MIN_CONFIDENCE, classes=list(self._landmarks), verbose=False
            )
            for index, result in zip(indices, results, strict=True):
                yield [self._detection(scan, index, box) for box in result.boxes.data.tolist()]

    def _detection(self, scan: Scan, index: int, box: list[float]) -> Detection:
        left, top, right, bottom, confidence, label = box
        row, column = (top + bottom - 1) / 2, (left + right - 1) / 2  # boxes count from the edge
        point = scan.origins_mm[index] + row * scan.row_step_mm + column * scan.column_step_mm
        return Detection(self._landmarks[int(label)], point, confidence)


def by_center_slice(slices: Sequence[Sequence[Detection]]) -> dict[str, Ear]:
    """The paper's rule: each side's centre is the slice with the highest summed confidence."""
    pairs = [
        Ear(
            side_of(hsc.point_mm, iac.point_mm),
            {"hsc": hsc.point_mm, "iac": iac.point_mm},
            (hsc.confidence + iac.confidence) / 2,
        )
        for detections in slices
        for hsc in detections
        for iac in detections
        if (hsc.landmark, iac.landmark) == LANDMARKS
        and _APART_MM[0] < np.linalg.norm(hsc.point_mm - iac.point_mm) < _APART_MM[1]
    ]
    best = {ear.side: ear for ear in sorted(pairs, key=lambda ear: ear.confidence or 0)}
    return one_head(list(best.values()))


def _load(weights: Source, folder: Path) -> Any:
    # Under a plain name: ultralytics rewrites a path such as `o'neil/yolov5s.pt`, and then
    # tries to download what it cannot find.
    copy = shutil.copyfile(weights, folder / "weights.pt")
    if not importlib.util.find_spec("ultralytics"):
        raise UsageError("YOLO weights need the extra: pip install 'otoptic[yolo]'")
    if "ultralytics" not in sys.modules:
        os.environ.update(_ENVIRONMENT, YOLO_CONFIG_DIR=str(folder))
    with redirect_stdout(StringIO()):
        import ultralytics

    if not ultralytics.utils.SAFE_LOAD:
        raise UsageError("set ULTRALYTICS_SAFE_LOAD=1 before importing ultralytics yourself")
    try:
        model = ultralytics.YOLO(copy)
    except Exception as error:
        raise InputError(
            "not a checkpoint that ultralytics can load safely; "
            "those of the old YOLOv5 repository must be trained again",
            weights,
        ) from error
    if model.task != "detect":
        raise InputError(f"the model's task is {model.task}, not detect", weights)
    return model


def _landmark_classes(names: dict[int, str], weights: Source) -> dict[int, str]:
    classes = {
        label: landmark
        for label, name in names.items()
        for landmark, words in _CLASS_WORDS.items()
        if any(word in name.lower() for word in words)
    }
    if set(classes.values()) != set(LANDMARKS):
        raise InputError(
            f"the classes must include hsc and iac; got {some(names.values())}", weights
        )
    return classes
