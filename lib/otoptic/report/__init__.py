"""Plots, montages and the HTML report.

Most of the functions in `__init__.pyi` take a result of `otoptic.stats.compare`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
