from .batch import Outputs, save_regions
from .crop import Box
from .ears import Ear
from .extract import cut_regions
from .locating.locator import find_ears
from .opening import list_series, read_scan
from .scan import Scan
from .settings import Settings

__all__ = [
    "Box",
    "Ear",
    "Outputs",
    "Scan",
    "Settings",
    "cut_regions",
    "find_ears",
    "list_series",
    "read_scan",
    "save_regions",
]
