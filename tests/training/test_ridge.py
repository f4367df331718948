import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from otoptic.training import load_recipe
from otoptic.training.frozen.choosing import choose_head
from otoptic.training.frozen.ridge import RidgeProblem, rescaled_error


@pytest.mark.parametrize("width", [5, 90], ids=["more rows", "more features"])
def test_the_head_and_its_held_out_outputs_are_scikit_learns(width):
    rng = np.random.default_rng(0)
    groups = rng.permutation([0] * 14 + [1, 1, 2, 2, 3, 3, 3, *range(4, 23)])
    features = rng.normal(3, 2, (40, width)).astype("f")
    targets = np.eye(3)[rng.integers(0, 3, 40)]
    problem = RidgeProblem.of(features.copy(), targets)
    standard, peer = (features - problem.mean) / problem.scale, Ridge(30)

    kernel, bias = problem.head(30)
    fitted = peer.fit(standard, targets).predict(standard)
    np.testing.assert_allclose(features @ kernel + bias, fitted, atol=1e-4)
    refitted = cross_val_predict(peer, standard, targets, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(problem.held_out(30, groups), refitted, atol=1e-4)


def test_an_error_ignores_scale_and_gives_no_credit_for_a_reversed_order():
    targets = np.array([[0.0], [1], [0], [1]])
    assert rescaled_error(0.01 * targets + 7, targets) == pytest.approx(0, abs=1e-9)
    assert rescaled_error(-targets, targets) == 0.25


def test_each_label_takes_its_own_penalty_and_the_pool_that_holds_the_signal_wins():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 2, 60)).astype("f")
    centre = features[:, 1]
    centre[:, 1] = centre[:, 0] + 0.2 * centre[:, 1]
    # One label lies in a faint difference; the other is noisy, and in what many features share.
    shared = rng.normal(size=200)
    centre[:, 2:] += shared[:, None]
    spread = shared + rng.normal(size=200)
    targets = np.column_stack([centre[:, 1] > centre[:, 0], spread > 0]).astype("f")
    recipe = load_recipe("quick", ["penalties=[1,300]"])
    choice = choose_head(features, targets, np.arange(200), "multilabel", recipe)
    assert (list(choice.blend), choice.penalties) == ([0, 1], [1, 300])
