import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms
from pydicom import Dataset, FileMetaDataset, encaps, uid

from otoptic import images
from otoptic.errors import InputError
from otoptic.images import pixels_of, read_image, write_image
from support import damaged_copies

pillow_heif.register_heif_opener()

RGB = np.zeros((32, 48, 3), np.uint8)
RGB[:16, :16] = (200, 40, 40)
RGB[16:] = (40, 40, 200)
GREY = RGB[..., :1].repeat(3, axis=2)


def rotated_with_exif():
    exif = Image.Exif()
    exif[0x0112] = 6  # to show it, turn it a quarter clockwise
    return Image.fromarray(np.rot90(RGB)), {"exif": exif, "quality": 100, "subsampling": 0}


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("é.JPG", *rotated_with_exif(), RGB),
        ("web.jfif", *rotated_with_exif(), RGB),
        ("cmyk.jpg", Image.fromarray(RGB).convert("CMYK"), {"quality": 100}, RGB),
        ("alpha.png", Image.fromarray(RGB).convert("RGBA"), {}, RGB),
        ("palette.png", Image.fromarray(RGB).quantize(4), {}, RGB),
        ("grey.bmp", Image.fromarray(GREY[..., 0]), {}, GREY),
        ("deep.png", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), {}, GREY),
        ("deep.tif", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), {}, GREY),
    ],
)
def test_every_kind_loads_as_upright_rgb(tmp_path, name, image, options, expected):
    image.save(tmp_path / name, **options)
    np.testing.assert_allclose(read_image(tmp_path / name).astype(int), expected, atol=3)
    with Image.open(tmp_path / name) as opened:
        np.testing.assert_array_equal(pixels_of(opened), read_image(tmp_path / name))
        assert opened.size == image.size


def test_large_jpegs_decode_smaller_but_never_below_the_size_asked(tmp_path):
    path = write_image(tmp_path / "big.jpg", np.zeros((1000, 1600, 3), np.uint8))
    assert read_image(path, min_side_px=224).shape == (250, 400, 3)


def test_written_pictures_keep_their_colours(tmp_path):
    np.testing.assert_array_equal(Image.open(write_image(tmp_path / "a" / "é.png", RGB)), RGB)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="megapixels"):
        read_image(write_image(tmp_path / "a.png", RGB))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF", "HEIF"])
def test_damage_gives_a_picture_or_an_input_error(tmp_path, kind):
    content, path = io.BytesIO(), tmp_path / "picture"
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(content, kind)
    path.write_bytes(content.getvalue()[: content.tell() // 2])
    with pytest.raises(InputError):
        read_image(path)
    for copy in damaged_copies(content.getvalue(), 40):
        path.write_bytes(copy)
        try:
            assert read_image(path).shape[2] == 3
        except InputError as error:
            assert error.source == path


@pytest.mark.parametrize("name", ["phone.HEIC", "phone.avif"])
def test_a_phone_picture_is_turned_upright_once(tmp_path, name):
    image, options = rotated_with_exif()
    exif = options["exif"].tobytes()
    image.save(tmp_path / name, exif=exif, quality=100, chroma=444, subsampling="4:4:4")
    np.testing.assert_allclose(read_image(tmp_path / name).astype(int), RGB, atol=4)


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("picture", [RGB, GREY[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
def test_a_sensor_of_any_depth_in_a_16_bit_file(tmp_path, encode, picture, bits):
    values = picture.astype(np.uint16) << (bits - 8)
    (path := tmp_path / "picture").write_bytes(encode(values))
    expected = RGB if picture.ndim == 3 else GREY
    np.testing.assert_array_equal(read_image(path), expected)
    np.testing.assert_array_equal(read_image(path, as_stored=True), expected >> (16 - bits))


def test_a_declared_depth_keeps_a_dark_picture_dark(tmp_path):
    dark = Image.fromarray(np.full((8, 8), 800, np.uint16))
    dark.save(tmp_path / "a.tif", tiffinfo={281: 4095})
    assert read_image(tmp_path / "a.tif").max() == 800 // 16


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_deep_picture_is_turned_upright_once(tmp_path, name):
    image, options = rotated_with_exif()
    deep = Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) << 4)
    deep.save(tmp_path / name, exif=options["exif"])
    np.testing.assert_array_equal(read_image(tmp_path / name), GREY)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# With the tags of two primaries exchanged, the first channel is blue and the last red.
BGR = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGB"), ("a.png", "RGBA"), ("a.png", "P"), ("a.tif", "RGB")]
)
def test_a_colour_profile_is_applied_unless_read_as_stored(tmp_path, name, mode):
    image = Image.fromarray(RGB[..., ::-1])
    image = image.quantize(4) if mode == "P" else image.convert(mode)
    image.save(path := tmp_path / name, icc_profile=BGR)
    np.testing.assert_allclose(read_image(path).astype(int), RGB, atol=2)
    np.testing.assert_array_equal(read_image(path, as_stored=True), RGB[..., ::-1])


@pytest.mark.parametrize("profile", [SRGB, BGR[:200], b"junk"])
def test_srgb_and_damaged_profiles_change_nothing(tmp_path, profile):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=profile)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), RGB)


def dicom(path, pixels, colours="RGB", bits=8, syntax=None, stream=None, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.update({"SOPClassUID": uid.VLPhotographicImageStorage, "Modality": "XC"})
    dataset.set_pixel_data(pixels, colours, bits)
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = encaps.encapsulate([bytes(stream)])
        dataset["PixelData"].VR = "OB"
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (RGB, {}, RGB),
        (RGB[..., ::-1].copy(), {"ICCProfile": BGR}, RGB),
        (GREY[..., 0].astype("u2") << 6, {"colours": "MONOCHROME2", "bits": 14}, GREY),
        (255 - GREY[..., 0], {"colours": "MONOCHROME1"}, GREY),
        (RGB, {"syntax": uid.JPEGLSLossless, "stream": imagecodecs.jpegls_encode(RGB)}, RGB),
        (RGB, {"syntax": uid.JPEG2000Lossless, "stream": imagecodecs.jpeg2k_encode(RGB)}, RGB),
        (
            RGB,
            {"syntax": uid.JPEGLosslessSV1, "stream": imagecodecs.jpeg8_encode(RGB, lossless=True)},
            RGB,
        ),
        (
            RGB,
            {
                "colours": "YBR_FULL",
                "syntax": uid.JPEGBaseline8Bit,
                "stream": imagecodecs.jpeg8_encode(RGB, 100, subsampling="444"),
            },
            RGB,
        ),
    ],
)
def test_photographs_in_dicom(tmp_path, pixels, options, expected):
    found = read_image(dicom(tmp_path / "IM0001", pixels, **options))
    np.testing.assert_allclose(found.astype(int), expected, atol=3)


def test_dicom_that_is_no_photograph_is_refused(tmp_path):
    with pytest.raises(InputError, match="ct-roi reads CT"):
        read_image(dicom(tmp_path / "a.dcm", GREY[..., 0], "MONOCHROME2", Modality="CT"))
    with pytest.raises(InputError, match="of 2 frames"):
        read_image(dicom(tmp_path / "a.dcm", np.stack([RGB, RGB])))
    path = tmp_path / "cut.dcm"
    path.write_bytes(dicom(path, RGB).read_bytes()[:-500])
    with pytest.raises(InputError, match="not a readable DICOM"):
        read_image(path)
