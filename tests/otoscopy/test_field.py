import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoptic.otoscopy.clips.field import Survey
from otoptic.phantoms.eardrums import draw_eardrum

TISSUE = cv2.cvtColor(draw_eardrum("effusion", side_px=420), cv2.COLOR_RGB2GRAY)


def field_of(mask, surround=0, caption_at=None):
    frames = [np.where(mask, TISSUE[9 * n :, 9 * n :][:240, :320], surround) for n in range(10)]
    for number, frame in enumerate(frames if caption_at else []):
        cv2.putText(frame, f"12:00:0{number}", caption_at, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
    return Survey(cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) for frame in frames).field()


def disc(x, y, radius):
    return cv2.circle(np.zeros((240, 320), np.uint8), (x, y), radius, 1, -1) > 0


def assert_just_inside(field, mask):
    assert field.lit[~mask].sum() < 0.003 * mask.sum()
    assert field.lit.sum() > 0.85 * mask.sum()


@given(st.integers(90, 230), st.integers(70, 170), st.integers(60, 135), st.sampled_from([0, 35]))
def test_any_circle_is_found_off_centre_or_clipped(x, y, radius, surround):
    assert_just_inside(field_of(disc(x, y, radius), surround), disc(x, y, radius))


def test_no_field_stop_means_the_whole_frame():
    assert field_of(np.ones((240, 320), bool)).lit.all()


def test_black_bars_are_left_out():
    mask = np.zeros((240, 320), bool)
    mask[:, 50:270] = True
    assert_just_inside(field_of(mask), mask)


@pytest.mark.parametrize("x", [2, 30, 120])
def test_a_clock_is_never_tissue(x):
    field = field_of(disc(160, 120, 110), caption_at=(x, 60))
    assert_just_inside(field, disc(160, 120, 110))
    assert not (field.lit & ~field.overlay)[50:61, x : x + 55].any()
    assert field.clear.sum() > 0.9 * field.lit.sum()
