"""Decoding a DICOM file's pixels with pydicom, to which this module is also a plugin.

pydicom splits the frames and minds their bits, sign and byte order. The plugin lends it the codecs
of imagecodecs: on lossless JPEG, pylibjpeg takes five times as long and GDCM twice, and neither
can be kept from allocating whatever size a damaged stream states.
"""

import math
import struct
from collections.abc import Iterator
from functools import cache
from io import BytesIO

import numpy as np
from pydicom import filereader, uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from otoptic.ct.reading.dicom_files import inflate
from otoptic.ct.reading.dicom_headers import Encoding
from otoptic.images import decode_jpeg

_PIXELS = 0x7FE00010
_JPEG_PROCESSES = [f"1.2.840.10008.1.2.4.{number}" for number in (50, 51, 53, 55, 57, 70)]
_COMPRESSED = (
    uid.RLELossless,
    *uid.JPEG2000TransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *_JPEG_PROCESSES,
)


def is_available(syntax: str) -> bool:
    """Whether a transfer syntax can be decoded. pydicom asks its plugins by this name."""
    return syntax in _COMPRESSED or syntax in uid.UncompressedTransferSyntaxes


def stored_frames(encoding: Encoding, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """A file's frames in their order, as stored. A damaged one raises any error."""
    syntax = encoding.syntax
    with encoding.member.open() as file:
        file.seek(encoding.offset)
        if syntax.is_deflated:
            file = BytesIO(inflate(file, encoding.most_bytes))
        rest = filereader.read_dataset(
            file,
            encoding.implicit_vr,
            syntax.is_little_endian,
            stop_when=lambda tag, *_: not 0 < tag <= _PIXELS,
        )
    keyword = "FloatPixelData" if "FloatPixelData" in rest else "PixelData"
    frames = _decoder(syntax).iter_array(
        rest[keyword].value,
        raw=True,
        rows=shape[0],
        columns=shape[1],
        number_of_frames=encoding.frames,
        samples_per_pixel=1,
        photometric_interpretation="MONOCHROME2",
        bits_allocated=encoding.bits_allocated,
        bits_stored=encoding.bits_stored,
        pixel_representation=int(encoding.signed),
        pixel_keyword=keyword,
        pixel_vr=rest[keyword].VR,
        allow_excess_frames=False,
    )
    return (pixels for pixels, _ in frames)


@cache
def _decoder(syntax: uid.UID) -> Decoder:
    decoder = Decoder(syntax)  # our own, so that the program's other uses of pydicom are unchanged
    if syntax.is_compressed:
        decoder.add_plugin("imagecodecs", (__name__, "_decompress"))
    return decoder


def _decompress(stream: bytes, runner: DecodeRunner) -> bytearray:
    import imagecodecs

    syntax, shape = runner.transfer_syntax, (runner.rows, runner.columns)
    dtype = np.dtype(f"<u{runner.bits_allocated // 8}")
    if syntax == uid.RLELossless:
        return bytearray(imagecodecs.dicomrle_decode(stream, dtype))
    if syntax in uid.JPEG2000TransferSyntaxes:
        size = struct.unpack_from(">8x4I16xH", stream, stream.index(b"\xff\x4f\xff\x51"))
        right, bottom, left, top, components = size
        if (bottom - top, right - left, components) != (*shape, 1):
            raise ValueError(f"the pixels are not {shape}, as the header says")
        pixels = imagecodecs.jpeg2k_decode(stream)
    else:
        is_ls = syntax in uid.JPEGLSTransferSyntaxes
        pixels = decode_jpeg(stream, math.prod(shape) * dtype.itemsize, is_ls=is_ls)
    if pixels.shape != shape:
        raise ValueError(f"the pixels are {pixels.shape}, but the header says {shape}")
    return bytearray(pixels.astype(dtype, copy=False))
