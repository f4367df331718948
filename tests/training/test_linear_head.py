import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from otoptic.training.fitting.linear_head import LinearProblem


@pytest.mark.parametrize("classes", [2, 4])
def test_the_head_is_scikit_learns_weighted_logistic_regression(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, 200)
    features = (rng.normal(size=(classes, 12))[labels] + rng.normal(3, 2, (200, 12))).astype("f")
    weights = rng.uniform(0.5, 2, (200, 1))
    targets = np.eye(classes)[labels][:, classes == 2 :]
    problem = LinearProblem.of(features.copy(), targets, weights, softmax=classes > 2)
    kernel, bias = problem.solve([50.0, 5.0])[1]
    logits = features @ kernel + bias
    peer = LogisticRegression(C=1 / 5.0, tol=1e-8).fit(problem.features, labels, weights[:, 0])
    expected = peer.predict_proba(problem.features)[:, classes == 2 :]
    assert np.abs((softmax(logits, 1) if classes > 2 else expit(logits)) - expected).max() < 2e-3


def test_constant_features_give_the_base_rate():
    targets = np.array([[1.0], [0], [0], [0]])
    _, bias = LinearProblem.of(np.ones((4, 3), "f"), targets, np.ones((4, 1)), False).solve([1.0])[
        0
    ]
    assert expit(bias) == pytest.approx(0.25, abs=1e-3)
