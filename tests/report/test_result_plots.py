import numpy as np
import pytest
from pytest import approx

from otoptic.report import matrix_plots, plot_confusion, plot_roc, roc_plots
from otoptic.report.matrix_plots import confusion_figure, matrices
from otoptic.report.results import sets_of
from otoptic.report.roc_plots import roc_figure
from otoptic.stats import compare
from stats_support import only, predictions, two_models


def test_the_drawn_curve_has_the_area_of_its_legend_even_when_thinned():
    result = compare(two_models(20_000))
    with roc_figure(sets_of(result)) as figure:
        (axes,) = figure.axes
        x, y = axes.lines[1].get_data()
        label = axes.get_legend().get_texts()[0].get_text()
    curve = result["curves"][0]
    assert len(x) <= 2002 and np.trapezoid(y, x) == approx(curve["auc"], abs=2e-4)
    assert label == "a: {:.2f} ({:.2f}\u2013{:.2f})".format(curve["auc"], *curve["ci"])


def test_folds_give_a_band_and_a_yes_no_reader_a_point():
    table = predictions()
    result = compare(("net", table), ("_Ann", {"case": table["case"], "x": table["prediction"]}))
    with roc_figure(sets_of(result)) as figure:
        (axes,) = figure.axes
        _, mean, point = axes.lines
        assert len(axes.collections) == 1 and len(axes.get_legend().get_texts()) == 2
    ann = only(result["operating_points"], name="_Ann")
    assert point.get_xydata()[0] == approx([1 - ann["specificity"], ann["sensitivity"]], abs=1e-4)
    area = np.trapezoid(mean.get_ydata(), mean.get_xdata())
    assert area == approx(only(result["folds"], metric="auc")["mean"], abs=0.01)


def test_a_set_that_every_fold_scored_shows_the_interval_over_cases():
    result = compare(("net", predictions(40, name="external", every_fold=True)))
    with roc_figure(sets_of(result)) as figure:
        label = figure.axes[0].get_legend().get_texts()[0].get_text()
    assert label.endswith("({:.2f}\u2013{:.2f})".format(*result["curves"][0]["ci"]))


def test_confusion_rows_are_true_and_columns_predicted():
    result = compare({"truth": ["no"] * 4 + ["yes"] * 2, "prediction": ["no"] + ["yes"] * 5})
    with confusion_figure(matrices(sets_of(result))) as figure:
        written = {text.get_position(): text.get_text() for text in figure.axes[0].texts}
    assert (written[1.5, 0.5], written[0.5, 1.5]) == ("3\n75%", "0\n0%")


@pytest.mark.parametrize(
    ("suffix", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_files_are_the_same_each_time_and_a_dollar_is_text(tmp_path, suffix, magic):
    result = compare((r"$\nonsense{$", predictions()))
    first, second = (plot_roc(result, tmp_path / f"{n}.{suffix}").read_bytes() for n in "ab")
    assert first.startswith(magic) and first == second
    assert plot_confusion(result, tmp_path / f"c.{suffix}").read_bytes().startswith(magic)


def test_what_does_not_fit_is_said_on_the_figure_and_in_the_log(monkeypatch, caplog):
    for module, limit in ((roc_plots, "PANELS"), (roc_plots, "LEGEND"), (matrix_plots, "MATRICES")):
        monkeypatch.setattr(module, f"MAX_{limit}", 2)
    columns = two_models()
    parts = sets_of(compare(columns | {"c": columns["a"], "set": np.tile(["x", "y", "z"], 40)}))
    with roc_figure(parts) as figure:
        assert len(figure.axes) == 2 and "first 2 of 3 panels" in figure.get_suptitle()
        assert figure.axes[0].get_legend().get_texts()[1].get_text() == "and 2 more curves"
    with confusion_figure(matrices(parts)) as figure:
        assert len(figure.axes) == 2 and "first 2 of 9 matrices" in figure.get_suptitle()
    assert all(text in caplog.text for text in ("3 panels", "1 of its 3 curves", "9 matrices"))


def test_the_longest_legend_stays_inside_the_figure():
    columns = two_models()
    result = compare(columns | {f"m{i}": columns["a"] for i in range(25)}, compare="a,b")
    with roc_figure(sets_of(result)) as figure:
        assert figure.axes[0].get_legend().get_window_extent().y1 < figure.bbox.y1
