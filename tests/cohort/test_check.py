"""The check's findings and page, on planted faults. Features and scores are planted too."""

import base64
import re
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from otoptic.cohort.check.findings import find_faults
from otoptic.cohort.check.inspection import faults, inspect
from otoptic.cohort.check.suspects import doubt_labels, strangeness
from otoptic.cohort.loading import CohortOptions, load_cohort
from otoptic.cohort.splits import make_splits
from otoptic.files import write_bytes
from otoptic.images import read_image, write_image
from otoptic.otoscopy import stitch
from otoptic.phantoms.clips import write_clip
from otoptic.phantoms.photos import write_volumes
from otoptic.report import check_page, write_check
from otoptic.tables.inputs import gather

HOSTILE = "<script>alert(1)</script>"


def checked(records, wrong=(), far=(), **options):
    """Scores agree with every label but the `wrong` rows', and the `far` rows have odd features."""
    cohort = load_cohort(records, CohortOptions(**options))
    rng = np.random.default_rng(0)
    features = rng.normal(size=(len(cohort.records), 50))
    features[list(far)] += 4
    scores = cohort.truth + rng.normal(0, 0.03, cohort.truth.shape)
    scores[list(wrong)] = 1 - scores[list(wrong)]
    inspections = list(map(inspect, cohort.records))
    return find_faults(cohort, make_splits(cohort), inspections, features, scores)


@pytest.fixture(scope="module")
def check(records, tmp_path_factory):
    folder, first = tmp_path_factory.mktemp("faults"), read_image(records[0]["image"])
    added = {
        "black": first // 20,
        "blurred": cv2.GaussianBlur(read_image(records[2]["image"]), (0, 0), 6),
        "tiny": cv2.resize(read_image(records[4]["image"]), (24, 24)),
        HOSTILE: np.rot90(read_image(records[6]["image"])),
    }
    more = [
        records[0] | {"case": case, "patient": case, "image": write_image(folder / f"{n}.png", rgb)}
        for n, (case, rgb) in enumerate(added.items())
    ]
    junk = records[0] | {"case": "junk", "image": write_bytes(folder / "junk.png", b"junk")}
    everything = [record | {"camera": record["label"][0]} for record in [*records, *more, junk]]
    return checked(everything, wrong=[9], far=[12], skip_unreadable=True)


def test_each_planted_fault_is_found_worst_first(check):
    found = {(r["finding"], r["case"]): r for r in check.records}
    copies = {case: found.pop((kind, case)) for kind, case in list(found) if kind == "copy"}
    assert set(found) == {
        *(("poor picture", case) for case in ("junk", "black", "blurred", "tiny")),
        ("suspect label", "images/eye009"),
        ("outlier", "images/eye012"),
        ("confounder", None),
    }
    assert set(copies) <= {HOSTILE, "black", "blurred", "tiny"}
    assert (copies[HOSTILE]["copy_of"], copies[HOSTILE]["differs"]) == (
        "images/eye006",
        ["patient"],
    )
    assert found["suspect label", "images/eye009"]["looks_like"] == "bacterial"
    assert found["confounder", None]["column"] == "camera"
    severities = [record["severity"] for record in check.records]
    assert severities == sorted(severities, reverse=True)


def test_a_sound_cohort_has_no_findings_and_a_wrong_one_of_several_labels_is_named(records):
    assert checked(records).records == []
    several = checked(records, wrong=[1], label=("fungi", "amoeba")).records
    assert {(r["case"], r["labelled"], r["looks_like"]) for r in several} == {
        ("images/eye001", "fungi", "no fungi"),
        ("images/eye001", "amoeba", "no amoeba"),
    }


def test_scores_that_tell_nothing_suspect_only_a_label_that_its_copies_contradict():
    rng = np.random.default_rng(0)
    labels, copies = (np.arange(400) % 20 == 0).astype(int), np.arange(400).clip(4)
    doubts = doubt_labels(rng.normal(size=(400, 2)), labels, copies)
    assert np.flatnonzero(doubts.probability > 0.8).tolist() == [0]


def test_a_batch_of_strangers_does_not_vouch_for_itself():
    features = np.random.default_rng(0).normal(size=(3000, 40))
    features[:100] = 3 + features[:100] / 10
    assert np.flatnonzero(strangeness(features, np.arange(3000)) > 5).tolist() == [*range(100)]


def test_a_cohort_that_is_small_and_soft_throughout_is_not_poor(records, tmp_path):
    small = [cv2.blur(cv2.resize(read_image(r["image"]), (28, 28)), (5, 5)) for r in records[:5]]
    inspections = [inspect({"image": write_image(tmp_path / "a.png", rgb)}) for rgb in small]
    assert faults(inspections) == [None] * 5


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f"{data} "

    def each(self, tag, attribute):
        return [found.get(attribute) for name, found in self.tags if name == tag]


def test_the_page_counts_and_shows_every_case_and_keeps_names_as_text(check, tmp_path):
    page = Page(write_check(check, tmp_path))
    assert {record["case"] for record in check.cohort.records} <= set(page.each("img", "alt"))
    assert not page.each("script", "src") and HOSTILE in page.text
    assert re.search(r"east +4 +4 +8 +4 ", page.text) and re.search(r"All +24 +20 +44 ", page.text)
    assert "test, fold 5" in page.text and "1 case unreadable" in page.text
    content = base64.b64decode(page.each("img", "src")[-1].partition(",")[2])
    assert read_image(write_bytes(tmp_path / "tile.jpg", content)).shape == (128, 128, 3)


def test_a_large_cohort_s_sheet_continues_on_linked_pages(check, tmp_path, monkeypatch):
    monkeypatch.setattr(check_page, "INPUTS_PER_PAGE", 20)
    write_check(check, tmp_path)
    last = tmp_path / "check/cases-3.html"
    assert len(Page(last).each("img", "alt")) == 4
    assert all(
        (last.parent / link.partition("#")[0]).exists() for link in Page(last).each("a", "href")
    )
    monkeypatch.undo()
    write_check(check, tmp_path)
    assert not last.exists()


def test_a_composite_has_its_keyframe_and_caveats_and_a_region_its_planes(tmp_path):
    write_clip(tmp_path / "clip.mp4", frames=12, size=(160, 120))
    [composite] = stitch([tmp_path / "clip.mp4"], tmp_path)
    seen = inspect(composite | {"caveats": ["single frame"]})
    assert len(seen.tiles) == 2 and faults([seen]) == [("single frame", 0.3)]
    assert len(inspect(composite | {"video": str(tmp_path / "gone.mp4")}).tiles) == 1

    region = next(gather([write_volumes(tmp_path, 1)], "image"))
    preview = write_image(tmp_path / "preview.png", np.zeros((720, 900, 3), np.uint8))
    for record, shape in (
        (region, (144, 432, 3)),
        (region | {"preview": str(preview)}, (360, 450, 3)),
    ):
        [tile] = inspect(record).tiles
        assert read_image(write_bytes(tmp_path / "tile.jpg", tile)).shape == shape
