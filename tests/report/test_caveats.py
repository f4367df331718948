"""A figure that cannot be taken at face value says so wherever it is shown."""

import html
import re

import numpy as np
import polars as pl
import pytest

from otoptic.report import to_markdown, to_text, write_report
from otoptic.report.grids.cells import NO_INTERVAL, span
from otoptic.report.plots.matrices import matrices
from otoptic.report.plots.roc_panels import panels_of
from otoptic.report.results import sets_of
from otoptic.stats import compare
from stats_support import multilabel, only, predictions, save_run

TRUTH = np.arange(24) % 2
NO_WIDTH = re.compile(r"(?<![\d.])(\d+\.\d+)\u2013\1(?!\d)")


def page_of(result, folder):
    text = write_report(result, folder / "r.html").read_text()
    return html.unescape(re.sub(r'"data:[^"]*"', "", text))


@pytest.mark.parametrize(
    "scores", [TRUTH + np.arange(24) / 100, np.full(24, 0.5)], ids=["1", "tied"]
)
def test_delongs_interval_of_no_width_is_kept_as_data_and_never_shown(scores, tmp_path):
    table = {"truth": TRUTH, "cnn": scores, "sex": np.repeat(["f", "m"], 12)}
    result = compare(table, delong=True, by="sex")
    for row in (*result["curves"], *result["subgroups"]):
        assert row["ci"] == [row["auc"]] * 2 and "--delong fails" in row["warning"]
    ((entry,),) = (panel.entries for panel in panels_of(sets_of(result)[0]))
    for text in (to_text(result, 300), to_markdown(result), page_of(result, tmp_path), entry.label):
        assert NO_INTERVAL in text and not NO_WIDTH.search(text)
    assert "warning" not in compare(table)["curves"][0]


def test_an_interval_that_is_too_short_near_1_is_warned_of():
    scores = TRUTH + np.arange(24) / 100
    scores[0] = 1.05
    for choices in ({"delong": True}, {"bootstrap": 500}):
        result = compare({"truth": TRUTH, "cnn": scores}, **choices)
        assert "too short" in result["curves"][0]["warning"] and "too short" in to_text(result, 300)


def test_a_narrow_interval_gets_more_digits():
    assert span([0.99962, 1.0]) == "0.9996\u20131.0000"


def baseline(table):
    """The same ears with a score that no training changes, and no decisions."""
    score = pl.col("case").hash(1) % 100 / 100 + (pl.col("truth") == "diseased")
    return table.select("case", "fold", "set", "truth", score=score)


def test_a_threshold_chosen_on_the_test_cases_is_marked_in_every_table_of_decisions(tmp_path):
    run = save_run(tmp_path / "net", predictions())
    result = compare(run, ("air", baseline(predictions())), by="sex", show_folds=True)
    tables = [block for block in to_markdown(result).split("**") if "| air" in block]
    of_decisions = [t for t in tables if re.search("Sensitivity|TP|Positive result", t)]
    assert len(of_decisions) == 7
    for table in of_decisions:
        assert all("\\*" in line for line in table.splitlines() if "| air" in line)
        assert "Threshold chosen on the data" in table and "net \\*" not in table
    for name in ("confusion", "subgroups"):
        assert {(r["name"], r.get("chosen_on")) for r in result[name]} == {
            ("net", None),
            ("air", "this data"),
        }
    titles = [title for title, _ in matrices(sets_of(result))]
    assert titles == ["net", "air\nthreshold chosen on these cases"]


def test_a_fold_may_choose_its_threshold_on_cases_that_another_fold_tests():
    tests = baseline(predictions())
    others = tests.with_columns(set=pl.lit("validation"), fold=pl.col("fold") % 5 + 1)
    own = tests.with_columns(set=pl.lit("validation"))
    pooled = others.with_columns(fold=1)
    found = [compare(pl.concat([tests, v], how="vertical_relaxed")) for v in (others, own, pooled)]
    assert [only(each["operating_points"])["chosen_on"] for each in found] == [
        "validation, per fold",
        "this data",
        "this data",
    ]


def test_only_rows_that_play_no_part_are_said_to_be_left_out():
    table = multilabel().drop(pl.selectors.starts_with("prediction_"))
    result = compare(table.with_columns(set=np.tile(["test", "validation"], 200)))
    assert result["operating_points"][0]["chosen_on"].startswith("validation")
    assert not result["notes"]
    result = compare(table.with_columns(set=np.tile(["test", "validation", "test", "train"], 100)))
    assert result["notes"] == [
        "rows whose set is train are in none of the figures; --set reports them"
    ]
    decided = multilabel().with_columns(set=np.tile(["test", "validation"], 200))
    assert "whose set is validation" in compare(decided)["notes"][0]


def test_a_runs_groups_are_called_patients_only_if_they_are():
    table = predictions()
    assert "100 cases from 50 patients" in to_text(compare(table.with_columns(MRN="group")))
    assert "from 50 groups of related cases" in to_text(compare(table.with_columns(MRN="case")))
