import csv
import logging
from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pytest

from otoptic.errors import InputError
from otoptic.images import read_image, write_image
from otoptic.otoscopy import score, stitch
from otoptic.otoscopy.stitching import bins, blending
from otoptic.phantoms.clips import phantom_clip, write_clip, write_video
from otoptic.phantoms.eardrums import draw_eardrum


def to_eardrum(record, truth):
    """The composite's place on the drawing, by each of its frames."""
    return np.array(
        [
            truth.to_eardrum[frame] @ np.linalg.inv(transform)
            for frame, transform in zip(record["frames"], record["homographies"], strict=True)
        ]
    )


def worst_error_px(record, truth):
    rows, columns = read_image(record["image"]).shape[:2]
    places = to_eardrum(record, truth) @ [[0.3 * columns, 0.7 * columns], [rows / 2] * 2, [1, 1]]
    places /= places[:, 2:]
    return np.abs(places - np.median(places, axis=0)).max()


def laid_on_truth(record, truth):
    transforms = to_eardrum(record, truth)
    transform = np.median(transforms / transforms[:, 2:, 2:], axis=0)
    rgb = cv2.warpPerspective(read_image(record["image"]), transform, truth.eardrum.shape[:2])
    return rgb, cv2.erode(rgb.any(axis=2).view(np.uint8), np.ones((15, 15))) > 0


def detail(rgb):
    log = np.log(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) + 20.0)
    return cv2.GaussianBlur(log, (0, 0), 0.8) - cv2.GaussianBlur(log, (0, 0), 2.5)


def likeness(record, truth):
    rgb, shown = laid_on_truth(record, truth)
    return np.corrcoef(detail(rgb)[shown], detail(truth.eardrum)[shown])[0, 1]


def seen_by(truth, frames, reach):
    seen = np.zeros(truth.eardrum.shape[:2], np.uint8)
    field = np.zeros(truth.size[::-1], np.uint8)
    cv2.circle(field, np.array(truth.size) // 2, round(reach * truth.radius_px), 1, -1)
    for frame in frames:
        seen |= cv2.warpAffine(field, truth.to_eardrum[frame][:2], seen.shape)
    return seen > 0


def folder_of(tmp_path, frames):
    for number, frame in enumerate(frames):
        write_image(tmp_path / "frames" / f"{number}.png", frame)
    return tmp_path / "frames"


def reasons(record):
    return {dropped["frame"]: dropped["reason"] for dropped in record["dropped"]}


@pytest.fixture(scope="module")
def composite(plain, tmp_path_factory):
    [record] = stitch(plain.scores, tmp_path_factory.mktemp("out"), [0.5], transforms=True)
    return record


def test_frames_lie_where_they_were_planted(plain, composite):
    offered = [r["frame"] for r in plain.scores if r["usable"] and r["sharpness"] >= 0.5]
    assert (composite["frames"], composite["caveats"]) == (offered, [])
    assert worst_error_px(composite, plain.truth) < 1


def test_it_shows_all_that_was_seen_and_gaps_stay_black(plain, composite):
    rgb, _ = laid_on_truth(composite, plain.truth)
    assert rgb.any(axis=2)[seen_by(plain.truth, composite["frames"], 0.9)].mean() > 0.99
    assert not rgb[~seen_by(plain.truth, composite["frames"], 1.02)].any()
    assert rgb.any(axis=2).sum() > 1.5 * np.pi * plain.truth.radius_px**2


def test_detail_stays_while_the_lamp_and_vignette_go(plain, composite):
    rgb, shown = laid_on_truth(composite, plain.truth)
    assert likeness(composite, plain.truth) > 0.93
    assert rgb[shown].min(axis=1).max() < 235
    ours, true = (
        cv2.blur(picture[..., 0], (9, 9))[shown] for picture in (rgb, plain.truth.eardrum)
    )
    assert np.std(ours / true) < 0.035  # the vignette alone takes 29% off the rim


def test_all_frames_baseline_leaves_out_the_canal_and_hides_the_glare(plain, tmp_path):
    [record] = stitch(plain.path, tmp_path, transforms=True)
    assert record["bin"] == [0, 1]
    assert record["frames"] == np.flatnonzero(~plain.truth.canal).tolist()
    assert likeness(record, plain.truth) > 0.92


def test_bins_share_out_the_usable_frames_in_any_order(plain, tmp_path):
    first, second = stitch(plain.scores[::-1], tmp_path)
    assert (first["bin"], second["bin"]) == ([0.8, 1], [0.5, 0.8])
    assert all(plain.scores[frame]["sharpness"] >= 0.8 for frame in first["frames"])
    assert all(0.5 <= plain.scores[frame]["sharpness"] < 0.8 for frame in second["frames"])
    assert first["image"] != second["image"] and "sharpness" not in first


def test_an_empty_bin_is_reported_and_not_fatal(plain, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    [record] = stitch([r for r in plain.scores if (r["sharpness"] or 0) >= 0.8], tmp_path)
    assert record["bin"] == [0.8, 1] and "0.5 to 0.8" in caplog.text


def test_without_a_field_stop_and_with_a_clock(plain, tmp_path):
    frames = list(plain.truth.frames(circular=False))
    for number, frame in enumerate(frames):
        cv2.putText(frame, f"12:00:{number:02}", (120, 130), 0, 0.6, (0, 255, 0), 2)
    [record] = stitch(write_video(tmp_path / "c.mp4", frames), tmp_path, [0.5], transforms=True)
    assert not record["dropped"] and worst_error_px(record, plain.truth) < 1
    rgb = read_image(record["image"]).astype(int)
    assert (rgb[..., 1] - rgb[..., 0]).max() < 40  # nothing green


def test_an_off_centre_clipped_field(plain, tmp_path):
    path = write_video(tmp_path / "c.mp4", (rgb[:190, :230] for rgb in plain.truth.frames()))
    [record] = stitch(path, tmp_path, [0.5], transforms=True)
    assert not record["dropped"] and likeness(record, plain.truth) > 0.92


def test_frames_that_match_nothing_are_dropped_and_listed(plain, tmp_path):
    frames = list(plain.truth.frames())
    stranger = list(phantom_clip("effusion", 8, 60, (320, 240)).frames())[30]
    blank = np.where(frames[20].max(axis=2, keepdims=True) > 10, np.uint8([150, 110, 90]), 0)
    folder = folder_of(tmp_path, [*frames[18:21], stranger, blank, *frames[21:24]])
    [record] = stitch([r | {"sharpness": 1, "usable": True} for r in score(folder)], tmp_path, [0])
    assert reasons(record) == {3: "no overlap", 4: "no texture"}
    assert record["sources"] == [str(folder / f"{number}.png") for number in record["frames"]]


def sweep(step_px, count, side_px=160):
    scene = np.hstack([draw_eardrum("normal", seed, 320)[:side_px] for seed in range(9)])
    return [scene[:, number * step_px :][:, :side_px] for number in range(count)]


def test_the_frames_between_connect_a_bin_that_falls_apart(tmp_path):
    path = write_video(tmp_path / "sweep.mp4", sweep(10, 30))
    chosen = [{"video": path, "frame": n, "sharpness": 0.9} for n in (0, 2, 4, 25, 27, 29)]
    [record] = stitch(chosen, tmp_path, [0.8], transforms=True)
    assert record["frames"] == [0, 2, 4, 25, 27, 29]
    assert record["transforms"][-1][0][2] - record["transforms"][0][0][2] == pytest.approx(
        290, abs=3
    )
    rgb = read_image(record["image"])
    assert not rgb[:, 220:240].any() and rgb[80, 100].all() and rgb[80, 380].all()


def test_a_turned_and_nearer_view_is_found(tmp_path):
    scene = draw_eardrum("tympanosclerosis", 1, 480)
    turned = cv2.warpAffine(scene, cv2.getRotationMatrix2D((250, 230), 70, 1.25), (480, 480))
    folder = folder_of(tmp_path, [picture[90:390, 90:390] for picture in (scene, turned)])
    [record] = stitch(folder, tmp_path, transforms=True)
    first, second = (np.array(transform)[:, :2] for transform in record["transforms"])
    expected = cv2.getRotationMatrix2D((0, 0), 70, 1.25)[:, :2]
    assert np.linalg.inv(second) @ first == pytest.approx(expected, abs=0.01)


def test_parallax_leaves_no_ghost(tmp_path):
    """A dark hair lies nearer than the eardrum, so it crosses the picture against it."""
    scene, frames = draw_eardrum("normal", 2, 400), []
    for number in range(6):
        frame = scene[80:320, 40 + 8 * number :][:, :260].copy()
        frames.append(
            cv2.line(frame, (90 + 14 * number, 0), (90 + 14 * number, 239), (9, 9, 60), 7)
        )
    [record] = stitch(folder_of(tmp_path, frames), tmp_path)
    rgb = read_image(record["image"]).astype(int)[30:-30]
    is_hair = (rgb[..., 2] - rgb[..., 0] > 22) & (rgb[..., 0] < 105)
    assert np.median(is_hair.sum(axis=1)) < 12 and is_hair.sum(axis=1).max() < 14


def test_a_runaway_stays_off_the_canvas(tmp_path):
    [record] = stitch(write_video(tmp_path / "far.mp4", sweep(24, 100)), tmp_path)
    assert set(reasons(record).values()) == {"poor fit"}
    assert 10 * 160 < read_image(record["image"]).shape[1] <= 12 * 160


def test_a_composite_too_large_is_scaled_down(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(blending, "MAX_COMPOSITE_PIXELS", 40_000)
    [record] = stitch(plain.scores, tmp_path, [0.8], transforms=True)
    assert 30_000 < read_image(record["image"])[..., 0].size <= 40_000
    assert likeness(record, plain.truth) > 0.7


def test_a_long_clip_is_thinned_evenly(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(bins, "MAX_RANKED_FRAMES", 12)
    [record] = stitch(plain.scores, tmp_path, [0.5])
    assert set(reasons(record).values()) == {"thinned"} and len(record["frames"]) == 12
    assert record["frames"][0] < 15 and record["frames"][-1] > 45


def test_frames_larger_than_the_working_size_keep_their_resolution(tmp_path):
    truth = write_clip(tmp_path / "c.mp4", frames=14, size=(962, 720))
    [record] = stitch(tmp_path / "c.mp4", tmp_path, [0.5], transforms=True)
    assert np.linalg.det(to_eardrum(record, truth)[0]) == pytest.approx(1, abs=0.15)
    assert worst_error_px(record, truth) < 0.7 and likeness(record, truth) > 0.8


def test_one_frame_is_itself_and_says_so(plain, tmp_path):
    frame = list(plain.truth.frames())[20]
    [record] = stitch(folder_of(tmp_path, [frame]), tmp_path, transforms=True)
    assert (record["frames"], record["caveats"]) == ([0], ["single frame"])
    rgb = read_image(record["image"])
    placed = cv2.warpAffine(frame, np.array(record["transforms"][0]), rgb.shape[1::-1])
    assert np.abs(rgb.astype(int) - placed)[rgb.any(axis=2)].max() <= 2


def test_identical_frames_give_that_frame(plain, tmp_path):
    [record] = stitch(score(folder_of(tmp_path, [list(plain.truth.frames())[20]] * 4)), tmp_path)
    assert (record["frames"], len(record["detail_frames"])) == ([0, 1, 2, 3], 1)


def test_a_blurred_clip_is_labelled(plain, tmp_path):
    blurred = replace(plain.truth, blur_px=np.full(60, 3.5))
    [record] = stitch(write_video(tmp_path / "c.mp4", blurred.frames()), tmp_path, [0.5])
    assert record["caveats"] == ["blurred"]


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("edges", [None, [0.5]])
def test_a_blank_clip_is_refused(tmp_path, level, edges):
    path = write_video(tmp_path / "c.mp4", [np.full((64, 64, 3), level, np.uint8)] * 3)
    with pytest.raises(InputError, match="no usable frame"):
        list(stitch(path, tmp_path / "out", edges))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("shape", [(1, 1), (47, 400), (48, 48), (49, 900), (900, 51), (70, 75)])
def test_odd_shapes_give_a_picture_or_a_refusal(tmp_path, shape):
    scene, errors = draw_eardrum("normal", 0, 960), []
    folder = folder_of(tmp_path, [scene[n:, n:][: shape[0], : shape[1]] for n in (0, 3, 6)])
    records = list(stitch(folder, tmp_path, on_error=errors.append))
    assert (len(records), len(errors)) == ((0, 1) if min(shape) < 48 else (1, 0))


def test_pictures_of_different_sizes(plain, tmp_path):
    frames = list(plain.truth.frames())[19:23]
    frames[2] = cv2.resize(frames[2], (800, 600))
    [record] = stitch(folder_of(tmp_path, frames), tmp_path, transforms=True)
    zooms = [np.linalg.det(np.array(transform)[:, :2]) ** 0.5 for transform in record["transforms"]]
    assert zooms[1] / zooms[2] == pytest.approx(2.5, rel=0.03)


def test_a_real_endoscope_clip_gives_one_mosaic(data, tmp_path):
    [record] = stitch(data / "clips" / "fetoscope.mp4", tmp_path)
    assert len(record["frames"]) >= 90
    assert read_image(record["image"]).any(axis=2).sum() > 2 * np.pi * 225**2


def test_real_frames_of_another_ear_stay_out(data, tmp_path):
    ears = defaultdict(list)
    with (data / "eardrums" / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            ears[row["ear"]].append(data / "eardrums" / row["image"])
    pictures = [*ears["g074"][:8], *(ears[ear][0] for ear in ("g067", "g073", "g078", "g098"))]
    [record] = stitch([{"case": "mixed", "image": path} for path in pictures], tmp_path)
    assert record["frames"] == list(range(8))
