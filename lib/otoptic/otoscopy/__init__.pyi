from .keyframes import extract_frames
from .plotting import plotted
from .scoring import score
from .stitching import stitch
from .video import read_video

__all__ = ["extract_frames", "plotted", "read_video", "score", "stitch"]
