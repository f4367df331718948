import signal
import subprocess

import pytest

from contract import Contract, Example
from otoptic.images import read_image
from otoptic.otoscopy import read_video
from otoptic.phantoms.clips import write_clip
from support import command_line, run


class TestContract(Contract):
    command = "oto-frames"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, clip):
        return Example(inputs=[clip], options=["--every", 8], record={"video": clip})


@pytest.mark.parametrize(
    ("option", "frames"), [("--every=8", [0, 8, 16]), ("--fps=5", [0, 6, 12, 18])]
)
def test_chosen_frames_are_written_exactly(clip, tmp_path, option, frames):
    records = run("oto-frames", clip, option, "-o", tmp_path).records
    assert [record["frame"] for record in records] == frames
    for record, frame in zip(records, read_video(clip, frames), strict=True):
        assert (read_image(record["image"]) == frame.pixels).all()


def test_the_keyframe_is_the_sharpest_usable_frame_and_keeps_its_labels(clip, tmp_path):
    scores = [(0.9, True), (1, False), (0.95, True), (0.2, True)]
    records = [
        {"video": clip, "frame": frame, "sharpness": sharpness, "usable": usable, "patient": "007"}
        for frame, (sharpness, usable) in enumerate(scores)
    ]
    [best] = run("oto-frames", "--best", 1, stdin=records, cwd=tmp_path).records
    assert (best["frame"], best["patient"]) == (2, "007")


def test_best_scores_a_video_by_itself(clip, tmp_path):
    [best] = run("oto-frames", clip, "--best", 1, cwd=tmp_path).records
    assert (best["sharpness"], best["usable"]) == (1, True)


def test_a_manifest_names_a_users_own_keyframes(clip, tmp_path):
    (tmp_path / "keys.csv").write_text(f"Video;Frame;Label\n{clip};7;normal\n{clip};3;normal\n")
    records = run("oto-frames", "keys.csv", cwd=tmp_path).records
    assert [(r["frame"], r["Label"]) for r in records] == [(3, "normal"), (7, "normal")]


@pytest.mark.parametrize("options", ["--every 2 --fps 3", "--best 0", "--fps nan"])
def test_wrong_options(clip, tmp_path, options):
    assert run("oto-frames", clip, *options.split(), cwd=tmp_path, status=2).stderr.count("\n") == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_an_interrupted_run_leaves_only_whole_pictures(tmp_path, how):
    write_clip(tmp_path / "c.mp4", frames=60, size=(320, 240))
    line = command_line("oto-frames", "c.mp4")
    with subprocess.Popen(line, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.readline()
        process.send_signal(how)
    pictures = list(tmp_path.glob("frames/*/[!.]*"))
    assert pictures and all(read_image(path).shape == (240, 320, 3) for path in pictures)
