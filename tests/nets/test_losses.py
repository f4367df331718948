import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from otoptic.errors import UsageError
from otoptic.nets.losses import loss_weights, targets, weighted_loss
from otoptic.nets.specs import LossSpec, NetworkSpec

NETWORK = NetworkSpec("tiny")
LABELS = ("bacteria", "Fungi")
TRUTH = np.array([[1, 0], [1, 1], [1, 0], [0, 0]], np.float32)  # odds of 1/3 and 3
SCORES = np.array([[0.9, 0.2], [0.6, 0.3], [0.5, 0.5], [0.2, 0.1]], np.float32)
PLAIN = -np.log(np.where(TRUTH, SCORES, 1 - SCORES))


def multilabel_loss(spec):
    weights = loss_weights(spec, NETWORK, "multilabel", LABELS, TRUTH)
    return np.array(weighted_loss(TRUTH, SCORES, weights, softmax=False))


def test_balanced_softmax_is_scikit_learns():
    labels = np.array([0, 0, 0, 1, 1, 2])
    truth = np.eye(3, dtype=np.float32)[labels]
    scores = np.random.default_rng(0).dirichlet(np.ones(3), 6).astype(np.float32)
    weights = loss_weights(LossSpec("balanced"), NETWORK, "multiclass", "abc", truth)
    wanted = log_loss(labels, scores, sample_weight=compute_sample_weight("balanced", labels))
    assert np.mean(weighted_loss(truth, scores, weights, True)) == pytest.approx(wanted, rel=1e-5)


def test_balanced_weighs_positives_and_released_weighs_the_whole_label():
    odds = np.array([1 / 3, 3])
    for form, weights in (("balanced", np.where(TRUTH, odds, 1)), ("released", odds), ("none", 1)):
        wanted = (weights * PLAIN).mean(axis=1)
        np.testing.assert_allclose(multilabel_loss(LossSpec(form)), wanted, rtol=1e-5)


def test_costs_follow_the_labels_names_not_their_order():
    spec = LossSpec("released", costs={"amoeba": 0.545, "fungi": 0.434, "bacteria": 0.021})
    wanted = 0.8 * (PLAIN * [1 / 3, 3]).mean(1) + 0.2 * (PLAIN * [0.021, 0.434]).mean(1)
    np.testing.assert_allclose(multilabel_loss(spec), wanted, rtol=1e-5)
    with pytest.raises(UsageError, match="no cost for Fungi"):
        multilabel_loss(LossSpec(costs={"bacteria": 1}))


def test_one_sigmoid_learns_the_positive_class():
    truth = np.eye(2)[[0, 0, 0, 1]]
    assert targets(truth, 1).tolist() == [[0], [0], [0], [1]]
    assert loss_weights(LossSpec("balanced"), NETWORK, "binary", "ab", truth).tolist() == [[3], [1]]
