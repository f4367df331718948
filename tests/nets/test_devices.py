from types import SimpleNamespace

import pytest

from otoptic.nets import devices


@pytest.mark.parametrize(
    ("backend", "installed", "advice"),
    [
        ("tensorflow", ["tensorflow"], ".[gpu]"),
        ("tensorflow", ["nvidia_cudnn_cu13"], ".[gpu]"),
        ("tensorflow", ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13"], "separate environments"),
        ("tensorflow", ["nvidia-cudnn-cu12"], "--debug"),
        ("jax", ["jax", "nvidia-cudnn-cu12"], "jax[cuda12]"),
    ],
)
def test_an_unused_card_is_explained(backend, installed, advice, monkeypatch):
    found = [SimpleNamespace(name=name) for name in installed]
    monkeypatch.setattr(devices, "distributions", lambda: found)
    assert advice in devices.why_unused(backend)
