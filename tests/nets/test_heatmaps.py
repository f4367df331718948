import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from otoptic.nets.heatmaps import heatmap


def test_a_cell_is_centred_on_the_voxels_that_it_pooled():
    cells = np.zeros((18, 18, 4))
    cells[15, 2, 1] = 1
    heat = heatmap(cells, (150, 150, 32))
    centre = [np.average(index, weights=heat) for index in np.indices(heat.shape)]
    np.testing.assert_allclose(centre, [15 * 8 + 3.5, 2 * 8 + 3.5, 8 + 3.5], atol=1e-3)


@given(
    st.sampled_from([(3, 4), (3, 4, 2)]).flatmap(
        lambda shape: arrays(np.float32, shape, elements=st.integers(-9, 9))
    ),
    st.integers(2, 9),
)
def test_a_map_peaks_at_one_or_is_all_zero(signed, zoom):
    shape = tuple(side * zoom + 1 for side in signed.shape)
    heat = heatmap(signed, shape)
    assert heat.shape == shape and heat.dtype == np.float32
    assert (heat.min() >= 0, heat.max()) == (True, (signed > 0).any())
