import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from otoptic.cohort.pixels import content_key
from otoptic.errors import InputError, UsageError
from otoptic.nets.specs import NetworkSpec
from otoptic.phantoms.photos import draw_cornea
from otoptic.regions import write_region
from otoptic.training.card import Geometry, InputSpec
from otoptic.training.preprocess import prepare, resolve_input

SHAPE = (8, 6, 4)
VOXELS = np.linspace(-2000, 3000, 8 * 6 * 4).astype(np.int16).reshape(SHAPE)
SPEC = InputSpec("volume", SHAPE, geometry=Geometry(SHAPE))


def region(folder, voxels=VOXELS, **fields):
    return write_region(folder / "ear.npy", voxels, {"case": "ear"} | fields)


def test_a_large_jpeg_gives_what_its_full_decoding_would(tmp_path):
    picture = Image.fromarray(draw_cornea(np.random.default_rng(0), ["fungi"], 800)[0])
    picture.save(path := tmp_path / "eye.jpg", quality=95)
    wanted = np.array(Image.open(path).resize((64, 48), Image.Resampling.BOX), float)
    found = prepare({"image": str(path)}, InputSpec(size=(48, 64)))
    assert found.dtype == np.uint8 and np.abs(found - wanted).mean() < 1.5


def test_voxels_are_windowed_and_the_slice_is_the_central_one(tmp_path):
    wanted = np.interp(VOXELS, (-1300, 2700), (0, 1))
    np.testing.assert_allclose(prepare(region(tmp_path), SPEC)[..., 0], wanted, atol=1e-6)
    picture = prepare(region(tmp_path), replace(SPEC, kind="slice", size=SHAPE[:2]))
    np.testing.assert_allclose(picture[..., 1], wanted[:, :, 2] * 255, atol=0.51)


@pytest.mark.parametrize(
    ("voxels", "fields", "cause"),
    [
        (VOXELS[:, :, :3], {}, "8x6x3 voxels, but the model takes 8x6x4"),
        (VOXELS, {"spacing": [0.5] * 3}, "0.5x0.5x0.5 mm, but the model takes 0.43x0.43x0.7"),
        (VOXELS, {"mirrored": True}, "cut with --mirror"),
        (VOXELS / 3000, {}, "blank"),
        (VOXELS.astype(np.uint8), {}, "takes Hounsfield units"),
        (np.stack([VOXELS] * 2), {}, "two ears"),
    ],
)
def test_a_region_unlike_the_models_is_refused(voxels, fields, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        prepare(region(tmp_path, voxels, **fields), SPEC)


def test_the_data_settles_what_the_recipe_leaves_open(tmp_path):
    missing = {"case": "gone", "image": str(tmp_path / "gone.npy")}
    records = [missing, region(tmp_path, VOXELS.astype(np.uint8), spacing=[1, 2, 3], mirrored=True)]
    found = resolve_input(InputSpec("volume"), NetworkSpec("conv3d"), records)
    assert found == InputSpec("volume", SHAPE, "bytes", geometry=Geometry(SHAPE, (1, 2, 3), True))
    assert resolve_input(InputSpec("slice"), NetworkSpec("inception_v3"), records).size == (
        299,
        299,
    )
    with pytest.raises(UsageError, match="cannot take"):
        resolve_input(InputSpec("photo"), NetworkSpec("conv3d"), records)


def test_an_ear_is_known_alone_and_in_a_pair(tmp_path):
    np.save(tmp_path / "pair.npy", np.stack([VOXELS + 1, VOXELS]))
    right, left = ({"image": str(tmp_path / "pair.npy"), "side": s} for s in ("right", "left"))
    assert content_key(right) != content_key(left) == content_key(region(tmp_path))
