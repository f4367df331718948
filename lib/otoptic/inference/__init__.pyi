from .explanation import GradcamOptions, gradcam
from .models import open_model
from .prediction import PredictOptions, predict, predict_table

__all__ = ["GradcamOptions", "PredictOptions", "gradcam", "open_model", "predict", "predict_table"]
