from .analysis import compare
from .direct import auc, auc_interval, best_threshold, delong_test
from .options import Options
from .significance import holm

__all__ = ["Options", "auc", "auc_interval", "best_threshold", "compare", "delong_test", "holm"]
