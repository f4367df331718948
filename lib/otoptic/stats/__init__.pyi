from .analysis import compare
from .direct import auc, auc_interval, best_threshold, delong_test
from .methods.significance import holm
from .options import Options

__all__ = ["Options", "auc", "auc_interval", "best_threshold", "compare", "delong_test", "holm"]
