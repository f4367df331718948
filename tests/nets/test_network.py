import numpy as np
import pytest
from safetensors.numpy import save_file

from otoptic.errors import InputError, UsageError
from otoptic.nets.freezing import block_ends, freeze, last_frozen, split_at
from otoptic.nets.network import build_network
from otoptic.nets.onnx.export import fast_forward
from otoptic.nets.runtime import keras
from otoptic.nets.specs import NetworkSpec, feature_layer


def pixels(*shape):
    return np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)


@pytest.fixture(scope="module")
def mobilenet():
    return build_network(NetworkSpec("mobilenet_v2"), (64, 64, 3), "binary", 2, None)


def test_the_3d_network_has_the_papers_parameter_count():
    spec = NetworkSpec("conv3d", hidden_units=64, dropout=0.3, binary="softmax")
    assert build_network(spec, (150, 150, 32, 1), "binary", 2).count_params() == 1_237_378


def test_heatmaps_come_from_the_last_convolution_unless_the_volume_is_small():
    shapes = [(150, 150, 32, 1), (64, 64, 64, 1), (32, 32, 32, 1), (28, 28, 28, 1), (6, 6, 6, 1)]
    found = [feature_layer(NetworkSpec("conv3d"), shape) for shape in shapes]
    assert found == ["conv4", "conv4", "conv3", "conv3", "conv1"]
    assert feature_layer(NetworkSpec("conv3d", filters=(8,) * 5), shapes[0]) == "conv5"


def test_a_volume_too_small_for_five_blocks_is_refused():
    with pytest.raises(UsageError, match="28x28x28 does not fit"):
        build_network(NetworkSpec("conv3d", filters=(2,) * 5), (28, 28, 28, 1), "binary", 2)


@pytest.mark.parametrize("kernel", [3, 5])
def test_the_fast_3d_network_learns_what_the_stock_one_does(kernel):
    spec, volumes = (
        NetworkSpec("conv3d", filters=(3, 4), kernel=kernel),
        pixels(2, 11, 9, 6, 1) / 255,
    )
    stock, fast = (
        build_network(spec, volumes.shape[1:], "binary", 2, portable=p) for p in (True, False)
    )
    fast.set_weights(stock.get_weights())
    np.testing.assert_allclose(fast_forward(fast)(volumes), stock(volumes), atol=1e-5)
    for model in (stock, fast):
        model.compile(keras.optimizers.SGD(0.1), "binary_crossentropy", run_eagerly=True)
        model.train_on_batch(volumes, np.array([0, 1]))
    for ours, theirs in zip(fast.get_weights(), stock.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_mobilenet_is_cut_where_keras_first_72_layers_end(mobilenet):
    theirs = keras.applications.MobileNetV2((64, 64, 3), include_top=False, weights=None)
    prefix, rest = split_at(mobilenet, last_frozen(mobilenet, 0.47).name)
    assert prefix.count_params() == sum(layer.count_params() for layer in theirs.layers[:72])
    batch = pixels(2, 64, 64, 3)
    in_parts = fast_forward(rest)(fast_forward(prefix)(batch))
    np.testing.assert_allclose(in_parts, mobilenet(batch), atol=1e-5)


def test_the_shares_at_either_end_freeze_nothing_and_the_whole_backbone(mobilenet):
    assert [last_frozen(mobilenet, share).name for share in (0, 1)] == ["image", "features"]
    assert len(block_ends(mobilenet)) == 19


@pytest.mark.parametrize(
    ("share", "train_batch_norm", "moving"),
    [
        (1, True, {"logits"}),
        (0.67, False, {"conv3", "logits"}),
        (0.67, True, {"conv3", "bn3", "logits"}),
    ],
)
def test_fit_moves_only_what_is_not_frozen(share, train_batch_norm, moving):
    model = build_network(NetworkSpec("tiny"), (16, 16, 3), "binary", 2)
    freeze(model, share, train_batch_norm)
    before = {layer.name: layer.get_weights() for layer in model.layers}
    model.compile("sgd", "binary_crossentropy")
    model.fit(pixels(4, 16, 16, 3), np.array([1, 1, 1, 0]), verbose=0)
    assert moving == {
        layer.name
        for layer in model.layers
        if not all(map(np.array_equal, before[layer.name], layer.get_weights()))
    }


@pytest.mark.parametrize("backbone", ["xception", "resnet152_v2"])
def test_keras_applications_load_from_a_file_and_export(backbone, tmp_path):
    name, module = {
        "xception": ("Xception", keras.applications.xception),
        "resnet152_v2": ("ResNet152V2", keras.applications.resnet_v2),
    }[backbone]
    theirs = getattr(module, name)(include_top=False, weights=None, input_shape=(72, 72, 3))
    theirs.save_weights(path := tmp_path / "notop.weights.h5")
    model = build_network(NetworkSpec(backbone), (72, 72, 3), "binary", 2, path)
    batch = pixels(1, 72, 72, 3)
    wanted = np.array(theirs(module.preprocess_input(batch.copy())))
    found = fast_forward(split_at(model, "features")[0])(batch)
    assert np.linalg.norm(found - wanted) < 1e-4 * np.linalg.norm(wanted)
    assert split_at(model, last_frozen(model, 0.5).name)[1].output_shape == (None, 1)


def test_weights_that_cannot_be_had_are_an_error_not_a_random_start(tmp_path, monkeypatch):
    def build(weights):
        return build_network(NetworkSpec("resnet18"), (32, 32, 3), "binary", 2, weights)

    def unreachable(*_, **__):
        raise ConnectionError

    save_file({"conv1.weight": np.zeros((8, 3, 7, 7), np.float32)}, tmp_path / "other")
    (tmp_path / "text").write_text("not weights")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    for weights, cause in [
        (tmp_path / "other", "conv1 is missing or differs"),
        (tmp_path / "text", "not a readable"),
        ("imagenet", "cannot download"),
    ]:
        with pytest.raises(InputError, match=cause):
            build(weights)
