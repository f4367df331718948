"""ROC curves, DeLong and bootstrap tests, reader studies, subgroups and confusion metrics.

`compare` does all that `roc-compare` does; the other functions work on plain arrays.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
