import json
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from PIL import Image

from otoptic.errors import InputError
from otoptic.records import to_json
from otoptic.report import choose_pictures, merge_results, read_result, write_report
from otoptic.stats import compare
from stats_support import multilabel, only, predictions, save_run, two_models

MARKUP = '<script>alert("x")<img src=x onerror=y>{{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


def pictures(folder, names):
    folder.mkdir()
    for name in names:
        Image.fromarray(np.full((20, 30, 3), 200, np.uint8)).save(folder / f"{name}.png")
    return folder


def test_one_self_contained_page_with_every_section(tmp_path):
    table = pl.concat([predictions(), predictions(40, name="external", every_fold=True)])
    run = compare(save_run(tmp_path / "net", table), bootstrap=100, seed=11)
    run["pictures"] = [choose_pictures(f"Heatmaps={pictures(tmp_path / 'p', 'abcde')}", 3)]
    result = merge_results([run, compare(multilabel(), by="sex") | {"title": "Labels"}])
    page = Page(write_report(result, tmp_path / "r.html"))
    assert all(source.startswith("data:image/") for source in page.values("src"))
    assert all(link.startswith(("#", "data:")) for link in page.values("href"))
    assert {link[1:] for link in page.values("href") if link[0] == "#"} == set(page.values("id"))
    expected = ["in the external set", "Cases in the splits of net", "1,237,378", "keras 9.9.9"]
    expected += ["seed 7", "seed 11) (section 1).", "3 of 5", "Label combinations", "2. Labels"]
    expected += ["Flow of cases", "between sets", "Subgroups of score", "net benefit", "Ethical"]
    assert [text for text in expected if text not in page.text] == []
    assert str(tmp_path) not in (tmp_path / "r.html").read_text()


def test_an_auc_has_one_interval_and_every_exhibit_is_exported(tmp_path):
    result = compare(save_run(tmp_path / "net", predictions()), show_folds=True)
    page = Page(write_report(result, tmp_path / "r.html", export=tmp_path / "files"))
    (curve,) = result["curves"]
    auc, bounds = f"{curve['auc']:.3f}", "{:.3f}\u2013{:.3f}".format(*curve["ci"])
    assert f"AUC for diseased was {auc} (95% CI {bounds})" in page.text
    folds = only(result["folds"], metric="auc")
    assert "{:.3f}\u2013{:.3f}".format(*folds["ci"]) not in page.text
    assert len(page.values("download")) > 10
    for name in page.values("download"):
        assert (tmp_path / "files" / name).stat().st_size
        if name.endswith(".svg"):
            assert (tmp_path / "files" / name).with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    (table,) = (tmp_path / "files").glob("table-*-area-under*.csv")
    assert table.read_text("utf-8-sig").splitlines()[1] == f"net,{auc} ({bounds}),50,50"


def test_markup_in_names_stays_text(tmp_path):
    table = predictions().rename({"p_diseased": f"p_{MARKUP}"})
    table = table.with_columns(
        pl.col("truth", "prediction", "sex", "set").str.replace(r"^(diseased|male|test)$", MARKUP)
    )
    result = compare((MARKUP, table), by="sex") | {"title": MARKUP, "remarks": [MARKUP]}
    result["pictures"] = [choose_pictures(pictures(tmp_path / "p", [MARKUP]))]
    page = Page(write_report(result, tmp_path / "r.html"))
    assert "script" not in page.tags and not page.values("onerror")
    assert page.text.count(MARKUP) > 10 and MARKUP in page.values("alt")


def test_records_give_captions_and_a_corrupt_picture_is_named_and_left_out(tmp_path):
    folder = pictures(tmp_path / "p", "ab")
    (folder / "b.png").write_bytes(b"no picture")
    records = [
        {
            "case": name,
            "image": "x.npy",
            "overlay": f"p/{name}.png",
            "class": "ill",
            "probability": 0.9,
        }
        for name in "ab"
    ]
    (tmp_path / "cam.jsonl").write_bytes(b"".join(map(to_json, records)))
    result, errors = (
        compare(two_models()) | {"pictures": [choose_pictures(tmp_path / "cam.jsonl")]},
        [],
    )
    page = Page(write_report(result, tmp_path / "r.html", errors.append))
    assert "a · map of ill, p = 0.90" in page.text and "b · map" not in page.text
    assert [error.source for error in errors] == [str(folder / "b.png")]


def test_a_result_without_any_curve_still_makes_a_page(tmp_path):
    result = compare({"truth": [0, 0, 0], "score": [0.1, 0.2, 0.3]})
    assert "0 positive" in Page(write_report(result, tmp_path / "r.html")).text


def test_a_saved_result_is_told_from_a_table_and_checked(tmp_path):
    path, result = tmp_path / "r.json", compare(two_models())
    path.write_text(json.dumps(result, indent=1, sort_keys=True))
    assert read_result(path) == result
    path.write_text('{"truth": 1, "score": 2}\n{"truth": 0, "score": 1}\n')
    assert read_result(path) is None
    damaged = [to_json(result)[:900], to_json(result | {"cohort": [{}]})]
    for content in (*damaged, to_json(result | {"format_version": 2})):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"not a complete result|newer otoptic"):
            read_result(path)
