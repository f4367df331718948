import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from otoptic.training.fitting.calibration import fit_calibration


def test_each_label_gets_scikit_learns_slope_and_intercept():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (4000, 2))
    truth = (rng.random(logits.shape) < expit(logits * [0.4, 1.5] + [-1, 0.5])).astype(float)
    found = fit_calibration(logits, truth, softmax=False, shifts=True)
    for label in range(2):
        peer = LogisticRegression(C=1e9).fit(logits[:, [label]], truth[:, label])
        wanted = peer.coef_[0, 0], peer.intercept_[0]
        assert (found.scale[label], found.shift[label]) == pytest.approx(wanted, abs=0.03)


def test_a_planted_temperature_is_found_without_shifts():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 5, (4000, 3))
    truth = rng.multinomial(1, softmax(logits / 4, axis=1))
    found = fit_calibration(logits, truth, softmax=True, shifts=False)
    assert found.scale == pytest.approx([0.25] * 3, abs=0.02) and not found.shift.any()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 30), st.booleans())
def test_a_moved_threshold_makes_the_same_decisions(seed, count, two_units):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (count, 1 + two_units))
    truth = np.eye(2)[rng.integers(0, 2, count)][:, -logits.shape[1] :]
    found = fit_calibration(logits, truth, two_units, shifts=True)

    def positive(logits):
        return (softmax(logits, axis=1) if two_units else expit(logits))[:, -1]

    moved = found.of_thresholds({"ulcer": 0.45})["ulcer"]
    assert np.array_equal(positive(found.of_logits(logits)) >= moved, positive(logits) >= 0.45)
