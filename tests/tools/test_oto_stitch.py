import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from contract import Contract, Example
from otoptic.images import read_image
from otoptic.otoscopy import extract_frames
from support import run


class TestContract(Contract):
    command = "oto-stitch"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, clip):
        return Example(inputs=[clip], record={"video": clip})


def test_a_manifests_labels_reach_the_composites(clip, tmp_path):
    shutil.copy(clip, tmp_path / "p01.mp4")
    shutil.copy(clip, tmp_path / "p01.mov")
    folder = Path(next(iter(list(extract_frames(clip, tmp_path))))["image"]).parent.name
    rows = ["video,label,patient,notes", "p01.mp4,a,007,x", "p01.mov,b,008,y", f"{folder},c,009,z"]
    (tmp_path / "ears.csv").write_text("\n".join(rows))
    scores = run("oto-score", "ears.csv", cwd=tmp_path).records
    mixed = sorted(scores, key=lambda record: record["frame"])
    records = run("oto-stitch", "--bins", "0.5,0.8", stdin=mixed, cwd=tmp_path).records
    assert [(r["label"], r["patient"], r["notes"], r["bin"]) for r in records] == [
        (*row.split(",")[1:], edges) for row in rows[1:] for edges in ([0.8, 1], [0.5, 0.8])
    ]
    assert len({record["image"] for record in records}) == 6


def test_two_runs_into_one_folder(clip, tmp_path):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: run("oto-stitch", clip, "-o", tmp_path).records, "ab")
    assert first == second
    assert [str(path) for path in tmp_path.iterdir()] == [first[0]["image"]]
    assert read_image(first[0]["image"]).any()


def test_a_folder_that_cannot_be_written(clip, tmp_path):
    (tmp_path / "taken").touch()
    result = run("oto-stitch", clip, "-o", tmp_path / "taken" / "out", status=1)
    assert result.stdout == b"" and "taken" in result.stderr and result.stderr.count("\n") == 1


def test_a_score_that_is_no_number_is_named(clip, tmp_path):
    records = [{"video": clip, "frame": 3, "sharpness": "high"}]
    assert "frame 3: 'sharpness'" in run("oto-stitch", stdin=records, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("edges", ["80,50", "a", "0.5,0.5", "nan"])
def test_wrong_bins(clip, tmp_path, edges):
    assert "bins" in run("oto-stitch", clip, "--bins", edges, cwd=tmp_path, status=2).stderr
