import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoptic.training.fitting.history import Epoch, best_index, stalled
from otoptic.training.fitting.sampling import epoch_samples, in_batches
from otoptic.training.recipe import TrainingSpec

TRUTH = np.eye(3)[[0] * 20 + [1] * 7 + [2] * 3]


def epoch(rows, views=4, number=0, **spec):
    rng = np.random.default_rng(number)
    return epoch_samples(np.array(rows), TRUTH, TrainingSpec(**spec), views, number, rng)


@given(st.sets(st.integers(0, 29), min_size=1), st.booleans(), st.integers(1, 3))
def test_oversampling_balances_the_classes_with_training_rows_only(rows, mirror, repeats):
    samples = epoch(sorted(rows), oversample=True, mirror=mirror, repeats=repeats)
    assert set(samples[:, 0]) == rows
    assert len(set(TRUTH[samples[:, 0]].sum(axis=0)) - {0}) == 1
    assert samples[:, 2].mean() == mirror / 2


def test_a_row_goes_through_all_its_cached_views_before_any_returns():
    views = np.concatenate([epoch([5], 6, number, repeats=2)[:, 1] for number in range(3)])
    assert sorted(views) == [1, 2, 3, 4, 5, 6]


def test_views_are_ever_new_without_a_cache_and_plain_without_augmentation():
    views = np.concatenate([epoch(range(30), None, number)[:, 1] for number in range(3)])
    assert len(set(views)) == 90
    assert not epoch(range(30), 0)[:, 1].any()


@given(st.integers(1, 30), st.integers(1, 30))
def test_batches_have_one_shape_and_miss_at_most_half_a_batch(count, batch_size):
    batches = in_batches(epoch(range(count)), batch_size)
    assert batches.shape[1:] == (batch_size, 3)
    assert len(np.unique(batches[..., 0])) >= count - batch_size / 2


HISTORY = [
    Epoch("tune", number, 1.0, loss, auc)
    for number, (loss, auc) in enumerate([(0.7, 0.6), (0.4, 0.8), (0.5, 0.9), (0.4, 0.7)], 1)
]


@pytest.mark.parametrize(("keep", "index"), [("best-loss", 1), ("best-auc", 2), ("last", 3)])
def test_the_epoch_kept(keep, index):
    assert best_index(HISTORY, keep) == index
    assert best_index([Epoch("tune", 1, 0.1), Epoch("tune", 2, 0.9)], keep) == 1


def test_patience_counts_epochs_since_the_best():
    assert [stalled(HISTORY, "best-loss", patience) for patience in range(4)] == [0, 1, 1, 0]
