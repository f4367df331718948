"""From a CT export to regions around the middle ears."""

from otoptic.ct.batch import Outputs, save_regions
from otoptic.ct.crop import Box
from otoptic.ct.ears import Ear
from otoptic.ct.extract import Settings, cut_regions
from otoptic.ct.locator import find_ears
from otoptic.ct.reading import list_series, read_scan
from otoptic.ct.scan import Scan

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
