"""What training computes: every recipe, what is learned, and what never reaches the optimiser."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from otoptic.errors import InputError
from otoptic.inference import predict
from otoptic.phantoms.photos import write_photos, write_volumes
from otoptic.training import SplitOptions, load_recipe, recipe_names
from otoptic.training.card import read_card
from otoptic.training.preprocess import prepare
from training_support import LEARNING, TINY, plan_of, rows_of, scores_of, trained


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 48, size_px=64)


@pytest.fixture(scope="module")
def many_photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("many"), 160, size_px=64)


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    return write_volumes(tmp_path_factory.mktemp("volumes"), 20, side=32)


def small_plan(name, photos, volumes):
    """The recipe as it is, but for a small backbone and one epoch a phase."""
    recipe = load_recipe(name)
    if recipe.input.kind == "volume":
        filters = [4] * len(recipe.network.filters)
        return plan_of(name, volumes, "epochs=1", f"filters={filters}")
    table = volumes if recipe.input.kind == "slice" else photos
    return plan_of(name, table, *TINY, "epochs=1", "repeats=1")


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_trains_saves_reloads_and_predicts(name, photos, volumes, tmp_path):
    from otoptic.inference import predict
    from otoptic.nets.runtime import keras
    from otoptic.training.model_folder import load_keras
    from otoptic.training.scoring import score_inputs

    plan = small_plan(name, photos, volumes)
    trained(plan, tmp_path)
    rows = rows_of(tmp_path / "predictions.csv")
    out_of_fold = scores_of(rows)
    columns = slice(-out_of_fold.shape[1], None)
    records = [{"case": row["case"], "image": row["image"]} for row in rows]

    by_onnx = np.array([list(record["scores"].values()) for record in predict(tmp_path, records)])
    assert np.abs(by_onnx[:, columns] - out_of_fold).max() < 1e-5
    card, model = read_card(tmp_path / "fold-1"), load_keras(tmp_path / "fold-1")
    pixels = np.stack([prepare(record, card.input) for record in records[:2]])

    def forward(batch):
        return keras.ops.convert_to_numpy(model(batch))

    assert np.abs(score_inputs(forward, pixels, card.views, card.task) - by_onnx[:2]).max() < 1e-4
    assert [row["phase"] for row in rows_of(tmp_path / "history.csv")][-1] == [*plan.recipe.phases][
        -1
    ]


@pytest.mark.parametrize("accelerated", [False, True], ids=["cpu", "gpu-path"])
def test_planted_lesions_are_learned(many_photos, tmp_path, accelerated):
    settings = (*LEARNING, "l2=0", "dropout=0", "phases.head.epochs=0", "phases.tune.epochs=8")
    plan = plan_of("keratitis-mobilenetv2", many_photos, *settings)
    assert trained(plan, tmp_path, accelerated=accelerated)["sets"]["test"]["auc"] > 0.95


def test_the_gpu_path_computes_in_half_precision_and_saves_what_it_scored(volumes, tmp_path):
    from otoptic.inference import predict
    from otoptic.nets.runtime import keras
    from otoptic.training.fitting.trainer import Trainer

    plan = plan_of("com-3d", volumes, "epochs=1", "filters=[2]")
    trainer = Trainer(plan, np.zeros((1, 32, 32, 32, 1), "f"), tmp_path, accelerated=True)
    networks = trainer.working, trainer.network
    assert [n.get_layer("conv1").compute_dtype for n in networks] == ["float16", "float32"]
    assert keras.config.dtype_policy().name == "float32"
    trained(plan, tmp_path / "run", accelerated=True)
    rows = rows_of(tmp_path / "run/predictions.csv")
    scores = [
        list(r["scores"].values())[1:]
        for r in predict(tmp_path / "run", [r["image"] for r in rows])
    ]
    assert np.abs(scores - scores_of(rows)).max() < 1e-4


@pytest.mark.parametrize("accelerated", [False, True], ids=["cpu", "gpu-path"])
def test_a_fold_scores_the_same_alone_as_after_the_others(photos, tmp_path, accelerated):
    """Through every kind of phase: a fitted head, a descended one, and all layers tuned."""
    recipe = tmp_path / "phases.toml"
    recipe.write_text(
        'network = {backbone = "tiny", dropout = 0.3}\n'
        "augment = {max_rotation_deg = 20}\n"
        'training = {cached_views = 1, keep = "last"}\n'
        'phases.fit = {optimizer = "lbfgs"}\n'
        'phases.head = {optimizer = "rmsprop"}\n'
        "phases.tune = {frozen = 0.3, train_batch_norm = true, learning_rate = 0.01}\n"
    )
    plan = plan_of(recipe, photos, "size=[16,16]", folds=2)
    trained(plan, tmp_path / "both", accelerated=accelerated)
    trained(plan, tmp_path / "alone", fold=2, accelerated=accelerated)
    after, alone = (np.load(tmp_path / run / "fold-2/training.npz") for run in ("both", "alone"))
    np.testing.assert_allclose(after["scores"], alone["scores"], atol=1e-6)


def test_the_gpu_path_meets_one_size_of_batch(photos, tmp_path, monkeypatch):
    from otoptic.nets.runtime import keras

    sizes, predict = set(), keras.Model.predict_on_batch
    monkeypatch.setattr(
        keras.Model, "predict_on_batch", lambda self, x: sizes.add(len(x)) or predict(self, x)
    )
    settings = (*TINY, "phases.tune.epochs=0", "phases.head.optimizer=lbfgs", "views.flip=true")
    trained(plan_of("keratitis-mobilenetv2", photos, *settings), tmp_path, accelerated=True)
    assert sizes == {64}


@pytest.mark.parametrize("name", ["com-2d", "multilabel-v1", "otoxnet"])
def test_calibration_changes_the_scores_and_none_of_a_papers_decisions(name, photos, tmp_path):
    settings = (*TINY, "kind=photo", "epochs=1", "repeats=1", "threshold=0.5", "frozen=1")
    settings += ("views.rotations_deg=[]", "views.scales=[0.9]", "hidden_units=0")
    tables = []
    for calibrate in ("false", "true"):
        trained(plan_of(name, photos, *settings, f"calibrate={calibrate}"), tmp_path / calibrate)
        tables.append(rows_of(tmp_path / calibrate / "predictions.csv"))
    decisions = [[[row[k] for k in row if k.startswith("prediction")] for row in t] for t in tables]
    assert decisions[0] == decisions[1]
    assert np.abs(scores_of(tables[0]) - scores_of(tables[1])).max() > 0.005


def test_a_run_that_could_take_days_says_so_first(volumes, tmp_path, caplog):
    def stop(description="", **_):
        if "tune" in description:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(plan_of("com-3d", volumes, "repeats=1000"), tmp_path, on_progress=stop)
    assert "days here" in caplog.text and "quick" in caplog.text


def test_shuffled_labels_give_chance_where_true_ones_do_not(many_photos, tmp_path):
    rows = rows_of(many_photos)
    records = [row | {"image": many_photos.parent / row["image"]} for row in rows]
    labels = np.random.default_rng(0).permutation([row["label"] for row in rows]).tolist()
    shuffled = [record | {"label": label} for record, label in zip(records, labels, strict=True)]
    true, chance = (
        trained(plan_of("quick", table, "backbone=tiny", folds=3), tmp_path / name)["sets"]["test"]
        for name, table in (("true", records), ("shuffled", shuffled))
    )
    assert true["auc"] > 0.7  # on random features
    assert abs(chance["auc"] - 0.5) < 0.14  # three standard errors


@pytest.mark.parametrize("name", ["quick", "otoxnet"])
def test_test_rows_do_not_shape_the_model_or_its_threshold(name, photos, tmp_path):
    records = [
        {"image": photos.parent / row["image"], "label": row["label"]}
        | {"part": "test" if index >= 36 else "train"}
        for index, row in enumerate(rows_of(photos))
    ]
    swapped = {"bacterial": "fungal", "fungal": "bacterial"}
    other = [
        *records[:36],
        *(record | {"label": swapped[record["label"]]} for record in records[39:]),
    ]
    settings = (*TINY, "epochs=2", "repeats=1", "threshold=youden", "views={}")
    cards = []
    for index, table in enumerate((records, other)):
        splits = SplitOptions(1, 0.2, column="part")
        trained(plan_of(name, table, *settings, splits=splits), tmp_path / str(index))
        cards.append(read_card(tmp_path / f"{index}/fold-1"))
    assert cards[0].file_hashes["model.onnx"] == cards[1].file_hashes["model.onnx"]
    assert cards[0].thresholds == cards[1].thresholds != {"fungal": 0.5}


def test_cached_activations_are_computed_once_and_frozen_layers_stay(photos, tmp_path, monkeypatch):
    from otoptic.nets.freezing import last_frozen
    from otoptic.training.fitting.sampling import Pixels
    from otoptic.training.fitting.trainer import Trainer
    from otoptic.training.model_folder import load_keras

    taken, take = [], Pixels.take
    monkeypatch.setattr(
        Pixels, "take", lambda self, s: taken.extend(map(bytes, s)) or take(self, s)
    )
    plan = plan_of(
        "keratitis-mobilenetv2",
        photos,
        *TINY,
        "epochs=3",
        "cached_views=2",
        "keep=last",
        "batch_size=1",
        folds=2,
    )
    trained(plan, tmp_path)
    assert len(taken) < 1.1 * len(set(taken)) <= 1.1 * 48 * 3  # filling a batch repeats a few

    before = Trainer(plan, np.zeros((1, 32, 32, 3), "uint8"), tmp_path, False).network
    after = load_keras(tmp_path / "fold-2")
    boundary = before.layers.index(last_frozen(before, 0.47))
    for index, (old, new) in enumerate(zip(before.layers, after.layers, strict=True)):
        fixed = index <= boundary or "Normalization" in type(old).__name__
        if old.weights:
            assert all(map(np.array_equal, old.get_weights(), new.get_weights())) == fixed, old.name


@pytest.fixture(scope="module")
def stopped_early(many_photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = (*LEARNING, "kind=photo", "hidden_units=0", "epochs=40", "patience=2")
    settings += ("calibrate=false",)
    plan = plan_of("com-2d", many_photos, *settings, label=("sex",), folds=2)
    return folder, trained(plan, folder)


def test_training_stops_early_and_keeps_the_best_epoch(stopped_early):
    folder, _ = stopped_early
    history = [row for row in rows_of(folder / "history.csv") if row["fold"] == "2"]
    losses = [float(row["validation_loss"]) for row in history]
    assert np.argmin(losses) == len(history) - 3 == [row["kept"] for row in history].index("1")
    rows = [row for row in rows_of(folder / "validation.csv") if row["fold"] == "2"]
    of_truth = np.abs(scores_of(rows)[:, 0] - [row["truth"] == "female" for row in rows])
    assert -np.log(of_truth).mean() == pytest.approx(min(losses), abs=1e-4)


def test_thresholds_are_top_left_on_validation_and_figures_are_scikit_learns(stopped_early):
    folder, record = stopped_early

    def assert_top_left(rows, threshold):
        truth, scores = np.array([row["truth"] == "male" for row in rows]), scores_of(rows)[:, 0]
        false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
        ours = np.hypot((scores[~truth] >= threshold).mean(), (scores[truth] < threshold).mean())
        assert ours == pytest.approx(np.hypot(false, 1 - true).min())

    validation, tests = rows_of(folder / "validation.csv"), rows_of(folder / "predictions.csv")
    assert_top_left(validation, record["thresholds"]["male"])
    own = read_card(folder / "fold-1").thresholds["male"]
    assert_top_left([row for row in validation if row["fold"] == "1"], own)
    first = [row for row in tests if row["fold"] == "1"]
    assert [row["prediction"] == "male" for row in first] == list(scores_of(first)[:, 0] >= own)
    figures = record["sets"]["test"]
    assert figures["cases"] == len(tests) == 160
    assert figures["accuracy"] == np.mean([row["truth"] == row["prediction"] for row in tests])
    truth = [row["truth"] == "male" for row in tests]
    assert figures["auc"] == pytest.approx(roc_auc_score(truth, scores_of(tests)[:, 0]))


def test_a_case_of_two_images_is_one_row_and_external_sets_get_every_fold(photos, tmp_path):
    records = [
        {"case": row["patient"], "image": photos.parent / row["image"], "label": row["sex"]}
        for row in rows_of(photos)
    ]
    external = write_photos(tmp_path / "other", 4, seed=9, size_px=64)
    external.write_text("image,label\nimages/eye000.png,male\nimages/eye001.png,female\n")
    plan = plan_of("quick", records, *TINY, folds=2, external=(f"abroad={external}",))
    trained(plan, tmp_path / "run")
    rows = rows_of(tmp_path / "run/predictions.csv")
    assert sorted(row["case"] for row in rows if row["set"] == "test") == [
        f"p{i:03}" for i in range(24)
    ]
    assert [row["fold"] for row in rows if row["set"] == "abroad"] == ["1", "1", "2", "2"]


@pytest.mark.parametrize("name", ["quick", "tuned"])
def test_training_needs_no_validation_rows(name, photos, tmp_path):
    plan = plan_of(name, photos, *TINY, "epochs=1", splits=SplitOptions(1, 0.0))
    assert trained(plan, tmp_path)["thresholds"] == {"fungal": 0.5}


def test_a_diverging_run_saves_no_model(photos, tmp_path):
    plan = plan_of("keratitis-vgg19", photos, *TINY, "learning_rate=1e6", "l2=1e38", "epochs=2")
    with pytest.raises(InputError, match="not finite"):
        trained(plan, tmp_path)
    assert not list(tmp_path.glob("fold-*"))


@pytest.mark.parametrize("accelerated", [False, True])
def test_a_3d_network_finds_its_own_kind_of_volume_familiar(tmp_path, accelerated):
    """Its statistics must be of the saved network's features, not of the faster layers'."""
    plan = plan_of("com-3d", write_volumes(tmp_path, 24, side=16), "epochs=1", "filters=[2]")
    trained(plan, tmp_path / "run", accelerated=accelerated)
    rows = rows_of(tmp_path / "run/predictions.csv")
    answers = predict(tmp_path / "run", [row["image"] for row in rows])
    declined = [answer["unfamiliar"] for answer in answers]
    assert declined == [row["unfamiliar"] == "True" for row in rows] and sum(declined) <= 1
