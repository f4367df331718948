"""What a model keeps to know its training pictures and patients when they come again.

A trace is a short text: `picture:` and a hash that survives saving again, resizing, mirroring and
quarter turns; or a column's name and the hash of an id in it. Models store them, so what goes
into a hash must not change.
"""

import hashlib
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from otoptic.cohort.copies.fingerprints import DECODED_PX, texture_of, thumbnail
from otoptic.cohort.groups import patient_key
from otoptic.cohort.pixels import Pixels, holds_region, read_picture
from otoptic.records import Record
from otoptic.tables.names import find_name
from otoptic.tables.vocabulary import patient_column

_PICTURE, _ID = "picture:", "id:"
_GRID_PX = 64
_WAVES = slice(2, 18)  # 16 x 16 of them. The longest describe the camera's field, not its subject.
_MOST_CHANGED_BITS = 40  # of 256; strangers differ in about half


def traces_of(record: Record, column: str | None, texture: np.ndarray | None) -> tuple[str, ...]:
    """A training record's traces. `column` is the one that it is grouped by."""
    traces = [_id_trace(record, column) if column else None]
    if texture is not None and texture.any():
        traces.append(_PICTURE + _hash(_squared(texture)).tobytes().hex())
    return tuple(filter(None, traces))


class Seen:
    """The traces of all that shaped one model."""

    def __init__(self, traces: Iterable[str]) -> None:
        traces = list(traces)
        self.ids = {trace for trace in traces if trace.startswith(_ID)}
        self.columns = {trace.removeprefix(_ID).rpartition(":")[0] for trace in self.ids}
        hashes = (trace.removeprefix(_PICTURE) for trace in traces if trace.startswith(_PICTURE))
        self.pictures = np.frombuffer(bytes.fromhex("".join(hashes)), np.uint64).reshape(-1, 4)

    def without_ids(self) -> "Seen":
        """The traces of the pictures alone."""
        seen = Seen(())
        seen.pictures = self.pictures
        return seen

    def ids_of(self, record: Record) -> frozenset[str | None]:
        """The traces of a record's patient, or of the group that training went by."""
        return frozenset(_id_trace(record, column) for column in self.columns)

    def has_patient(self, record: Record) -> bool:
        """Whether one of those is among them."""
        return not self.ids.isdisjoint(self.ids_of(record))

    def has_picture(self, hashes: np.ndarray) -> bool:
        """Whether one of a picture's hashes, in its eight positions, is near one of theirs."""
        words = hashes.view(np.uint64)
        # The first 64 bits, which are the steadiest, rule out nearly all.
        near = np.bitwise_count(self.pictures[:, 0] ^ words[:, :1]) <= _MOST_CHANGED_BITS // 2
        changed = np.bitwise_count(self.pictures[near.any(axis=0)] ^ words[:, None]).sum(axis=2)
        return bool((changed <= _MOST_CHANGED_BITS).any())


def seen_by(record: Record, pixels: Pixels, models: Sequence[Seen]) -> list[bool]:
    """For each model, whether it was shaped by this picture or by this patient."""
    known = [seen.has_patient(record) for seen in models]
    if holds_region(pixels) or not any(len(seen.pictures) for seen in models):
        return known
    square = _squared(texture_of(thumbnail(read_picture(pixels, DECODED_PX))))
    positions = [np.rot90(face, turns) for face in (square, square.T) for turns in range(4)]
    hashes = np.array(list(map(_hash, positions)))
    return [by_id or seen.has_picture(hashes) for by_id, seen in zip(known, models, strict=True)]


def _id_trace(record: Record, column: str) -> str | None:
    name = "patient" if patient_column([column]) else column
    key = patient_key(record, find_name(record, column) or column)
    return key and f"{_ID}{name}:{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _squared(texture: np.ndarray) -> np.ndarray:
    side = (_GRID_PX, _GRID_PX)
    return cv2.resize(texture.astype(np.float32), side, interpolation=cv2.INTER_AREA)


def _hash(square: np.ndarray) -> np.ndarray:
    """The signs of a texture's waves, as 32 bytes."""
    return np.packbits(cv2.dct(np.ascontiguousarray(square))[_WAVES, _WAVES] > 0)
