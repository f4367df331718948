import numpy as np
import pytest
from pytest import approx

from otoptic.report import plot_confusion, plot_roc
from otoptic.report.plots import matrices as matrix_plots
from otoptic.report.plots import roc as roc_plots
from otoptic.report.plots.lead import lead_figure
from otoptic.report.plots.matrices import confusion_figure, matrices
from otoptic.report.plots.metrics import class_figure, fold_figure
from otoptic.report.plots.roc import roc_figure
from otoptic.report.results import sets_of
from otoptic.stats import compare
from stats_support import multilabel, only, predictions, two_models


def test_the_drawn_curve_has_the_area_of_its_legend_even_when_thinned():
    result = compare(two_models(20_000))
    with roc_figure(sets_of(result)) as figure:
        (axes,) = figure.axes
        x, y = axes.lines[1].get_data()
        label = axes.get_legend().get_texts()[0].get_text()
    curve = result["curves"][0]
    assert len(x) <= 2002 and np.trapezoid(y, x) == approx(curve["auc"], abs=2e-4)
    assert label == "a: {:.3f} ({:.3f}\u2013{:.3f})".format(curve["auc"], *curve["ci"])


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


@pytest.mark.parametrize("show_folds", [False, True])
@pytest.mark.parametrize("every_fold", [False, True])
def test_folds_change_neither_the_curve_nor_its_legend(show_folds, every_fold):
    result = compare(("net", predictions(gap=0.6, every_fold=every_fold)), show_folds=show_folds)
    (curve,) = result["curves"]
    expected = "{:.3f} ({:.3f}\u2013{:.3f})".format(curve["auc"], *curve["ci"])
    with roc_figure(sets_of(result)) as figure:
        x, y = figure.axes[0].lines[1].get_data()
        assert legend(figure) == [f"net: {expected}"]
        assert len(figure.axes[0].collections) == show_folds
    with lead_figure(result) as figure:
        assert legend(figure) == [f"test: {expected}"]
    assert np.trapezoid(y, x) == approx(curve["auc"], abs=1e-3)


def test_yes_no_readers_are_points_and_their_mean_a_ring():
    table = predictions()
    reads = {"case": table["case"], "reader1": table["prediction"], "reader2": table["truth"]}
    result = compare(("net", table), reads)
    with roc_figure(sets_of(result)) as figure:
        _, _, first, second, mean = (line.get_xydata()[0] for line in figure.axes[0].lines)
    row = only(result["operating_points"], name="reader1")
    assert first == approx([1 - row["specificity"], row["sensitivity"]], abs=1e-4)
    assert mean == approx((first + second) / 2, abs=1e-4)


def test_each_class_and_fold_is_drawn_where_the_tables_have_it():
    result = compare(("a", multilabel()), ("b", multilabel().with_columns(prediction_fungi=1)))
    (part,) = sets_of(result)
    with class_figure(part) as figure:
        points = [line.get_xydata() for line in figure.axes[0].lines if len(line.get_xdata()) == 1]
    expected = [row["sensitivity"] for row in result["operating_points"] if "tp" in row]
    assert [point[0, 0] for point in points] == expected
    assert [round(point[0, 1]) for point in points] == [0, 1, 2] * 2
    with fold_figure(part) as figure:
        drawn = figure.axes[0].lines[0].get_xdata()
    assert (
        list(drawn) == only(result["folds"], name="a", class_="macro", metric="accuracy")["values"]
    )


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
