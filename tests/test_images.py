import io

import numpy as np
import pytest
from PIL import Image

from otoptic import images
from otoptic.errors import InputError
from otoptic.images import read_image, write_image
from support import damaged_copies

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
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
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


def test_a_damaged_tiff_leaves_stderr_alone(tmp_path, capfd):
    Image.fromarray(RGB).save(path := tmp_path / "a.tif", compression="tiff_adobe_deflate")
    whole = path.read_bytes()
    path.write_bytes(whole[:8] + bytes(20) + whole[28:])
    with pytest.raises(InputError, match="cannot decode"):
        read_image(path)
    assert capfd.readouterr().err == ""
