import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from otoptic.nets.slabs import back_projected, picture_size, slab_picture


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 90)] * 3))
def test_any_volume_has_a_picture_that_keeps_its_brightness(shape):
    picture = slab_picture(np.full(shape, 0.4, np.float32))
    assert picture.shape == (*picture_size(shape), 3) and np.all(picture == 102)
    assert np.allclose(back_projected(np.ones((4, 12)), shape), 3)


def test_a_spot_is_drawn_back_where_it_was():
    volume = np.zeros((150, 150, 32), np.float32)
    volume[20:28, 100:108, 22:26] = 1
    drawn = back_projected(slab_picture(volume).sum(axis=2), volume.shape)
    assert volume.flat[drawn.argmax()] == 1
