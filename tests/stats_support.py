"""Synthetic score tables for the tests of the statistics, the reports and roc-compare."""

import msgspec
import numpy as np
import polars as pl

from otoptic.training import load_recipe
from otoptic.training.card import Card


def logistic(x):
    return 1 / (1 + np.exp(-x))


def two_models(cases=120, seed=0, decimals=8):
    """Columns case, truth, a and b: two correlated scores, of which `a` is the better."""
    rng = np.random.default_rng(seed)
    truth, shared = rng.permutation(np.arange(cases) % 5 < 2).astype(int), rng.normal(size=cases)
    a, b = (
        logistic(gap * (truth - 0.5) + 0.7 * shared + 0.7 * rng.normal(size=cases)).round(decimals)
        for gap in (1.8, 1.0)
    )
    return {"case": [f"c{i}" for i in range(cases)], "truth": truth, "a": a, "b": b}


def save(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns, strict=False).fill_nan(None).write_csv(path)
    return path


def only(rows, **fields):
    """The one row with these fields; `class_` stands for `class`."""
    wanted = {name.rstrip("_"): value for name, value in fields.items()}
    (found,) = [row for row in rows if all(row.get(k) == v for k, v in wanted.items())]
    return found


def predictions(cases=100, folds=5, gap=2.0, seed=0, name="test", every_fold=False):
    """A run's binary predictions: two ears per patient, split by patient."""
    rng, ear = np.random.default_rng(seed), np.arange(cases)
    fold = ear // 4 % folds + 1
    if every_fold:
        ear, fold = np.tile(ear, folds), np.repeat(np.arange(folds) + 1, cases)
    truth, words = ear // 2 % 2, np.array(["normal", "diseased"])
    score = logistic(gap * (truth - 0.5) + rng.normal(size=len(ear)))
    return pl.DataFrame(
        {
            "case": [f"{name}/e{i}" for i in ear],
            "fold": fold,
            "set": name,
            "group": [f"{name} {i // 2}" for i in ear],
            "truth": words[truth],
            "prediction": words[(score >= 0.4).astype(int)],
            "p_diseased": score,
            "sex": np.array(["female", "male"])[ear // (4 * folds) % 2],
        }
    )


def save_run(folder, table, seed=7, settings=()):
    save(folder / "predictions.csv", table)
    test = table.filter(set="test")
    folds = test["fold"].unique().sort()
    parts = [
        test.with_columns(set=pl.when(fold=fold).then(pl.lit("test")).otherwise(pl.lit("train")))
        .with_columns(fold=fold)
        .select("case", "fold", "set", "group")
        for fold in folds
    ]
    save(folder / "splits.csv", pl.concat(parts))
    recipe = load_recipe("keratitis-mobilenetv2", ["size=[96,96]", *settings])
    card = Card(
        task="binary",
        classes=("normal", "diseased"),
        network=recipe.network,
        input=recipe.input,
        recipe=msgspec.to_builtins(recipe),
        seed=seed,
        parameters=1237378,
        versions={"keras": "9.9.9"},
    )
    for fold in folds:
        (folder / f"fold-{fold}").mkdir()
        (folder / f"fold-{fold}" / "card.json").write_bytes(msgspec.json.encode(card))
    return folder


def multilabel(cases=400, folds=5, seed=0):
    rng, labels = np.random.default_rng(seed), ("bacteria", "fungi", "amoeba")
    age = rng.integers(5, 90, cases)
    truth = (rng.random((cases, 3)) < np.c_[age / 100, np.full((cases, 2), 0.3)]).astype(int)
    score = logistic(2 * (truth - 0.5) + rng.normal(size=truth.shape))
    columns = {"case": [f"i{i}" for i in range(cases)], "fold": np.arange(cases) % folds + 1}
    columns |= {"set": "test", "group": None}
    for prefix, values in (("truth", truth), ("prediction", (score > 0.5) * 1), ("p", score)):
        columns |= {f"{prefix}_{label}": values[:, i] for i, label in enumerate(labels)}
    return pl.DataFrame(columns | {"sex": rng.choice(["F", "M"], cases), "age": age})
