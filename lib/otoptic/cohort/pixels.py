"""The picture or the region that a record points at."""

import hashlib

import numpy as np

from otoptic.errors import InputError
from otoptic.files import content_hash
from otoptic.images import read_image
from otoptic.records import Record
from otoptic.regions import Region, is_region, read_regions

# A record's field for a video frame or a Region that is already in memory. It is never written out.
LOADED = "_loaded"


def holds_region(record: Record) -> bool:
    """Whether a record points at a volume rather than a picture."""
    return isinstance(record.get(LOADED), Region) or is_region(record.get("image") or "")


def read_picture(
    record: Record, min_side_px: int | None = None, *, as_stored: bool = False
) -> np.ndarray:
    """The photograph or video frame that a record points at, read as `read_image` does."""
    if holds_region(record):
        raise InputError("a volume, but the model takes photographs")
    if isinstance(record.get(LOADED), np.ndarray):
        return record[LOADED]
    if not record.get("image"):
        raise InputError("the record has no image; oto-frames or ct-roi makes one")
    return read_image(record["image"], min_side_px, as_stored=as_stored)


def read_region(record: Record) -> Region:
    """The one ear that a record points at."""
    if not holds_region(record):
        raise InputError("not a region: the model takes the volumes that ct-roi writes")
    if isinstance(record.get(LOADED), Region):
        return record[LOADED]
    first, *others = read_regions(record)
    if others:
        raise InputError("holds two ears, and the record names no side")
    return first


def content_key(record: Record) -> str:
    """What identifies an input under any name: a picture's bytes, or an array's values."""
    if record.get("image") and not holds_region(record):
        return content_hash(record["image"])
    pixels = read_region(record).voxels if holds_region(record) else read_picture(record)
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]
