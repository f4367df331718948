import shutil

import pytest

from contract import Contract, Example
from otoptic.images import read_image
from support import run


class TestContract(Contract):
    command = "oto-score"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, clip):
        return Example(inputs=[clip], record={"video": clip})


def test_records_name_the_case_as_typed_and_no_file_is_written(clip):
    records = run("oto-score", "p01.mp4", cwd=clip.parent).records
    assert [(r["case"], r["video"], r["frame"]) for r in records] == [
        ("p01", str(clip), n) for n in range(20)
    ]
    assert {"time", "sharpness", "glare", "usable"} < set(records[0])
    assert list(clip.parent.iterdir()) == [clip]


def test_a_damaged_file_is_named_and_the_batch_goes_on(clip, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(clip.read_bytes()[:3000])
    result = run("oto-score", tmp_path / "bad.mp4", clip, status=1)
    assert len(result.records) == 20
    assert result.stderr.count("\n") == 1 and "bad.mp4: not a readable video" in result.stderr


def test_the_otoxnet_plot_shows_the_shape_and_text_stays_text(clip, tmp_path):
    shutil.copy(clip, tmp_path / "$x^$ <b>.mp4")
    options = "--method", "otoxnet", "--plot", "s.svg"
    records = run("oto-score", "$x^$ <b>.mp4", *options, cwd=tmp_path).records
    assert {"sharp_points", "shape_area", "density"} < set(records[0])
    svg = (tmp_path / "s.svg").read_text()
    assert "<b>" not in svg and "$x^$" in svg and "alpha shape" in svg
    assert svg.count("<image") == 12 + 6


def test_many_clips_go_on_several_pages(clip, tmp_path):
    records = [{"video": clip, "frame": 5, "case": f"p{number}"} for number in range(7)]
    run("oto-score", "--plot", "s.png", stdin=records, cwd=tmp_path)
    assert len(read_image(tmp_path / "s.png")) == 6 * len(read_image(tmp_path / "s-2.png"))


@pytest.mark.parametrize("options", ["--plot s.gif", "--alpha-radius 0", "--method best"])
def test_wrong_options(clip, tmp_path, options):
    assert run("oto-score", clip, *options.split(), cwd=tmp_path, status=2).stdout == b""
