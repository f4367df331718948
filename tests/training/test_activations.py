import shutil
from contextlib import closing

import numpy as np

from otoptic.training.fitting.activations import Activations

SAMPLES = np.array([[0, 0, 0], [0, 1, 0], [0, 1, 1], [7, 2, 0], [7, 99, 0]])


def taken_twice(folder, between=lambda: None):
    computed = []

    def forward(batch):
        computed.extend(batch.tolist())
        return batch * 0.5

    with closing(Activations(lambda samples: samples, forward, (3,), 2, folder, 2)) as cache:
        between()
        assert np.array_equal(cache.take(SAMPLES), SAMPLES * 0.5)
        assert np.array_equal(cache.take(SAMPLES[::-1]), SAMPLES[::-1] * 0.5)
        assert not list(folder.iterdir())
    return computed[len(SAMPLES) :]


def test_only_a_view_that_never_returns_is_computed_again(tmp_path):
    assert taken_twice(tmp_path) == [[7, 99, 0]]


def test_a_filling_disk_costs_time_and_not_the_result(tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=1000)
    again = taken_twice(tmp_path, lambda: monkeypatch.setattr(shutil, "disk_usage", lambda _: full))
    assert len(again) == len(SAMPLES)
