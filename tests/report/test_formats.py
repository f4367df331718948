import csv
import io
import re
from functools import partial

from markdown_it import MarkdownIt
from pytest import approx

from otoptic.report import merge_results, to_csv_text, to_markdown, to_text
from otoptic.stats import compare
from stats_support import multilabel, predictions, two_models

HOSTILE = "=a|b *<i>x</i>*\x1b[2J"


def named():
    columns = two_models()
    return compare((HOSTILE, {"truth": columns["truth"], "score": columns["a"]}))


def test_text_shows_the_figures_rounded_and_marks_a_flattered_threshold():
    result = compare(two_models())
    curve, text = result["curves"][0], to_text(result)
    assert "{:.3f} ({:.3f}\u2013{:.3f})".format(curve["auc"], *curve["ci"]) in text
    assert f"{result['comparisons'][0]['p']:.4f}" in text
    assert "* Threshold chosen on the data it is scored on" in text
    assert max(map(len, text.splitlines())) <= 110


def test_text_fits_a_narrow_terminal_and_loses_no_figure():
    result = compare(("a", predictions()), ("b", predictions(seed=1)))
    narrow, wide = to_text(result, 80), to_text(result, 500)
    assert max(map(len, narrow.splitlines()[1:])) <= 80 < max(map(len, wide.splitlines()[1:]))
    assert sorted(re.findall(r"\d+\.\d+", narrow)) == sorted(re.findall(r"\d+\.\d+", wide))


def test_the_default_text_is_short_and_names_the_intervals_method():
    result = compare(("a", predictions()), ("b", predictions(seed=1)))
    short, full = to_text(result), to_text(result, full=True)
    assert len(short.splitlines()) <= 40 and "Newcombe" in short
    for title in ("Calibration and", "Likelihood ratios", "Variation between folds"):
        assert title in full and title not in short


def test_text_sends_no_control_character_to_the_terminal():
    assert "\x1b" not in to_text(named())
    assert "[bold]x :smile:" in to_text(compare(("[bold]x :smile:", predictions())))


def test_markdown_keeps_names_as_text_in_one_cell():
    html = MarkdownIt().enable("table").render(to_markdown(named()))
    assert ">=a|b *&lt;i&gt;x&lt;/i&gt;* [2J</td>" in html


def test_csv_has_full_precision_and_no_live_formula():
    result = named()
    first = next(csv.DictReader(io.StringIO(to_csv_text(result))))
    assert (first["table"], first["name"]) == ("curves", f"'{HOSTILE}")
    assert [float(first["ci_low"]), float(first["ci_high"])] == approx(result["curves"][0]["ci"], 0)


def test_every_format_holds_every_section():
    results = [
        compare(multilabel(), by="sex") | {"title": "Labels"},
        compare(("net", predictions())),
    ]
    for write in (partial(to_text, full=True), to_markdown, to_csv_text):
        text = write(merge_results(results))
        assert all(word in text for word in ("Labels", "bacteria + fungi", "sex = M", "diseased"))
