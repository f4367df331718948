"""Video in DICOM: an MPEG stream wrapped in a file, or a series of pictures in one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from pydicom import Dataset, dcmread, encaps, pixels, uid

from otoptic.errors import InputError, Source, parsing
from otoptic.images import SCAN_MODALITIES
from otoptic.otoscopy.clips.frame import MAX_FRAME_PIXELS, TOO_LARGE, Frame, shrunk

_PIXEL_DATA_HEADER_BYTES = 12  # the tag, its type and its length (PS3.5, section 7.1.2)


def has_frames(path: Source) -> bool:
    """Whether the file holds more than one picture. One that cannot be read holds none."""
    with suppress(InputError):
        return holds_a_stream(path) or int(_header(path).get("NumberOfFrames") or 1) > 1
    return False


def holds_a_stream(path: Source) -> bool:
    return _header(path).file_meta.TransferSyntaxUID in uid.MPEGTransferSyntaxes


@contextmanager
def unwrapped(path: Source) -> Iterator[Path]:
    """The stream as a file of its own, which ffmpeg can seek in."""
    with TemporaryDirectory() as folder:
        stream = Path(folder, "stream")
        with Path(path).open("rb") as file, stream.open("wb") as copy, parsing("DICOM", path):
            dcmread(file, stop_before_pixels=True)
            file.seek(_PIXEL_DATA_HEADER_BYTES, 1)
            encaps.parse_basic_offsets(file)
            copy.writelines(encaps.generate_fragments(file))
        yield stream


def dicom_frames(path: Source, max_pixels: int | None) -> Iterator[Frame]:
    header = _header(path)
    with parsing("DICOM", path):
        if header.Rows * header.Columns > MAX_FRAME_PIXELS:
            raise InputError(TOO_LARGE, path)
        pictures = zip(pixels.iter_pixels(Path(path)), _times_s(header), strict=False)
        for index, (picture, time_s) in enumerate(pictures):
            yield Frame(index, time_s, shrunk(_as_shown(picture, header), max_pixels))


def _header(path: Source) -> Dataset:
    with parsing("DICOM", path):
        header = dcmread(path, stop_before_pixels=True)
        if "Rows" not in header or "TransferSyntaxUID" not in header.file_meta:
            raise InputError("the DICOM file has no pictures", path)
    if header.get("Modality") in SCAN_MODALITIES:
        raise InputError(f"this is a {header.Modality} scan, not a video", path)
    return header


def _times_s(header: Dataset) -> Iterator[float | None]:
    """From the Cine module (PS3.3, section C.7.6.5), which counts in milliseconds."""
    if steps_ms := header.get("FrameTimeVector"):
        times_ms = accumulate(map(float, np.atleast_1d(steps_ms)))
    elif step_ms := header.get("FrameTime") or 1000 / (header.get("CineRate") or np.inf):
        times_ms = accumulate(repeat(float(step_ms)), initial=0.0)
    else:
        times_ms = accumulate(())
    yield from (round(time_ms / 1000, 6) for time_ms in times_ms)
    yield from repeat(None)


def _as_shown(picture: np.ndarray, header: Dataset) -> np.ndarray:
    """In 8-bit RGB with square pixels. pydicom has already turned YBR into RGB."""
    bits = header.BitsStored
    if header.PhotometricInterpretation == "PALETTE COLOR":
        picture = pixels.apply_color_lut(picture, header)
        bits = 8 * picture.itemsize
    picture = (picture >> max(0, bits - 8)).astype(np.uint8)
    if header.PhotometricInterpretation == "MONOCHROME1":
        picture = 255 - picture
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    tall, wide = map(float, header.get("PixelAspectRatio") or (1, 1))
    stretch_x, stretch_y = np.clip([wide / tall, tall / wide], 1, 4)
    return cv2.resize(picture, None, fx=stretch_x, fy=stretch_y, interpolation=cv2.INTER_CUBIC)
