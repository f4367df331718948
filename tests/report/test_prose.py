"""The title, the summary, the Methods and the flow say what was run, and nothing else."""

import polars as pl
import pytest

from otoptic.report import choose_pictures, describe
from otoptic.report.flow import flow_of
from otoptic.report.plots.flow import flow_figure
from otoptic.report.prose import checklist
from otoptic.report.prose.methods import methods
from otoptic.report.prose.summary import summary, task_title
from otoptic.stats import compare
from stats_support import multilabel, predictions, save, save_run, two_models


def told(folder, *settings, table=None):
    run = save_run(folder / "net", predictions() if table is None else table, settings=settings)
    with (run / "splits.csv").open("a") as file:
        file.write("v1,1,validation,v\n")
    return dict(methods([describe(compare(run))]))["Model net"]


@pytest.mark.parametrize(
    ("setting", "before", "after"),
    [
        ("backbone=tiny", "pretrained", "random weights"),
        ("phases.tune.epochs=3", "50 epochs", "3 epochs"),
        ("phases.tune.epochs=0", "first 47% of", "at a rate of 0.001."),
        ("augment={}", "rotation by up to 20", "no random augmentation"),
        ("cached_views=0", "8 fixed views", "New views"),
        ("threshold=0.3", "Youden", "threshold of 0.3"),
        ("class_weights=balanced", "unweighted", "balance the classes"),
        ("views.flip=true", "scored once", "mirrored"),
    ],
)
def test_methods_follow_a_changed_setting(tmp_path, setting, before, after):
    plain, changed = told(tmp_path / "a"), told(tmp_path / "b", setting)
    assert before in plain and before not in changed
    assert after in changed and after not in plain


def test_methods_claim_nothing_of_validation_cases_that_there_were_not(tmp_path):
    result = describe(compare(save_run(tmp_path / "bare", predictions())))
    bare, validated = dict(methods([result]))["Model bare"], told(tmp_path)
    for claim in ("to calibrate", "Youden", "lowest validation loss"):
        assert claim in validated and claim not in bare


def test_methods_say_how_frames_were_scored_and_stitched(tmp_path):
    origin = {"video": "v.mp4", "scoring": "otoxnet", "bins": "[0.9,0.6]"}
    table = predictions().with_columns(**{name: pl.lit(value) for name, value in origin.items()})
    text = told(tmp_path, table=table)
    assert "density of their sharp points" in text and "0.9 to 1 and 0.6 to 0.9" in text


def test_a_second_model_is_told_by_its_difference(tmp_path):
    first = save_run(tmp_path / "a", predictions())
    second = save_run(tmp_path / "b", predictions(seed=1), settings=["dropout=0.2"])
    text = dict(methods([describe(compare(first, second))]))
    assert text["Model b"].startswith("As a, except") and "dropout of 0.2" in text["Model b"]
    assert "RMSprop" in text["Model a"] and "RMSprop" not in text["Model b"]
    assert "5 folds, each with 80 cases for training and 20 cases for testing" in text["Splits"]


def test_methods_claim_a_split_by_patient_only_where_there_was_one(tmp_path):
    patients = {"Each patient's": pl.col("group"), "not grouped by patient": pl.col("sex")}
    tables = {text: predictions().with_columns(patient=ids) for text, ids in patients.items()}
    for text, table in (tables | {"named no patients": predictions()}).items():
        result = describe(compare(save_run(tmp_path / text, table)))
        assert text in dict(methods([result]))["Splits"]


def test_the_title_is_in_the_studys_own_classes(tmp_path):
    run = describe(compare(save_run(tmp_path / "net", predictions())))
    assert task_title(run) == "Classifying diseased or normal from photographs"
    assert task_title(compare(multilabel())) == "Detecting bacteria, fungi and amoeba"


def test_the_summary_is_about_the_first_model_and_not_the_best():
    columns = two_models(400)
    weaker_first = {name: columns[name] for name in ("truth", "b", "a")}
    text = summary(compare(weaker_first))
    assert text.startswith("The model b ") and "significantly lower than that of a" in text
    assert "a threshold chosen on these cases" in text
    text = summary(compare(weaker_first, primary="a", threshold=0.5))
    assert "significantly higher than that of b" in text and "chosen on" not in text


def test_the_flow_adds_up_and_counts_a_case_once(tmp_path):
    run = save_run(tmp_path / "net", predictions(40))
    with (run / "splits.csv").open("a") as file:
        file.write("t1,1,train,x\nt1,2,validation,x\nv1,1,validation,y\nleak,1,excluded,z\n")
    statuses = {"u": "unreadable", "f": "filtered", "test/e0": "used", "x": "excluded"}
    reasons = ["damaged", "age!=", None, "blurred"]
    save(
        run / "cohort.csv", {"case": [*statuses], "status": [*statuses.values()], "reason": reasons}
    )
    upstream = save(tmp_path / "lost.csv", {"case": ["u", "n1", "n2"], "reason": ["no ear"] * 3})
    result = describe(compare(run), [upstream])
    flow = flow_of(result)
    assert (flow.given, flow.unreadable, flow.included, flow.analysed) == (48, 0, 42, 40)
    assert flow.excluded["no ear"] == 3 and flow.development == {"train": 1, "validation": 1}
    assert flow_of(describe(compare(run))).unreadable == 1
    with flow_figure(flow) as figure:
        written = {text.get_text() for text in figure.axes[0].texts}
    assert written >= {"Cases given: 48", "Excluded: 6", "no ear (3)", "Analysed: 40"}


def test_examples_start_with_the_worst_mistakes_and_carry_the_verdict(tmp_path):
    table = predictions(60, gap=1)
    for case in table["case"]:
        (tmp_path / f"{case.removeprefix('test/')}.png").touch()
    gallery = choose_pictures(tmp_path, 6, compare(table, verdicts=True)["verdicts"])
    wrong = table.filter(pl.col("truth") != pl.col("prediction"))
    error = (pl.col("p_diseased") - (pl.col("truth") == "diseased")).abs()
    worst = wrong.sort(error, descending=True).unique("truth", maintain_order=True)
    assert [item["mistake"] for item in gallery["items"]] == [True] * 3 + [False] * 3
    for item, row in zip(gallery["items"], worst.to_dicts(), strict=False):
        assert item["caption"].startswith(
            "{case} · truth: {truth} · predicted: {prediction}".format(**row)
        )
    right = " ".join(item["caption"] for item in gallery["items"][3:])
    assert "truth: normal" in right and "truth: diseased" in right


def test_the_appendix_claims_only_what_the_result_holds():
    def covered(result):
        return {topic for topic, yes, _ in checklist.coverage(result, [result]) if yes}

    plain, richer = (
        covered(compare({"truth": [0, 0, 1, 1], "score": [1, 3, 2, 4]})),
        covered(compare(predictions(), by="sex")),
    )
    assert richer - plain >= {"Calibration", "Performance in subgroups, and fairness"}
    assert "Comparison with human readers" not in richer
