"""Otoscope video: frames, their sharpness and glare, and composites of the eardrum.

`extract_frames`, `score` and `stitch` do all that `oto-frames`, `oto-score` and `oto-stitch` do.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoptic.otoscopy.keyframes import extract_frames
    from otoptic.otoscopy.plotting import plotted
    from otoptic.otoscopy.scoring import score
    from otoptic.otoscopy.stitching import stitch
    from otoptic.otoscopy.video import read_video

__all__ = ["extract_frames", "plotted", "read_video", "score", "stitch"]

_HOMES = {
    "extract_frames": "keyframes",
    "plotted": "plotting",
    "read_video": "video",
    "score": "scoring",
    "stitch": "stitching",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
