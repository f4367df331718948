"""Tables as users write them give the clean table's result, or a message with the cause."""

import json

import numpy as np
import openpyxl
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from otoptic.errors import InputError, OtopticError, UsageError
from otoptic.stats import compare
from otoptic.stats.reading import raters
from stats_support import multilabel, predictions, save, two_models
from support import damaged_copies

CLEAN = pl.DataFrame(two_models(40, decimals=3)).with_columns(
    case=pl.Series([f"{i:03}" for i in range(40)])
)
A, B = (CLEAN.select("case", "truth", score=name) for name in "ab")


def figures(result):
    (test,) = result["comparisons"]
    return [*(x for row in result["curves"] for x in (row["auc"], *row["ci"])), test["p"]]


EXPECTED = approx(figures(compare(CLEAN)))


def truth_as(no, yes):
    return CLEAN.with_columns(pl.col("truth").replace_strict({0: no, 1: yes}))


def long(key, names=("a", "b")):
    table = CLEAN.rename(dict(zip("ab", names, strict=True)))
    return table.unpivot(index=["case", "truth"], variable_name=key, value_name="score")


def spreadsheet(path):
    book = openpyxl.Workbook()
    for row in [["Scores, 2024"], [], CLEAN.columns, *CLEAN.rows()]:
        book.active.append(row)
    book.save(path)


SPELLINGS = {
    "yes and no": truth_as("No", "YES").write_csv(),
    "true and false": truth_as("FALSE", "TRUE").write_csv(),
    "words": truth_as("Normal", "otitis").write_csv(),
    "negated word": truth_as("no cholesteatoma", "cholesteatoma").write_csv(),
    "floats": truth_as(0.0, 1.0).write_csv(),
    "minus one": truth_as(-1, 1).write_csv(),
    "0 to 100": CLEAN.select(
        "case", "truth", cnn=pl.col("a") * 100, vgg=pl.col("b") * 100
    ).write_csv(),
    "percent signs": CLEAN.with_columns((pl.col("a", "b") * 100).cast(pl.String) + "%").write_csv(),
    "decimal commas": CLEAN.write_csv(separator=";", decimal_comma=True),
    "tabs and a BOM": CLEAN.write_csv(separator="\t", include_bom=True),
    "title row": "Scores of the test set\n\n" + CLEAN.write_csv(),
    "note below": CLEAN.write_csv() + "Scored in March,,,\n",
    "no-break space": long("reader")
    .with_columns(case="e " + pl.col("case"))
    .write_csv()
    .replace("e 0", "e\u00a00", 1),
    "other names": CLEAN.rename({"case": "Image ID", "truth": "Ground Truth"}).write_csv(),
    "covariates": CLEAN.with_row_index().with_columns(Age=50, sex=1, site_id=2).write_csv(),
    "more covariates": CLEAN.with_columns(correct=1, cv_fold=1, **{"Age (years)": 50}).write_csv(),
    "dates": CLEAN.with_columns(examined=pl.lit("12.03.2021")).write_csv(),
    "case number": long("model").rename({"case": "Case No."}).write_csv(),
    "plus and minus": truth_as("-", "+").write_csv(),
    "json lines": CLEAN.write_ndjson(),
    "long by model": long("model").write_csv(),
    "long by numbered reader": long("Reader", ("0", "1")).write_csv(),
    "score_0 and score_1": CLEAN.rename({"a": "score_0", "b": "score_1"}).write_csv(),
    "model and reader": CLEAN.rename({"a": "model", "b": "reader"}).write_csv(),
    "a copied row": pl.concat([CLEAN, CLEAN.head(1)]).write_csv(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_ordinary_spelling_gives_the_clean_result(tmp_path, spelling):
    (tmp_path / "t.csv").write_text(SPELLINGS[spelling])
    assert figures(compare(tmp_path / "t.csv")) == EXPECTED


def test_a_spreadsheet_with_a_title(tmp_path):
    spreadsheet(tmp_path / "t.xlsx")
    assert figures(compare(tmp_path / "t.xlsx")) == EXPECTED


@pytest.mark.parametrize(
    "second",
    [
        B.reverse(),
        B.drop("truth").reverse(),
        B.with_columns(pl.col("case").cast(int)).reverse(),
        B.with_columns(case="photos/" + pl.col("case") + ".JPG").reverse(),
        B.with_columns(pl.col("truth").replace_strict({0: "no", 1: "yes"})),
        B.drop("case"),
    ],
    ids=["other order", "no truth", "zeros lost", "paths", "yes and no", "by row"],
)
def test_files_join_on_the_case(second):
    assert figures(compare(("a", A), ("b", second))) == EXPECTED


@pytest.mark.parametrize(("names", "case"), [(("patient", "ear"), None), (("x", "z"), "x,z")])
def test_a_patient_and_a_side_make_a_case(names, case):
    ids = dict(zip(names, np.divmod(np.arange(40), 2), strict=True))
    a, b = (each.drop("case").with_columns(**ids) for each in (A, B))
    assert figures(compare(("a", a), ("b", b.reverse()), case=case, no_cluster=True)) == EXPECTED


def test_a_scan_and_a_side_match_the_cases_of_ct_roi():
    scan, side = [f"p{i // 2}" for i in range(40)], ["right", "left"] * 20
    a = A.with_columns(case=pl.Series([f"scans/{x}:{y}" for x, y in zip(scan, side, strict=True)]))
    b = B.drop("case").with_columns(scan=pl.Series(scan) + ".nii.gz", side=pl.Series(side))
    assert figures(compare(("a", a), ("b", b.reverse()), no_cluster=True)) == EXPECTED


def test_a_patient_with_two_rows_is_a_cluster_not_a_case():
    table = CLEAN.select(
        "truth", model="a", patient=np.arange(40) // 2, treatment=np.arange(40) % 2
    )
    result = compare(table, cluster="patient")
    assert (
        len(result["curves"]),
        result["cohort"][0]["cases"],
        result["cohort"][0]["clusters"],
    ) == (1, 40, 20)


@pytest.mark.parametrize("column", ["split", "phase", "group", "fold"])
def test_training_rows_are_left_out_and_that_is_said(column):
    result = compare(CLEAN.with_columns(**{column: np.tile(["Train", "test", "test", "test"], 10)}))
    assert [row["cases"] for row in result["cohort"]] == [30] and "Train" in result["notes"][0]


def test_other_words_make_no_sets():
    table = CLEAN.with_columns(qc=np.tile(["valid", "bad"], 20), arm=np.tile(["test", "sham"], 20))
    assert figures(compare(table)) == EXPECTED


def test_a_validation_cohort_is_reported_if_the_other_is_for_development():
    result = compare(A.with_columns(cohort=np.tile(["development", "validation"], 20)))
    assert [row["set"] for row in result["cohort"]] == ["development", "validation"]


def test_an_id_of_any_name_keeps_rows_from_pairing_by_their_place():
    a, b = A.sort("truth", "case"), B.sort("truth", "score")
    for name in ("Patient No", "study_id", "image_name"):
        assert (
            figures(compare(*[(n, t.rename({"case": name})) for n, t in (("a", a), ("b", b))]))
            == EXPECTED
        )
    with pytest.raises(InputError, match="--case 'Kennung'"):
        compare(("a", a.rename({"case": "Kennung"})), ("b", b.rename({"case": "Kennung"})))


@pytest.mark.parametrize(
    "names",
    [
        ("a_prob", "a_pred", "b", "pred_b"),
        ("Predicted probability", "Predicted label", "b score", "b class"),
    ],
)
def test_each_model_keeps_its_own_decisions(names):
    columns = [CLEAN["a"], CLEAN["a"] > 0.8, CLEAN["b"], CLEAN["b"] > 0.3]
    result = compare(A.drop("score").with_columns(**dict(zip(names, columns, strict=True))))
    assert figures(result) == EXPECTED
    assert [row["tp"] + row["fp"] for row in result["operating_points"]] == [
        c.sum() for c in columns[1::2]
    ]


@pytest.mark.parametrize(
    ("classes", "name"),
    [
        ("01", "prob{}"),
        ("01", "prob_class_{}"),
        (("normal", "otitis"), "{}_prob"),
        (("no otitis", "Acute otitis"), "p_{}"),
        (("no otitis", "acute otitis"), "cnn_{}"),
    ],
)
def test_a_column_for_each_class_is_one_model(classes, name):
    scores = {name.format(classes[0]): 1 - pl.col("a"), name.format(classes[1]): "a"}
    scores = {column.lower().replace(" ", "_"): score for column, score in scores.items()}
    result = compare(truth_as(*classes).select("truth", "b", **scores))
    (curve,) = result["curves"]
    assert curve["auc"] == approx(roc_auc_score(A["truth"], A["score"]))
    assert "not taken as scores: b" in result["notes"][0]


def test_a_column_that_could_be_a_rater_or_a_covariate_is_asked_about():
    table = A.drop("score").with_columns(smoker="truth", reader1="truth", resnet="truth")
    with pytest.raises(InputError, match=r"cases: smoker\. .*--score reader1 --score resnet"):
        compare(table)
    result = compare(table, score=["reader1", "resnet"])
    assert [row["role"] for row in result["curves"]] == ["reader", "model"]
    clinical = A.select("case", bmi=pl.col("score") * 20 + 15)
    with pytest.raises(InputError, match="cases: bmi"):
        compare(A, clinical)
    assert len(compare(A, clinical, by="bmi:25")["curves"]) == 1


def test_a_column_of_scores_that_cannot_be_read_is_named():
    words = {"reader1": pl.lit("high"), "b": pl.Series(["<0.01"] * 30 + ["0.5"] * 10)}
    notes = compare(CLEAN.with_columns(**words, remark=pl.lit("blurred")))["notes"]
    assert [note.split("'")[1] for note in notes] == ["b", "reader1"]


@pytest.mark.parametrize(
    ("first", "second"), [("reader1", "reader1_repeat"), ("reader1 read 1", "reader1 read 2")]
)
def test_a_column_of_second_reads_gives_kappa_and_no_other_reader(first, second):
    once, again = CLEAN["a"] > 0.5, (CLEAN["b"] > 0.5).head(20)
    result = compare({"truth": A["truth"], second: [*again, *[None] * 20], first: once})
    (curve,), (kappa,) = result["curves"], result["kappa"]
    assert (curve["name"], curve["auc"]) == ("reader1", approx(roc_auc_score(A["truth"], once)))
    assert kappa["kappa"] == approx(cohen_kappa_score(once.head(20), again))
    assert not any("missing" in note for note in result["notes"])


def test_ids_that_differ_only_in_zeros_stay_apart():
    table = {"case": ["7", "07", "007", "8"], "truth": [0, 1, 1, 0], "score": [1.5, 2, 3, 4]}
    assert compare(("a", table), ("b", table))["comparisons"][0]["cases"] == 4


def test_rows_pair_only_if_their_truths_are_identical():
    a, b = A.drop("case"), B.drop("case")
    paired, apart = compare(("a", a), ("b", b)), compare(("a", a), ("b", b.reverse()))
    assert figures(paired) == EXPECTED and "paired by row" in paired["notes"][0]
    assert (
        apart["comparisons"][0]["method"] == "delong unpaired" and "unpaired" in apart["notes"][0]
    )


def test_other_cases_are_named_and_the_test_uses_the_shared_ones():
    result = compare(("a", A), ("b", B.tail(37)))
    assert "b lacks 3 of the 40 cases (000, 001, 002)" in result["notes"][0]
    assert result["comparisons"][0]["p"] == approx(compare(CLEAN.tail(37))["comparisons"][0]["p"])
    assert [row["missing"] for row in result["curves"]] == [0, 3]


def test_another_truth_is_named():
    changed = B.with_columns(truth=pl.when(case="007").then(1 - pl.col("truth")).otherwise("truth"))
    with pytest.raises(
        InputError, match="case '007' has one truth in a row 8 and another in b row 33"
    ):
        compare(("a", A), ("b", changed.reverse()))


def test_missing_truths_and_reads_are_counted():
    holes = CLEAN.with_columns(
        truth=pl.when(pl.col("case") != "001").then("truth"),
        b=pl.when(pl.col("case") > "004").then("b"),
    )
    result = compare(holes)
    assert [row["missing"] for row in result["curves"]] == [0, 4]
    assert "1 case has no truth and is left out: 001" in result["notes"][0]


def test_the_score_columns_class_is_the_positive_one():
    table = truth_as("fungal", "bacterial").select("truth", p_bacterial="a")
    for positive, name in ((None, "bacterial"), ("Fungal", "fungal")):
        (curve,) = compare(table, positive=positive)["curves"]
        assert (curve["class"], curve["auc"]) == (
            name,
            approx(roc_auc_score(A["truth"], A["score"])),
        )


def test_positive_0_turns_the_classes_round():
    result = compare(A, positive="0")
    assert result["curves"][0]["auc"] == approx(1 - roc_auc_score(A["truth"], A["score"]))


def test_records_from_predict(tmp_path):
    table, labels = multilabel(60), ("bacteria", "fungi", "amoeba")
    records = [
        {"case": row["case"], "scores": {name: row[f"p_{name}"] for name in labels}}
        | {"prediction": [name for name in labels if row[f"prediction_{name}"]]}
        | {f"truth_{name}": row[f"truth_{name}"] for name in labels}
        for row in table.to_dicts()
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    ours, expected = compare(f"m={tmp_path / 't.jsonl'}"), compare(("m", table))
    assert all(ours[name] == expected[name] for name in ("curves", "operating_points"))


def test_tables_with_one_name_are_told_apart(tmp_path):
    paths = [save(tmp_path / name, A) for name in ("x/t.csv", "y/t.csv", "run/predictions.csv")]
    names = [row["name"] for row in compare(*paths, paths[2])["curves"]]
    assert names == [f"{tmp_path}/x/t", f"{tmp_path}/y/t", "run", "run (2)"]


BOTH_EARS = {
    "id": [1, 1, 2, 2],
    "ear": list("LRLR"),
    "truth": [0, 0, 1, 1],
    "reader1": [0, 1, 1, 1],
}
TOP_CLASS = A.with_columns(
    prediction=pl.col("score") > 0.5, score=pl.max_horizontal("score", 1 - pl.col("score"))
)


def test_the_flags_that_an_error_names_settle_it():
    (cohort,) = compare(BOTH_EARS, case="id,ear", cluster="id")["cohort"]
    assert (cohort["cases"], cohort["clusters"]) == (4, 2)
    (curve,) = compare(TOP_CLASS, score="score")["curves"]
    assert curve["auc"] == approx(roc_auc_score(A["truth"], TOP_CLASS["score"]))


def with_cell(column, text):
    cells = pl.when(case="030").then(pl.lit(text)).otherwise(pl.col(column).cast(pl.String))
    return CLEAN.with_columns(cells.alias(column))


@pytest.mark.parametrize(
    ("table", "choices", "message"),
    [
        (
            A.rename({"truth": "label"}).with_columns(outcome=1),
            {},
            "any of label, outcome.*--truth",
        ),
        (A.rename({"truth": "x"}), {}, "--truth among case, x, score"),
        (A.drop("score"), {}, "--score among case, truth"),
        (A, {"cluster": "patient"}, "'patient' is no column; the columns are case, truth, score"),
        (truth_as("bacterial", "fungal"), {}, "bacterial or fungal.*--positive"),
        (truth_as(1, 2), {}, "1 or 2.*--positive"),
        (A, {"positive": "ill"}, "none of 0, 1"),
        (with_cell("truth", "unsure"), {}, "row 31, .*'unsure' is not one of 0, 1"),
        (with_cell("truth", "2"), {"positive": "1"}, "row 31, .*'2' is not one of 0, 1"),
        (with_cell("b", "0.5?"), {}, r"row 31, column 'b': '0.5\?' is not a number"),
        (with_cell("b", "inf"), {}, "row 31, column 'b'"),
        (with_cell("case", None), {}, "row 31, column 'case': an empty cell"),
        (
            with_cell("b", None).with_columns(b=pl.Series(["yes"] * 39 + ["?"])),
            {"readers": "b"},
            r"'\?' is not",
        ),
        (pl.concat([A, B]), {}, "case '000' has two different scores"),
        (A.rename({"score": "confidence"}).with_columns(prediction=1), {}, "could be the confid"),
        (A.with_columns(reader=np.arange(40) % 5), {}, "'reader' could be ids or ratings"),
        (with_cell("truth", "-"), {}, "row 31, column 'truth': '-' is not one of"),
        (with_cell("b", "-999"), {}, "row 31, column 'b': '-999' is far outside"),
        (long("model").drop("case"), {}, "rows by 'model' need a case column"),
        (BOTH_EARS, {}, "--case 'id,ear' --cluster 'id'"),
        (TOP_CLASS, {}, "confidence in 'prediction'.*--score 'score'"),
        (A.rename({"truth": "histology"}).with_columns(status=1), {}, "any of histology, status"),
        (A, {"by": "age:18-40"}, "as in age:18,40,65"),
        (A, {"sets": "test"}, "no table has sets"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_the_cause(table, choices, message):
    with pytest.raises(OtopticError, match=message):
        compare(table, **choices)


@pytest.mark.parametrize(
    "choices",
    [{"bootstrap": 5}, {"threshold": "best"}, {"partial": "80"}, {"by": "age:40,18"}, {"seed": -1}],
)
def test_wrong_options_fail_before_a_table_is_read(choices):
    with pytest.raises(UsageError):
        compare("absent.csv", **choices)


def test_limits(monkeypatch):
    many = np.arange(2000)
    with pytest.raises(InputError, match="2,000 different values"):
        compare({"truth": many, "score": many})
    with pytest.raises(InputError, match="more than 1,000 readers"):
        compare({"case": many, "truth": many % 2, "reader": many, "score": many}, reader="reader")
    with pytest.raises(UsageError, match="--compare"):
        compare({"truth": A["truth"]} | {f"m{i}": A["score"] for i in range(101)})
    monkeypatch.setattr(raters, "MAX_CELLS", 79)
    with pytest.raises(InputError, match="over the limit"):
        compare(CLEAN)


@pytest.mark.parametrize("kind", ["csv", "long", "labels", "jsonl", "xlsx"])
def test_a_damaged_table_gives_a_result_or_our_own_error(tmp_path, kind):
    path = tmp_path / "t"
    texts = {"csv": CLEAN.write_csv(), "long": long("reader").write_csv()}
    texts |= {"labels": multilabel(20).write_csv(), "jsonl": CLEAN.write_ndjson()}
    path.write_text(texts[kind]) if kind in texts else spreadsheet(path)
    refused = 0
    for content in damaged_copies(path.read_bytes(), count=15):
        path.write_bytes(content)
        try:
            json.dumps(compare(path), allow_nan=False)
        except OtopticError:
            refused += 1
    assert refused


def test_records_from_predict_give_what_its_table_gives(tmp_path):
    table = predictions().with_columns(set=np.tile(["test", "test", "test", "train"], 25))
    records = [
        {"case": row["case"], "patient": row["group"], "truth": row["truth"], "p_value": 0.3}
        | {"scores": {"normal": 1 - row["p_diseased"], "diseased": row["p_diseased"]}}
        | {"prediction": row["prediction"], "folds": [row["fold"]]}
        | ({"trained_on": True} if row["set"] == "train" else {})
        for row in table.to_dicts()
    ]
    # Neither name says which is positive, and the positive one is first in the alphabet.
    (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, records)).replace("normal", "wet"))
    ours, expected = compare(tmp_path / "m.jsonl"), compare(("m", table))
    assert (ours["cohort"][0]["cases"], ours["cohort"][0]["clusters"]) == (75, 50)
    assert all(ours[name] == expected[name] for name in ("curves", "operating_points", "folds"))
