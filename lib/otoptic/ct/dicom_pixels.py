"""Decoding a DICOM file's pixels to Hounsfield units."""

import math
from collections.abc import Callable

import numpy as np
import pydicom
from pydicom import encaps, filereader, uid

from otoptic.ct.dicom_headers import Encoding, Frame
from otoptic.ct.scan import AIR_HU, LOWEST_HU, to_hu
from otoptic.errors import InputError

_JPEG = "1.2.840.10008.1.2.4."
_JPEG_PROCESSES = [f"{_JPEG}{number}" for number in (50, 51, 53, 55, 57, 70)]


def frame_reader(encoding: Encoding, shape: tuple[int, int]) -> Callable[[Frame], np.ndarray]:
    """Read a file's pixel data once, and return what gives each of its frames as int16 HU."""
    with encoding.member.open() as file:
        if encoding.syntax == uid.DeflatedExplicitVRLittleEndian:
            data = pydicom.dcmread(file).PixelData
        else:
            file.seek(encoding.offset)
            little_endian = encoding.syntax.is_little_endian
            data = filereader.read_dataset(file, encoding.implicit_vr, little_endian).PixelData
    if encoding.syntax.is_compressed:
        streams = list(encaps.generate_frames(data, number_of_frames=encoding.frames))
        return lambda frame: _hu(_decompressed(streams[frame.index], encoding, shape), frame)
    dtype = f"{'<' if encoding.syntax.is_little_endian else '>'}u{encoding.bits_allocated // 8}"
    stored = np.frombuffer(data, dtype, encoding.frames * math.prod(shape)).reshape(-1, *shape)
    return lambda frame: _hu(stored[frame.index], frame)


def _decompressed(stream: bytes, encoding: Encoding, shape: tuple[int, int]) -> np.ndarray:
    import imagecodecs

    syntax, dtype = encoding.syntax, f"u{encoding.bits_allocated // 8}"
    if syntax == uid.RLELossless:
        return np.frombuffer(imagecodecs.dicomrle_decode(stream, dtype), dtype).reshape(shape)
    if syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(stream)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(stream)
    elif syntax in _JPEG_PROCESSES:
        if b"\xff\xd9" not in stream[-16:]:  # libjpeg would make up the missing rows
            raise ValueError("the JPEG data is cut short")
        pixels = imagecodecs.jpeg8_decode(stream)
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
