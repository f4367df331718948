"""The trainers that bench_training.py times, each in a process of its own.

    python training_peers.py FUNCTION ARGUMENT...

The `*_epoch` ones print the seconds of their fastest epoch after the first, which compiles.
"""

import csv
import os
import sys
import time
from pathlib import Path

import numpy as np

EPOCHS = 3 if os.environ.get("LARGE") else 2
ANGLES_DEG = {"com-3d": (-20, -10, -5, 5, 10, 20), "otoxnet": tuple(range(-15, 16, 3))}


def plain_keras():
    """Keras as it comes: it is imported before otoptic can tune TensorFlow's environment."""
    environment = dict(os.environ)
    import keras

    keras.ops.ones(1)
    from otoptic.nets import freezing, network

    os.environ.clear()
    os.environ.update(environment)
    keras.utils.set_random_seed(0)
    return keras, network.build_network, freezing.freeze


def load(table, part, size_px):
    """The inputs and 0/1 labels of one part of a table, in memory."""
    from PIL import Image

    def read(path):
        if path.suffix == ".npy":
            return np.clip((np.load(path)[..., None] + 1300) / 4000, 0, 1).astype("float32")
        return np.asarray(Image.open(path).convert("RGB").resize((size_px, size_px)))

    with Path(table).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["part"] == part]
    labels = np.array([int(row["label"]) for row in rows])
    return np.stack([read(Path(row["image"])) for row in rows]), labels


def keratitis_fit(table, head_epochs, tune_epochs, batch_size):
    """The keratitis recipe as Keras' transfer-learning guide writes it. Prints validation AUC."""
    keras, build_network, freeze = plain_keras()
    from otoptic.stats import auc
    from otoptic.training import load_recipe

    recipe = load_recipe("keratitis-mobilenetv2")
    network = build_network(recipe.network, (224, 224, 3), "binary", 2)
    flip, turn = keras.layers.RandomFlip("horizontal"), keras.layers.RandomRotation(20 / 360)
    model = keras.Sequential([keras.Input((224, 224, 3)), flip, turn, network])
    parts = (load(table, part, 224) for part in ("train", "validation"))
    training, validation = ((inputs, labels[:, None]) for inputs, labels in parts)
    best = {"loss": np.inf}

    def keep_best(_, logs):
        if logs["val_binary_crossentropy"] < best["loss"]:
            best.update(loss=logs["val_binary_crossentropy"], weights=model.get_weights())

    for phase, epochs in zip(recipe.phases.values(), (head_epochs, tune_epochs), strict=True):
        freeze(network, phase.frozen)
        optimizer = keras.optimizers.RMSprop(phase.learning_rate)
        model.compile(optimizer, "binary_crossentropy", metrics=["binary_crossentropy"])
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=keep_best)]
        model.fit(*training, int(batch_size), int(epochs), 0, callbacks, validation_data=validation)
        model.set_weights(best["weights"])
    print(auc(validation[1][:, 0] == 1, model.predict(validation[0], verbose=0)[:, 0]))


def untrained_network(spec, shape, task, classes, *_, **options):
    """Speed needs no download. The wide variance keeps a deep random network within float16."""
    from otoptic.nets.network import build_network

    model = build_network(spec, shape, task, classes, None, **options)
    for layer in model.layers:
        if hasattr(layer, "moving_variance"):
            layer.moving_variance.assign(layer.moving_variance * 4)
    return model


def our_epoch(name, table, size_px, batch_size):
    from otoptic.training import SplitOptions, load_recipe, make_plan, train
    from otoptic.training.fitting import trainer

    trainer.build_network = untrained_network
    settings = [f"epochs={EPOCHS}", f"batch_size={batch_size}", "repeats=1", "oversample=false"]
    settings += ["cached_views=0", "views={}"]
    settings += [f"size=[{size_px},{size_px}]"] if name == "otoxnet" else []
    plan = make_plan(load_recipe(name, settings), [table], splits=SplitOptions(1, 0, column="part"))
    starts = []

    def note(description="", **_):
        if "tune" in description or "validating" in description:
            starts.append(time.perf_counter())

    list(train(plan, Path(table).with_name("run"), force=True, on_progress=note))
    print(np.diff(starts)[1:].min())


def fastest_epoch(run_epoch):
    seconds = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        run_epoch()
        seconds.append(time.perf_counter() - start)
    print(min(seconds[1:]))


def papers_epoch(name, table, size_px, batch_size):
    """float32 `fit`, with SciPy turning each input on the host."""
    keras, _, freeze = plain_keras()
    from scipy import ndimage

    from otoptic.training import load_recipe

    recipe, batch_size = load_recipe(name, ["binary=softmax"]), int(batch_size)
    inputs, labels = load(table, "train", int(size_px))
    model = untrained_network(recipe.network, inputs.shape[1:], "binary", 2, portable=True)
    freeze(model, recipe.phases["tune"].frozen, recipe.phases["tune"].train_batch_norm)
    model.compile(keras.optimizers.Adam(1e-5), "sparse_categorical_crossentropy", jit_compile=False)
    rng = np.random.default_rng(0)

    def turned(x):
        return ndimage.rotate(x, rng.choice(ANGLES_DEG[name]), reshape=False, order=1)

    def batches():
        for rows in rng.permutation(len(inputs)).reshape(-1, batch_size):
            yield np.stack([turned(x) for x in inputs[rows]]).astype("float32"), labels[rows]

    steps = len(inputs) // batch_size
    fastest_epoch(lambda: model.fit(batches(), steps_per_epoch=steps, verbose=0))


def torch_network(name):
    import torchvision
    from torch import nn

    if name == "otoxnet":
        model = torchvision.models.resnet101(num_classes=2).requires_grad_(False).eval()
        nn.ModuleList([model.layer3[-2:], model.layer4, model.fc]).requires_grad_(True)
        return model
    blocks = [
        (nn.Conv3d(given, made, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2), nn.BatchNorm3d(made))
        for given, made in ((1, 64), (64, 64), (64, 128), (128, 256))
    ]
    head = (nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(256, 64), nn.ReLU(), nn.Dropout(0.3))
    return nn.Sequential(*(layer for block in blocks for layer in block), *head, nn.Linear(64, 2))


def torch_epoch(name, table, size_px, batch_size):
    """Eager PyTorch, with autocast on a GPU, and loader processes that turn each input."""
    import torch
    from torchvision.transforms import v2

    inputs, labels = load(table, "train", int(size_px))
    inputs = torch.from_numpy(inputs).movedim((-1, 1, 2), (1, -2, -1))
    turn = v2.RandomRotation(max(ANGLES_DEG[name]), v2.InterpolationMode.BILINEAR)
    on_gpu = torch.cuda.is_available()
    device, torch.backends.cudnn.benchmark = "cuda" if on_gpu else "cpu", True
    workers = min(8, os.cpu_count()) * on_gpu
    loader = torch.utils.data.DataLoader(
        range(len(inputs)),
        int(batch_size),
        shuffle=True,
        collate_fn=lambda rows: (
            torch.stack([*map(turn, inputs[rows])]),
            torch.tensor(labels[rows]),
        ),
        num_workers=workers,
        persistent_workers=on_gpu,
        pin_memory=on_gpu,
    )
    model = torch_network(name).to(device)
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-5)
    scaler = torch.amp.GradScaler(enabled=on_gpu)

    def run_epoch():
        for x, y in loader:
            with torch.autocast(device, enabled=on_gpu):
                outputs = model(x.to(device, non_blocking=True).float())
                loss = torch.nn.functional.cross_entropy(outputs, y.to(device))
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        loss.item()  # waits for the device

    fastest_epoch(run_epoch)


def device():
    from otoptic.nets.runtime import device_name

    print(device_name())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
