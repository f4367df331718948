import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoptic.otoscopy.stitching.adjustment import adjusted
from otoptic.otoscopy.stitching.geometry import is_plausible, moved
from otoptic.otoscopy.stitching.matching import Link

POINTS = np.mgrid[0:300:50, 0:300:50].reshape(2, -1).T.astype(float)
SIZE = np.array([300, 300])


def ring(count, noise_px, seed):
    """Poses around a circle, the noisy links between near ones, and the poses by chaining."""
    rng = np.random.default_rng(seed)
    true = []
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        pose = np.vstack([cv2.getRotationMatrix2D((0, 0), 15 * np.sin(angle), 1), (0, 0, 1)])
        pose[:2, 2] = 200 * np.cos(angle), 200 * np.sin(angle)
        true.append(pose)
    links = []
    for step in (1, 3):
        for a in range(count):
            measured = np.linalg.inv(true[(a + step) % count]) @ true[a]
            measured[:2, 2] += rng.normal(noise_px, noise_px, 2)  # biased, so that it piles up
            links.append(
                Link(a, (a + step) % count, measured, POINTS, moved(measured, POINTS), 0.3)
            )
    chained = {0: true[0]}
    for link in links[: count - 1]:
        chained[link.b] = chained[link.a] @ np.linalg.inv(link.a_to_b)
    return true, links, chained


def worst_px(poses, true):
    return max(np.abs(moved(poses[n], POINTS) - moved(true[n], POINTS)).max() for n in poses)


@given(st.integers(0, 999))
def test_closing_the_loop_removes_the_drift(seed):
    true, links, chained = ring(30, 0.2, seed)
    assert worst_px(chained, true) > 4
    assert worst_px(adjusted(chained, links, SIZE), true) < worst_px(chained, true) / 2


def test_one_false_link_is_outvoted():
    true, links, chained = ring(30, 0, 0)
    links[40].a_to_b[0, 2] += 25
    links[40].ends[:, 0] += 25
    assert worst_px(adjusted(chained, links, SIZE), true) < 0.3


@pytest.mark.parametrize("diagonal", [(1e5, 1e5), (1e-3, 1e-3), (-1, 1), (1, 1.6), (np.nan, 1)])
def test_runaway_transforms_are_rejected(diagonal):
    assert is_plausible(np.diag([1.1, 1, 1]), SIZE, max_zoom=2, max_stretch=1.3)
    assert not is_plausible(np.diag([*diagonal, 1]), SIZE, max_zoom=2, max_stretch=1.3)
