"""Otoscope video: frames, their sharpness and glare, and composites of the eardrum.

`extract_frames`, `score` and `stitch` do all that `oto-frames`, `oto-score` and `oto-stitch` do.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
