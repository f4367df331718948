import alphashape
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from otoptic.otoscopy import read_video, score
from otoptic.otoscopy.scoring.alpha_shape import alpha_shape
from otoptic.otoscopy.scoring.otoxnet import judge_otoxnet, measure_otoxnet, sharp_points

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # from alphashape


def reference_area(points, radius_px):
    return alphashape.alphashape(np.argwhere(points).astype(float), 1 / radius_px).area


def test_sharp_points_follow_the_papers_equation(plain):
    [frame] = read_video(plain.path, [20])
    grey = cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY)
    smooth = ndimage.gaussian_filter(grey.astype(float), 5, radius=15, mode="mirror")
    expected = np.abs(grey - np.rint(smooth)) > 10
    assert (sharp_points(grey) != expected).sum() < 0.01 * expected.sum()  # rounding


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([2.1, 4.3, 9.7, 60.1]), st.floats(0.7, 2))
def test_area_matches_the_alphashape_package(seed, radius_px, grain):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 50)), grain)
    points = (noise > np.quantile(noise, 0.8)).view(np.uint8)
    assert alpha_shape(points, radius_px).area_px == pytest.approx(
        reference_area(points, radius_px)
    )


def test_a_frames_area_matches_the_alphashape_package(plain):
    [frame] = read_video(plain.path, [20])
    half = frame.pixels[:, :150].copy()  # an open rim, so that the shape is not simply the field
    points = sharp_points(cv2.cvtColor(half, cv2.COLOR_RGB2GRAY))
    measures = measure_otoxnet(half, 8)
    assert measures["sharp_points"] == points.sum()
    assert measures["shape_area"] == pytest.approx(reference_area(points, 8), rel=0.02)


@pytest.mark.parametrize("pixels", [[], [(5, 5)], [(5, 5), (6, 6), (7, 7), (9, 9)]])
def test_points_that_enclose_nothing(pixels):
    points = np.zeros((20, 20), np.uint8)
    for pixel in pixels:
        points[pixel] = 1
    assert alpha_shape(points, 10).area_px == 0


def test_glare_is_white_outside_the_shape_over_the_shapes_area():
    rgb = np.full((200, 400, 3), 222, np.uint8)
    rgb[50:150:4, 20:120:4] = 0  # a sharp square, 96 pixels across
    rgb[80:120, 300:340] = 231  # white, with too faint an edge to be sharp
    measures = measure_otoxnet(rgb, 10)
    assert measures["shape_area"] == pytest.approx(96**2, rel=0.1)
    assert measures["glare"] == pytest.approx(40**2 / measures["shape_area"])
    verdicts = judge_otoxnet([measures, measures | {"glare": 0.1}])
    assert [verdict["usable"] for verdict in verdicts] == [False, True]


def test_the_index_is_the_density_scaled_within_the_clip(plain):
    records = list(score(plain.path, "otoxnet", alpha_radius_px=20))
    density = np.array([r["sharp_points"] / r["shape_area"] for r in records])
    expected = (density - density.min()) / np.ptp(density)
    expected = np.where(plain.truth.glare, None, expected).tolist()
    assert [record["sharpness"] for record in records] == pytest.approx(expected)
    assert [not record["usable"] for record in records] == plain.truth.glare.tolist()
