"""Running model folders and runs: `predict` and `gradcam` do what the commands do."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoptic.inference.explanation import GradcamOptions, gradcam
    from otoptic.inference.models import open_model
    from otoptic.inference.prediction import PredictOptions, predict, predict_table
    from otoptic.report.gallery import write_gallery
    from otoptic.training.released import convert_released

__all__ = [
    "GradcamOptions",
    "PredictOptions",
    "convert_released",
    "gradcam",
    "open_model",
    "predict",
    "predict_table",
    "write_gallery",
]

_HOMES = {
    "GradcamOptions": "inference.explanation",
    "PredictOptions": "inference.prediction",
    "convert_released": "training.released",
    "gradcam": "inference.explanation",
    "open_model": "inference.models",
    "predict": "inference.prediction",
    "predict_table": "inference.prediction",
    "write_gallery": "report.gallery",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"otoptic.{_HOMES[name]}"), name)
