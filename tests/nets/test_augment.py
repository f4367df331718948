import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from otoptic.nets.augment import AFFINE, AugmentSpec, apply_view, draw_view

EVERYTHING = AugmentSpec(
    max_rotation_deg=40,
    scales=(0.8, 1.2),
    max_shift=0.2,
    flip_left_right=True,
    flip_up_down=True,
    flip_depth=True,
    blur_sigma_px=(0.1, 2),
    jitter=0.2,
    max_hue_turns=0.1,
)


def smooth(shape, seed=0):
    noise = np.random.default_rng(seed).random(shape)
    field = ndimage.gaussian_filter(noise, (2, 2, *[0] * (len(shape) - 2)))
    field = (field - field.min()) / np.ptp(field)
    return (field * 255).astype(np.uint8) if len(shape) == 3 else field.astype(np.float32)


def augmented(pixels, seed=0, mirrored=False, **spec):
    rng = np.random.default_rng(seed)
    return apply_view(pixels, draw_view(AugmentSpec(**spec), pixels.shape, rng, mirrored))


@pytest.mark.parametrize("shape", [(30, 41, 3), (20, 24, 9, 1)])
def test_an_empty_spec_changes_nothing_and_mirroring_is_exact(shape):
    pixels = smooth(shape)
    assert np.array_equal(augmented(pixels), pixels)
    assert np.array_equal(augmented(pixels, mirrored=True), pixels[:, ::-1])


def test_a_volume_turns_in_the_axial_plane_by_degrees_as_scipy_does():
    volume = smooth((40, 40, 9, 1))
    expected = ndimage.rotate(volume, 20, axes=(0, 1), reshape=False, order=1)
    assert np.abs(augmented(volume, rotations_deg=(20,)) - expected)[8:-8, 8:-8].max() < 0.01


def test_blur_is_a_5x5_gaussian():
    volume = smooth((20, 20, 2, 1))
    expected = ndimage.gaussian_filter(volume, 1.5, radius=2, axes=(0, 1), mode="mirror")
    assert np.allclose(augmented(volume, blur_sigma_px=(1.5, 1.5)), expected, atol=1e-5)


def test_a_scale_above_one_magnifies():
    square = np.zeros((60, 60, 3), np.uint8)
    square[20:40, 20:40] = 255
    assert augmented(square, scales=(1.5,)).mean() / square.mean() == pytest.approx(2.25, rel=0.03)


def test_hue_and_saturation_leave_grey_grey():
    grey = np.repeat(smooth((16, 16, 1)), 3, axis=2)
    changed = augmented(grey, jitter=0.3, max_hue_turns=0.5).astype(int)
    assert np.ptp(changed, axis=2).max() <= 1
    assert not np.array_equal(changed, grey)


@given(st.integers(0, 2**31), st.floats(0, 180), st.floats(0, 0.9))
def test_draws_stay_within_their_limits(seed, degrees, shift):
    spec = AugmentSpec(max_rotation_deg=degrees, max_shift=shift)
    affine = draw_view(spec, (101, 101, 3), np.random.default_rng(seed))[AFFINE].reshape(2, 3)
    assert abs(np.degrees(np.arctan2(affine[1, 0], affine[0, 0]))) <= degrees + 1e-3
    centre_lands_at = np.linalg.solve(affine[:, :2], 50 - affine[:, 2])
    assert np.abs(centre_lands_at - 50).max() <= shift * 101 + 1e-3


@pytest.mark.parametrize(("shape", "tolerance"), [((30, 41, 3), 2.5), ((20, 24, 9, 1), 1e-4)])
def test_the_device_makes_the_views_that_opencv_does(shape, tolerance):
    from otoptic.nets.augment_device import ApplyViews, ops

    batch = np.stack([smooth(shape, seed) for seed in range(8)])
    rng = np.random.default_rng(0)
    views = np.stack([draw_view(EVERYTHING, shape, rng) for _ in batch])
    on_device = ops.convert_to_numpy(ApplyViews(EVERYTHING)(batch, views))
    on_host = np.stack([apply_view(*pair) for pair in zip(batch, views, strict=True)])
    assert np.abs(on_device - on_host).max() < tolerance
