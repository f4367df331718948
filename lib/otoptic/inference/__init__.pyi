from .explanation import GradcamOptions, gradcam
from .export import export_model
from .models import open_model
from .prediction import PredictOptions, predict, predict_table

__all__ = [
    "GradcamOptions",
    "PredictOptions",
    "export_model",
    "gradcam",
    "open_model",
    "predict",
    "predict_table",
]
