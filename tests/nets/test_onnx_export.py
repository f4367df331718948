import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from otoptic.nets.freezing import split_at
from otoptic.nets.gradients import layer_gradients
from otoptic.nets.network import build_network
from otoptic.nets.onnx.export import export_twin, fast_forward
from otoptic.nets.onnx.session import open_session
from otoptic.nets.specs import NetworkSpec, feature_layer
from otoptic.training.card import InputSpec
from small_models import EAR, EAR_CARD, EYE_CARD, network

THREE = {"classes": ("a", "b", "c"), "input": InputSpec(size=(44, 56))}
GRID = NetworkSpec("tiny", pool="grid", batch_norm=True, dropout=0.3)
CARDS = {
    "sigmoid": EYE_CARD,
    "hidden": replace(
        EYE_CARD, task="multiclass", network=NetworkSpec("tiny", hidden_units=9), **THREE
    ),
    "grid": replace(EYE_CARD, task="multilabel", network=GRID, **THREE),
    "parallel": replace(EYE_CARD, task="multilabel", network=replace(GRID, parallel=True), **THREE),
    "taps": replace(EYE_CARD, network=NetworkSpec("tiny", taps=(0.3, 1), pool="weighted")),
    "last convolution": EAR_CARD,
    "small volume": replace(EAR_CARD, input=replace(EAR, size=(22, 19, 12))),
}


@pytest.mark.parametrize("name", CARDS)
def test_the_twins_scores_and_gradients_are_those_of_keras(name):
    card, rng = CARDS[name], np.random.default_rng(0)
    model, layer = network(card), feature_layer(card.network, card.input.shape)
    batch = rng.uniform(0, 1 if card.input.geometry else 255, (3, *card.input.shape)).astype("f")
    direction = rng.normal(size=(3, model.output_shape[1])).astype("f")
    twin = export_twin(model, layer)
    for graph in (twin.whole, twin.head):
        onnx.checker.check_model(graph, full_check=True)

    scores, features = open_session(twin.whole).run(None, {"image": batch})
    feeds = {"features": features, "direction": direction}
    head_scores, gradients = open_session(twin.head).run(None, feeds)
    wanted_features, wanted_gradients = layer_gradients(model, layer)(batch, direction)
    np.testing.assert_allclose(scores, model(batch), atol=1e-5)
    np.testing.assert_allclose(head_scores, scores, atol=1e-6)
    np.testing.assert_allclose(features, wanted_features, atol=1e-4)
    # Where a pool's inputs are all zero either may win; the rectifier passes no gradient there.
    active = wanted_features > 1e-4
    assert np.abs(wanted_gradients[active]).max() > 1e-4
    np.testing.assert_allclose(gradients[active], wanted_gradients[active], atol=1e-6)


def test_the_pair_of_backbones_has_a_twin_and_gradients_at_its_input():
    spec = NetworkSpec("convnext_dinov2", taps=(0.05, 0.2))
    model = build_network(spec, (32, 48, 3), "binary", 2, None)
    batch = np.random.default_rng(0).uniform(0, 255, (2, 32, 48, 3)).astype("f")
    features = split_at(model, "features")[0]
    assert features.output_shape == (None, 2, 3, 96 + 192 + 2 * 384)
    np.testing.assert_allclose(fast_forward(features)(batch), features(batch), atol=1e-3)
    assert np.abs(layer_gradients(model, "image")(batch, np.ones((2, 1), "f"))[1]).max() > 0
