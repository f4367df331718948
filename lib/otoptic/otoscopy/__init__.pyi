from .clips.video import read_video
from .keyframes import extract_frames
from .scoring.plotting import plotted
from .scoring.scores import score
from .stitching.composites import stitch

__all__ = ["extract_frames", "plotted", "read_video", "score", "stitch"]
