import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoptic.errors import InputError, UsageError
from otoptic.images import write_image
from otoptic.otoscopy import extract_frames, score
from otoptic.otoscopy.scoring.focus import Bands, Measure, judge_focus
from otoptic.phantoms.clips import CLASSES, phantom_clip, write_clip, write_video


def column(records, name):
    return np.array([np.nan if record[name] is None else record[name] for record in records])


def assert_agrees_with(records, truth):
    sharpness, usable = column(records, "sharpness"), column(records, "usable")
    sharp, blurred = (
        sharpness[~truth.canal & ~truth.glare & m]
        for m in (truth.blur_px < 0.3, truth.blur_px > 0.9)
    )
    assert (sharp[:, None] > blurred).mean() >= 0.97  # the area under the ROC curve
    assert np.array_equal(usable[~truth.canal], ~truth.glare[~truth.canal])
    assert not (sharpness[truth.canal] >= 0.5).any()


@pytest.mark.parametrize("kind", CLASSES)
def test_focus_finds_the_planted_blur_and_glare(tmp_path, kind):
    truth = write_clip(tmp_path / "c.mp4", kind, seed=5, frames=48, size=(320, 240))
    assert_agrees_with(list(score(tmp_path / "c.mp4")), truth)


@pytest.mark.parametrize("circular", [True, False])
def test_a_burned_in_clock_is_not_sharpness(plain, tmp_path, circular):
    frames = list(plain.truth.frames(circular))
    bare = list(score(write_video(tmp_path / "bare.mp4", frames)))
    for number, frame in enumerate(frames):
        for y in (30, 190):
            cv2.putText(frame, f"2026-01-02 12:00:{number:02}", (20, y), 0, 0.5, (255, 230, 0))
    clocked = list(score(write_video(tmp_path / "clock.mp4", frames)))
    assert_agrees_with(clocked, plain.truth)
    is_blurred = (plain.truth.blur_px > 1) & ~plain.truth.canal
    ours, usual = (column(s, "focus")[is_blurred] for s in (clocked, bare))
    assert ours.mean() < usual.mean() + 0.4  # a sharp frame is about 3 higher


def test_sensor_noise_is_not_sharpness(plain, tmp_path):
    rng = np.random.default_rng(0)
    for number, rgb in enumerate(plain.truth.frames()):
        noisy = np.clip(rgb + rng.normal(0, 3, (240, 320, 1)), 0, 255)
        write_image(tmp_path / f"{number}.png", noisy.astype(np.uint8))
    records, truth = list(score(tmp_path)), plain.truth
    sharpness = column(records, "sharpness")[~truth.canal & ~truth.glare]
    blur_px = truth.blur_px[~truth.canal & ~truth.glare]
    assert (sharpness[blur_px < 0.3][:, None] > sharpness[blur_px > 0.9]).mean() >= 0.97


def test_a_black_opening_does_not_hide_the_field(plain, tmp_path):
    frames = [np.zeros((240, 320, 3), np.uint8)] * 55 + list(plain.truth.frames())
    records = list(score(write_video(tmp_path / "late.mp4", frames)))
    assert not column(records[:55], "usable").any()
    assert_agrees_with(records[55:], plain.truth)
    assert column(records[55:], "glare") == pytest.approx(column(plain.scores, "glare"), abs=0.02)


@given(st.lists(st.integers(-50, 5000), min_size=2, max_size=60, unique=True))
def test_sharpness_is_the_rank(values):
    verdicts = judge_focus([Measure(Bands(value / 100, 0, 0), 0) for value in values])
    ranks = np.argsort(np.argsort(values)) / (len(values) - 1)
    assert column(verdicts, "sharpness") == pytest.approx(ranks, abs=1e-4)


def test_glare_is_judged_against_the_clips_usual():
    verdicts = judge_focus([Measure(Bands(5, 0, 0), glare) for glare in (0.2, 0.2, 0.25, 0.4)])
    assert column(verdicts, "usable").tolist() == [True, True, True, False]
    assert not judge_focus([Measure(Bands(5, 0, 0), 0.9)])[0]["usable"]


@pytest.mark.parametrize("method", ["focus", "otoxnet"])
def test_one_frame_identical_frames_and_black_frames(plain, tmp_path, method):
    frame = list(plain.truth.frames())[20]
    for name in "a/0", "b/0", "b/1", "b/2":
        write_image(tmp_path / f"{name}.png", frame)
    write_video(tmp_path / "black.mp4", [frame * 0] * 3)
    records = score([tmp_path / name for name in ("a", "b", "black.mp4")], method)
    assert [(r["sharpness"], r["usable"]) for r in records] == [(1, True)] * 4 + [(None, False)] * 3


def test_written_frames_score_as_their_video(plain, tmp_path):
    written = list(extract_frames(plain.path, tmp_path))
    from_records, from_folder = list(score(written[::-1])), list(score(tmp_path))
    assert column(from_records, "time").tolist() == column(plain.scores, "time").tolist()
    assert column(from_folder, "image").tolist() == column(written, "image").tolist()
    assert "video" not in from_folder[0]
    assert_agrees_with(from_folder, plain.truth)


def test_system_files_in_a_folder_are_ignored(plain, tmp_path):
    (tmp_path / "clip é.MP4").write_bytes(plain.path.read_bytes())
    for name in ("._clip é.MP4", "Thumbs.db", ".DS_Store"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    assert {record["case"] for record in score(tmp_path)} == {f"{tmp_path}/clip é"}


def test_one_bad_picture_costs_only_itself(plain, tmp_path):
    for number, frame in enumerate(list(plain.truth.frames())[10:14]):
        write_image(tmp_path / f"{number * 5}.jpg", frame)
    (tmp_path / "5.jpg").write_bytes((tmp_path / "5.jpg").read_bytes()[:900])
    errors = []
    assert column(list(score(tmp_path, on_error=errors.append)), "frame").tolist() == [0, 2, 3]
    assert ["5.jpg" in str(error) for error in errors] == [True]


def test_memory_grows_only_by_the_records(tmp_path):
    frames = list(phantom_clip(frames=60, size=(160, 120)).frames())
    peaks = []
    for repeats in (1, 10):
        path = write_video(tmp_path / f"{repeats}.mp4", frames * repeats)
        tracemalloc.start()
        assert len(list(score(path))) == 60 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 540 * 2000  # a frame is 19,200 bytes


@pytest.mark.parametrize("frame", [-1, 1.5, "first", True])
def test_a_bad_frame_number_is_named(plain, frame):
    with pytest.raises(InputError, match="whole number"):
        list(score({"video": plain.path, "frame": frame}))


@pytest.mark.parametrize("options", [{"method": "x"}, {"alpha_radius_px": float("nan")}])
def test_bad_options(plain, options):
    with pytest.raises(UsageError):
        score(plain.path, **options)
