"""Decoding a DICOM file's pixels to Hounsfield units."""

import math
import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import encaps, filereader, uid

from otoptic.ct.reading.dicom_files import inflate
from otoptic.ct.reading.dicom_headers import Encoding, Frame
from otoptic.ct.scan import AIR_HU, LOWEST_HU, to_hu
from otoptic.errors import InputError

_PIXELS = 0x7FE00010
_JPEG = "1.2.840.10008.1.2.4."
_JPEG_PROCESSES = [f"{_JPEG}{number}" for number in (50, 51, 53, 55, 57, 70)]


def frame_reader(encoding: Encoding, shape: tuple[int, int]) -> Callable[[Frame], np.ndarray]:
    """Read a file's pixel data once, and return what gives each of its frames as int16 HU."""
    little_endian = encoding.syntax.is_little_endian
    dtype = np.dtype(f"{'<' if little_endian else '>'}u{encoding.bits_allocated // 8}")
    with encoding.member.open() as file:
        file.seek(encoding.offset)
        if encoding.syntax.is_deflated:
            file = BytesIO(inflate(file, encoding.most_bytes))
        data = filereader.read_dataset(
            file, encoding.implicit_vr, little_endian, stop_when=lambda t, *_: not 0 < t <= _PIXELS
        ).PixelData
    if encoding.syntax.is_compressed:
        streams = list(encaps.generate_frames(data, number_of_frames=encoding.frames))
        return lambda frame: _hu(_decompressed(streams[frame.index], encoding, shape), frame)
    stored = np.frombuffer(data, dtype, encoding.frames * math.prod(shape)).reshape(-1, *shape)
    return lambda frame: _hu(stored[frame.index], frame)


def _decompressed(stream: bytes, encoding: Encoding, shape: tuple[int, int]) -> np.ndarray:
    import imagecodecs

    syntax, dtype = encoding.syntax, f"u{encoding.bits_allocated // 8}"
    # A stream states a size of its own, which must not decide how much memory is spent.
    room: Any = bytearray(math.prod(shape) * np.dtype(dtype).itemsize)
    if syntax == uid.RLELossless:
        return np.frombuffer(imagecodecs.dicomrle_decode(stream, dtype), dtype).reshape(shape)
    if syntax in uid.JPEG2000TransferSyntaxes:
        size = struct.unpack_from(">8x4I16xH", stream, stream.index(b"\xff\x4f\xff\x51"))
        right, bottom, left, top, components = size
        if (bottom - top, right - left, components) != (*shape, 1):
            raise ValueError(f"the pixels are not {shape}, as the header says")
        pixels = imagecodecs.jpeg2k_decode(stream)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(stream, out=room)
    elif syntax in _JPEG_PROCESSES:
        if b"\xff\xd9" not in stream[-16:]:  # libjpeg would make up the missing rows
            raise ValueError("the JPEG data is cut short")
        pixels = imagecodecs.jpeg8_decode(stream, out=room)
    else:
        raise InputError(f"pixels compressed as {syntax.name} are not supported")
    if pixels.shape != shape:
        raise ValueError(f"the pixels are {pixels.shape}, but the header says {shape}")
    return pixels.astype(dtype, copy=False)


def _hu(unsigned: np.ndarray, frame: Frame) -> np.ndarray:
    encoding = frame.encoding
    stored = unsigned.astype(f"{'i' if encoding.signed else 'u'}{unsigned.itemsize}")
    if unused := encoding.bits_allocated - encoding.bits_stored:
        stored <<= unused  # drops whatever the spare bits hold, and then extends the sign
        stored >>= unused
    if frame.slope == 1 and frame.intercept.is_integer():
        hu = (stored + np.int32(frame.intercept)).clip(LOWEST_HU, 32767).astype(np.int16)
    else:
        hu = to_hu(stored * np.float32(frame.slope) + np.float32(frame.intercept))
    if encoding.padding:
        hu[(stored >= encoding.padding[0]) & (stored <= encoding.padding[1])] = AIR_HU
    return hu
