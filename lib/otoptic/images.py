"""The one loader and writer of 2D pictures. Arrays are RGB, uint8, (rows, columns, 3)."""

import ctypes
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from otoptic.errors import InputError, Source
from otoptic.files import write_bytes

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 120_000_000

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")


def read_image(path: Source, min_side_px: int | None = None) -> np.ndarray:
    """Read a photograph upright, whatever its colour mode and depth.

    With `min_side_px`, a large JPEG is decoded at a half, a quarter or an eighth of its size,
    which is several times faster, as long as both sides keep at least that length.
    """
    with Path(path).open("rb") as file:
        try:
            # Pillow, because OpenCV fills a truncated JPEG with grey and calls it a success.
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "TIFF":
                _silence_libtiff()
            if min_side_px:
                image.draft(None, (min_side_px, min_side_px))
            ImageOps.exif_transpose(image, in_place=True)
            return np.array(_as_rgb(image))
        except Image.DecompressionBombError:
            raise InputError(f"larger than {MAX_PIXELS // 10**6} megapixels", path) from None
        except Image.UnidentifiedImageError:
            raise InputError("not a JPEG, PNG, TIFF, BMP or WebP picture", path) from None
        except (OSError, ValueError, SyntaxError, TypeError, OverflowError) as error:
            raise InputError(f"cannot decode the picture ({error})", path) from error


@cache
def _silence_libtiff() -> None:
    """It prints its errors as well as returning them, and Pillow has no switch for that."""
    with suppress(AttributeError, OSError):  # a build that does not export the function
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed white; save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def write_image(path: Source, rgb: np.ndarray) -> Path:
    """Write a picture whole, in the format of its extension, and return its absolute path."""
    import cv2  # its PNG encoder is several times faster than Pillow's

    pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb
    return write_bytes(path, cv2.imencode(Path(path).suffix, pixels)[1].tobytes())
