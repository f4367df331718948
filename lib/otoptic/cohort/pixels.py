"""The picture or the region that a record points at."""

import hashlib

import numpy as np

from otoptic.errors import InputError
from otoptic.files import content_hash
from otoptic.images import read_image
from otoptic.records import Record
from otoptic.regions import Region, is_region, read_regions

# A record that points at a file, or else a picture or an ear that is already in memory.
Pixels = Record | np.ndarray | Region


def holds_region(source: Pixels) -> bool:
    """Whether it is a volume rather than a picture."""
    if isinstance(source, dict):
        return is_region(source.get("image") or "")
    return isinstance(source, Region)


def read_picture(
    source: Pixels, min_side_px: int | None = None, *, as_stored: bool = False
) -> np.ndarray:
    """The photograph or video frame, read as `read_image` does."""
    if isinstance(source, np.ndarray):
        return source
    if isinstance(source, Region) or holds_region(source):
        raise InputError("a volume, but the model takes photographs")
    if not source.get("image"):
        raise InputError("the record has no image; oto-frames or ct-roi makes one")
    return read_image(source["image"], min_side_px, as_stored=as_stored)


def read_region(source: Pixels) -> Region:
    """The one ear."""
    if isinstance(source, Region):
        return source
    if isinstance(source, np.ndarray) or not holds_region(source):
        raise InputError("not a region: the model takes the volumes that ct-roi writes")
    first, *others = read_regions(source)
    if others:
        raise InputError("holds two ears, and the record names no side")
    return first


def content_key(source: Pixels) -> str:
    """What identifies an input under any name: a picture's bytes, or an array's values."""
    if isinstance(source, dict) and source.get("image") and not holds_region(source):
        return content_hash(source["image"])
    pixels = read_region(source).voxels if holds_region(source) else read_picture(source)
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]
