"""The one loader and writer of 2D pictures. Arrays are RGB, uint8, (rows, columns, 3)."""

import io
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps

from otoptic.errors import InputError, Source, parsing
from otoptic.files import HEADER_BYTES, has_dicom_mark, write_bytes

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform
    from pydicom import Dataset

MAX_PIXELS = 120_000_000

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_PNG_DEPTH_AT = 24
_TIFF_BITS_PER_SAMPLE, _TIFF_MAX_SAMPLE_VALUE = 258, 281
# A 14-bit sensor cannot be told from a dark 16-bit picture, so only a declared one counts.
_SENSOR_BITS = (8, 10, 12, 16)
SCAN_MODALITIES = ("CT", "MR", "PT")


def read_image(
    path: Source, min_side_px: int | None = None, *, as_stored: bool = False
) -> np.ndarray:
    """Read a photograph as upright sRGB, whatever its format, colour profile and depth.

    Args:
        path: A JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF or DICOM file, under any name.
        min_side_px: Lets a large JPEG be decoded at a half, a quarter or an eighth of its size,
            which is several times faster, as long as both sides keep at least this length.
        as_stored: Ignore a colour profile, and keep the high byte of 16-bit values. Models of
            the first release were trained on pictures read so.

    Example:
        rgb = read_image("eye.heic")
    """
    with Path(path).open("rb") as file:
        header = file.read(HEADER_BYTES)
        file.seek(0)
        try:
            if has_dicom_mark(header):
                with parsing("DICOM", path):
                    image = _dicom_photograph(file, path)
            else:
                image = _opened(file, header, min_side_px, as_stored)
            return np.array(_as_rgb(image if as_stored else _in_srgb(image)))
        except Image.DecompressionBombError:
            raise _too_large(path) from None
        except Image.UnidentifiedImageError:
            kinds = "JPEG, PNG, TIFF, BMP, WebP, HEIC, AVIF or DICOM"
            raise InputError(f"not a {kinds} picture", path) from None
        except (
            OSError, ValueError, SyntaxError, TypeError, OverflowError, RuntimeError, EOFError,
        ) as error:  # fmt: skip
            cause = " ".join(str(error).split())
            raise InputError(f"cannot decode the picture ({cause})", path) from error


def pixels_of(image: Image.Image, *, as_stored: bool = False) -> np.ndarray:
    """A Pillow image as `read_image` would read its file. The image is left unchanged.

    Args:
        image: In any mode.
        as_stored: As in `read_image`.

    Example:
        rgb = pixels_of(Image.open("eye.png"))
    """
    try:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16") and not as_stored:
            upright = Image.fromarray(_to_8_bits(np.asarray(upright), _declared_bits(image)))
        return np.array(_as_rgb(upright if as_stored else _in_srgb(upright)))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot decode the picture ({error})") from error


def _too_large(path: Source) -> InputError:
    return InputError(f"larger than {MAX_PIXELS // 10**6} megapixels", path)


def _opened(
    file: IO[bytes], header: bytes, min_side_px: int | None, as_stored: bool
) -> Image.Image:
    formats: tuple[str, ...] = _FORMATS
    if header[4:8] == b"ftyp":
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats = ("AVIF", "HEIF")
    # Pillow, because OpenCV fills a truncated JPEG with grey and calls it a success.
    image: Image.Image = Image.open(file, formats=formats)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if min_side_px and image.format in ("JPEG", "MPO"):
        image.draft(None, (min_side_px, min_side_px))
    if not as_stored and _has_16_bits(image, header):
        image = _from_16_bits(image, file)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _has_16_bits(image: Image.Image, header: bytes) -> bool:
    if image.format == "PNG":
        return header[_PNG_DEPTH_AT] == 16
    if image.format == "TIFF" and image.mode == "RGB":
        return np.max(image.getexif().get(_TIFF_BITS_PER_SAMPLE, 8)) == 16
    return image.mode.startswith("I;16")


def _from_16_bits(image: Image.Image, file: IO[bytes]) -> Image.Image:
    """Cameras store 10- and 12-bit values in 16-bit files, whose high bytes are nearly black."""
    if image.mode.startswith("I;16"):
        values = np.asarray(image)
    else:  # Pillow keeps only the high byte of a colour
        import cv2

        image.load()  # which refuses a truncated file
        file.seek(0)
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        if image.format == "PNG":  # both libraries turn a TIFF upright as they decode it
            flags |= cv2.IMREAD_IGNORE_ORIENTATION
        decoded = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
        if decoded is None:
            raise ValueError("its 16-bit values are damaged")
        values = decoded
    shallow = Image.fromarray(_to_8_bits(values, _declared_bits(image)))
    if image.mode == "RGBA":
        shallow.putalpha(image.getchannel("A"))
    shallow.info = image.info | {"exif": image.getexif().tobytes()}
    shallow.info.pop("transparency", None)  # a 16-bit colour, which no pixel has any more
    return shallow


def _declared_bits(image: Image.Image) -> int:
    return int(np.max(image.getexif().get(_TIFF_MAX_SAMPLE_VALUE, 0))).bit_length()


def _to_8_bits(values: np.ndarray, declared_bits: int) -> np.ndarray:
    """White is the declared depth, or else the least depth of a sensor that holds the values."""
    used_bits = max(8, int(values.max()).bit_length())
    bits = declared_bits
    if not used_bits <= declared_bits < 16:
        bits = next(depth for depth in _SENSOR_BITS if depth >= used_bits)
    return (values >> (bits - 8)).astype(np.uint8)


def _dicom_photograph(file: IO[bytes], path: Source) -> Image.Image:
    import pydicom

    dataset = pydicom.dcmread(file)
    if dataset.get("Modality") in SCAN_MODALITIES:
        raise InputError("a slice of a scan, not a photograph; ct-roi reads CT scans", path)
    if "PixelData" not in dataset:
        raise InputError("a DICOM file without a picture", path)
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise InputError(f"a DICOM file of {frames} frames, not one photograph", path)
    if dataset.Rows * dataset.Columns > MAX_PIXELS:
        raise _too_large(path)
    values, bits = _dicom_values(dataset).clip(0), dataset.BitsStored
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = pydicom.pixels.apply_color_lut(values, dataset)
        bits = 8 * values.itemsize
    pixels = _to_8_bits(values, bits)
    if dataset.PhotometricInterpretation == "MONOCHROME1":  # its lowest value is white
        pixels = 255 - pixels
    image = Image.fromarray(pixels)
    image.info["icc_profile"] = dataset.get("ICCProfile")
    return image


def _dicom_values(dataset: "Dataset") -> np.ndarray:
    """Grey or RGB. pydicom has no decoder of its own for the lossless kinds of JPEG."""
    from pydicom import encaps, pixels, uid

    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes):
        return dataset.pixel_array
    stream = encaps.get_frame(dataset.PixelData, 0, number_of_frames=1)
    size_bytes = pixels.utils.get_expected_length(dataset)
    values = decode_jpeg(stream, size_bytes, is_ls=syntax in uid.JPEGLSTransferSyntaxes)
    if dataset.PhotometricInterpretation == "YBR_FULL":
        return pixels.convert_color_space(values, "YBR_FULL", "RGB")
    return values


def decode_jpeg(stream: bytes, size_bytes: int, *, is_ls: bool) -> np.ndarray:
    """A DICOM frame's JPEG or JPEG-LS stream, which the header says decodes to that size."""
    import imagecodecs

    # A stream states a size of its own, which must not decide how much memory is spent.
    room: Any = bytearray(size_bytes)
    if is_ls:
        return imagecodecs.jpegls_decode(stream, out=room)
    if b"\xff\xd9" not in stream[-16:]:  # libjpeg would make up the missing rows
        raise ValueError("the JPEG data is cut short")
    return imagecodecs.jpeg8_decode(stream, out=room)


def _in_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    mode = {"RGBA": "RGB", "P": "RGB", "LA": "L"}.get(image.mode, image.mode)
    transform = _to_srgb(profile, mode) if profile else None
    if transform is None:
        return image
    converted = transform.apply(image.convert(mode))
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None for sRGB itself, and for a damaged or unfitting profile, which viewers ignore too."""
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    sample = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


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
