import numpy as np
import pytest

from otoptic.nets.familiarity import Familiarity, fit_familiarity

NONE = np.zeros(0)


def patients(rng, count, mixing):
    """Features with a few strong directions, as a network's have."""
    return rng.normal(size=(count, len(mixing))) @ mixing + rng.normal(
        size=(count, mixing.shape[1])
    )


def test_new_patients_are_familiar_and_a_small_step_off_their_directions_is_not():
    rng = np.random.default_rng(0)
    mixing = rng.normal(0, 3, (6, 200))
    own = patients(rng, 120, mixing)
    # Five near copies of each patient must not make the limit tight.
    rows = np.repeat(own, 5, axis=0) + rng.normal(0, 0.05, (600, 200))
    found = fit_familiarity(rows, np.repeat(np.arange(120), 5), NONE, NONE)
    found = Familiarity.from_bytes(found.to_bytes())
    new = patients(rng, 500, mixing)
    assert np.mean(found.strangeness(new, np.zeros(500)) > 1) <= 0.02
    assert np.all(found.strangeness(new + rng.normal(0, 2, new.shape), np.zeros(500)) > 1)
    assert found.directions.shape[1] <= 120 // 4


def test_validation_rows_that_lie_wider_widen_the_limit():
    rng = np.random.default_rng(0)
    own, wider = rng.normal(size=(80, 20)), rng.normal(0, 3, (40, 20))
    found = fit_familiarity(own, np.arange(80), wider, NONE)
    assert np.all(found.strangeness(wider, np.zeros(40)) < 1)


@pytest.mark.parametrize(("trained_mm", "fine_mm", "thick_mm"), [(0.3, 1.0, 1.25), (2.0, 2.5, 5)])
def test_far_thicker_slices_are_unfamiliar(trained_mm, fine_mm, thick_mm):
    own = np.random.default_rng(0).normal(size=(40, 8))
    found = fit_familiarity(own, np.arange(40), NONE, np.array([trained_mm] * 39 + [9]))
    strangeness = found.strangeness(np.zeros((3, 8)), np.array([0, fine_mm, thick_mm]))
    assert list(strangeness > 1) == [False, False, True]


@pytest.mark.parametrize("groups", [[0], [0, 0, 0], [0, 1, 2]])
def test_too_little_data_gives_no_false_alarm(groups):
    same = np.ones((len(groups), 4), "f")
    found = fit_familiarity(same, np.array(groups), NONE, NONE)
    assert found.strangeness(same, np.zeros(len(same))).max() <= 1
