"""However few and degenerate its rows, a table gives a result that can be shown, or our error."""

import json
import random

import numpy as np
import pytest

from otoptic.errors import OtopticError
from otoptic.report import to_markdown
from otoptic.report.prose.methods import methods
from otoptic.stats import compare

OPTIONS = {"bootstrap": 100, "partial": "0.8", "by": "sex", "cluster": "patient", "delong": True}
OPTIONS |= {"threshold": "topleft", "ensemble": "e=*", "panel": "best:*"}


def degenerate(kind, rows, seed):
    rng = np.random.default_rng(seed)

    def scores():
        return np.where(rng.random(rows) < 0.1, np.nan, rng.integers(4, size=rows) / 4)

    case = rng.integers(rows // 3 + 1, size=rows) if kind == "long" else np.arange(rows)
    table = {"case": case, "patient": case // 3, "sex": np.array(["f", "m", "x"])[case % 3]}
    truth = rng.integers(2, size=(3, rows))[:, case]
    folds = {"fold": rng.integers(3, size=rows), "set": rng.choice(["test", "val"], rows)}
    if kind == "wide":
        readers = {f"reader{i}": rng.integers(2, size=rows) for i in range(3)}
        return table | folds | {"truth": truth[0], "a": scores(), "b": scores()} | readers
    if kind == "long":
        keys = {name: rng.integers(2, size=rows) for name in ("reader", "modality")}
        return table | keys | {"truth": truth[0], "score": scores()}
    columns = {f"{model}_{name}": scores() for model in "ab" for name in "xyz"}
    if kind == "classes":
        return table | folds | columns | {"truth": rng.choice(list("xyz"), rows)}
    return table | folds | columns | {f"truth_{n}": t for n, t in zip("xyz", truth, strict=True)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["wide", "long", "classes", "labels"])
def test_a_result_or_our_own_error_and_mostly_a_result(kind):
    results = 0
    for seed in range(25):
        rng = random.Random(seed)
        flags = rng.sample(list(OPTIONS), rng.randrange(4))
        table = degenerate(kind, rng.randint(1, 40), seed)
        try:
            result = compare(table, **{flag: OPTIONS[flag] for flag in flags})
        except OtopticError as error:
            assert "\n" not in str(error)
            continue
        results += 1
        assert json.loads(json.dumps(result, allow_nan=False)) == result
        assert "nan" not in to_markdown(result) + str(methods([result]))
        assert all(0 <= row["p"] <= 1 for row in result["comparisons"] if row["p"] is not None)
    assert results > 15
