"""ROC curves, DeLong and bootstrap tests, reader studies, subgroups and confusion metrics.

`compare` does all that `roc-compare` does; the other functions work on plain arrays.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoptic.stats.analysis import compare
    from otoptic.stats.direct import auc, auc_interval, best_threshold, delong_test
    from otoptic.stats.options import Options
    from otoptic.stats.significance import holm

__all__ = ["Options", "auc", "auc_interval", "best_threshold", "compare", "delong_test", "holm"]

_HOMES = {"compare": "analysis", "Options": "options", "holm": "significance"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'direct')}"), name)
