from .batch import Outputs, save_regions
from .crop import Box
from .ears import Ear
from .extract import Settings, cut_regions
from .locating.locator import find_ears
from .reading.scans import list_series, read_scan
from .scan import Scan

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
