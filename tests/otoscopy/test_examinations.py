import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoptic.errors import InputError
from otoptic.images import read_image, write_image
from otoptic.otoscopy import extract_frames, plotted, score, stitch
from otoptic.otoscopy.scoring.ears import find_ears
from otoptic.otoscopy.scoring.track import Track
from otoptic.phantoms.clips import phantom_clip, write_video
from otoptic.phantoms.examinations import phantom_examination


def column(records, name):
    return np.array([record[name] for record in records])


@pytest.fixture(scope="module")
def truth():
    return phantom_examination(["perforation", "effusion"], seed=4)


@pytest.fixture(scope="module")
def frames(truth):
    return list(truth.frames())


@pytest.fixture(scope="module")
def video(frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("examination") / "both.mp4", frames)


@pytest.fixture(scope="module")
def scores(video):
    return list(score(video))


def of_ear(frames, truth, ear, part=None):
    chosen = (truth.ear == ear) & (truth.part == part if part else True)
    return [frames[number] for number in np.flatnonzero(chosen)]


def test_parts_and_visits_are_the_planted_ones(truth, scores):
    parts, drum = column(scores, "part"), truth.part == "drum"
    assert (parts == truth.part).mean() > 0.9
    assert -truth.position_mm[parts == "drum", 2].max() < 10
    assert column(scores, "visit")[drum].tolist() == (truth.ear[drum] + 1).tolist()
    assert {r["visit"] for r in scores if r["part"] == "outside"} == {None}


def test_only_the_drum_is_ranked_and_each_ear_by_itself(video, scores):
    assert all((r["sharpness"] is not None) == r["usable"] for r in scores)
    assert {r["part"] for r in scores if r["usable"]} == {"drum"}
    best = [r["case"] for r in scores if r["sharpness"] == 1]
    assert best == [f"{video.with_suffix('')}:ear{number}" for number in (1, 2)]


def test_each_ears_composite_is_its_eardrum_in_place(truth, scores, tmp_path):
    composites = list(stitch(scores, tmp_path, transforms=True))[::2]
    assert [set(truth.ear[record["frames"]]) for record in composites] == [{0}, {1}]
    for record in composites:
        drawn, composite = [], []
        for frame, homography in zip(record["frames"], record["homographies"], strict=True):
            x, y, shows = truth.on_eardrum(frame)
            pixels = np.mgrid[80:250:10, 40:210:10].reshape(2, -1).T
            pixels = pixels[shows[pixels[:, 1], pixels[:, 0]]]
            drawn += [(x[row, col], y[row, col]) for col, row in pixels]
            composite += [*cv2.perspectiveTransform(1.0 * pixels[None], np.array(homography))[0]]
        drawn, composite = np.array([drawn]), np.array([composite])
        laid = cv2.perspectiveTransform(composite, cv2.findHomography(composite, drawn)[0])
        assert np.median(np.linalg.norm(laid - drawn, axis=2)) < 1.2  # of 528; affine gives 3


def test_a_keyframe_for_each_ear(truth, video, tmp_path):
    keyframes = column(list(extract_frames(video, tmp_path, best=1)), "frame")
    assert truth.ear[keyframes].tolist() == [0, 1] and set(truth.part[keyframes]) == {"drum"}


def test_one_label_for_two_ears_is_refused_and_a_row_for_each_is_not(truth, video, tmp_path):
    with pytest.raises(InputError, match=r"2 different eardrums.*'label'.*`start` and `end`"):
        list(score({"video": video, "patient": "007", "label": "normal"}))
    table = tmp_path / "ears.csv"
    table.write_text(f"video,Start,End,label\n{video},,0:04.5,hole\n{video},4.5,,fluid\n")
    usable = [record for record in score(table) if record["usable"]]
    assert {(r["case"].split(":")[-1], r["label"], truth.ear[r["frame"]]) for r in usable} == {
        ("0-4.5", "hole", 0),
        ("4.5-end", "fluid", 1),
    }


def test_an_ear_entered_twice_is_one_case(truth, frames, tmp_path):
    once = frames[: np.flatnonzero(truth.ear == 1)[0]]
    again = [np.roll(frame, 3, axis=0) for frame in once[::-1]]
    records = list(score(write_video(tmp_path / "twice.mp4", once + again)))
    assert len(set(column(records, "case"))) == 1
    assert {record["visit"] for record in records if record["usable"]} == {1, 2}


def test_a_room_gives_nothing_unless_it_is_asked_for_whole(tmp_path):
    room = write_video(tmp_path / "room.mp4", phantom_examination([], seconds=(1, 0, 0)).frames())
    records = list(score(room))
    assert set(column(records, "part")) == {"outside"}
    for results in stitch(records, tmp_path / "out"), extract_frames(records, tmp_path, best=1):
        with pytest.raises(InputError, match=r"no eardrum.*--whole"):
            list(results)
    assert not (tmp_path / "out").exists()
    assert column(list(score(room, whole=True)), "usable").all()


def test_a_cut_from_the_hairs_to_a_drum_gives_the_drum(truth, frames, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    hairs = frames[np.flatnonzero(truth.position_mm[:, 2] == -18)[3]]
    edited = [np.roll(hairs, n // 2, axis=1) for n in range(32)] + of_ear(frames, truth, 1, "drum")
    records = list(score(write_video(tmp_path / "edited.mp4", edited)))
    assert column(records, "part").tolist() == ["canal"] * 32 + ["drum"] * (len(edited) - 32)
    assert "passed over 0:00.0 to 0:01.0" in caplog.text


def test_a_cut_between_two_drums_gives_two_cases(truth, frames, tmp_path):
    first, second = (of_ear(frames, truth, ear, "drum")[:45] for ear in (0, 1))
    records = list(score(write_video(tmp_path / "edited.mp4", first + second)))
    assert column(records, "visit").tolist() == [1] * len(first) + [2] * len(second)
    assert len(set(column(records, "case"))) == 2


def test_a_folder_of_a_recordings_frames_is_a_recording(truth, frames, tmp_path):
    for number, frame in enumerate(of_ear(frames, truth, 0)):
        write_image(tmp_path / f"{number}.jpg", frame)
    parts = column(list(score(tmp_path)), "part")
    assert (parts == truth.part[truth.ear == 0]).mean() > 0.9


def test_the_plot_names_the_parts_and_has_a_filmstrip(scores, tmp_path):
    assert list(plotted(scores, tmp_path / "plot.svg")) == scores
    svg = (tmp_path / "plot.svg").read_text()
    assert "drum 1" in svg and "canal 2" in svg and svg.count("<image") == 12 + 6


def track_of(depths, lost=()):
    zoom = np.diff(depths, prepend=np.nan)
    zoom[list(lost)] = np.nan
    level = np.zeros(len(zoom))
    return Track(30, zoom, foreignness=level - 1, clutter=level, contrast=level + 0.02)


def ears_of(track):
    return find_ears(track, np.ones(len(track.zoom)), look_at=lambda _: {})


@given(st.integers(1, 3), st.integers(0, 600), st.integers(25, 1500), st.floats(-0.03, 0.03))
def test_the_drum_is_the_deepest_dwell_however_long_the_pause(ears, pause, dwell, drift_per_s):
    ramp = np.linspace(0, 1.5, 20)
    visit = np.r_[ramp, [1.5] * pause, 1.5 + ramp, [3] * dwell, 2 * ramp[::-1]]
    depths = np.tile(visit, ears)
    where = ears_of(track_of(depths + drift_per_s * np.arange(len(depths)) / 30))
    assert (where.part[depths == 3] == "drum").all() and depths[where.part == "drum"].min() > 2.5
    assert where.ear[depths == 3].tolist() == np.repeat(range(ears), dwell + 2).tolist()


def test_an_ear_does_not_vanish_when_the_way_out_of_it_was_not_followed():
    depths = np.r_[np.linspace(0, 3, 40), [3] * 80, np.linspace(3, 6, 40), [6] * 60]
    where = ears_of(track_of(depths, lost=range(100, 120)))
    assert where.part[70] == where.part[-1] == "drum"


def test_of_hairs_and_clear_tissue_the_clear_frame_ranks_higher(tmp_path):
    clip = phantom_clip(frames=24, size=(320, 240))
    still = replace(clip, blur_px=0 * clip.blur_px, glare=clip.canal & False)
    frames, rng = list(replace(still, canal=still.glare).frames()), np.random.default_rng(0)
    for frame in frames[::2]:
        for left, right in rng.integers(90, 230, (3, 2)).tolist():
            cv2.line(frame, (left, 40), (right, 200), (40, 25, 20), 2, cv2.LINE_AA)
    focus = column(list(score(write_video(tmp_path / "c.mp4", frames))), "focus")
    assert (focus[1::2] > focus[::2]).all()


def sharp_sweep():
    clip = phantom_clip("tympanosclerosis", 2, 30, (320, 240))
    never = np.zeros(30, bool)
    return list(replace(clip, blur_px=np.zeros(30), glare=never, canal=never).frames())


def test_text_and_an_instrument_stay_out(tmp_path):
    frames = sharp_sweep()
    for number, frame in enumerate(frames):
        cv2.ellipse(frame, (160, 225), (32, 60), 0, 0, 360, (60, 90, 200), -1)
        cv2.putText(frame, f"ID 0042 {number:02}", (100, 70), 0, 0.6, (0, 255, 0), 2)
        cv2.putText(frame, "DOE", (4, 16), 0, 0.5, (0, 255, 0), 1)
    scores = list(score(write_video(tmp_path / "c.mp4", frames)))
    [composite], [keyframe] = (
        stitch(scores, tmp_path, [0.5]),
        extract_frames(scores, tmp_path, best=1),
    )
    red, green, blue = read_image(composite["image"]).astype(int).T
    assert (green - red).max() < 30 and (blue - red).max() < 50
    assert (red > 0).sum() > 1.2 * np.pi * 110**2
    red, green, _ = read_image(keyframe["image"]).astype(int).T
    assert (green - red).max() < 50 and (red > 60).sum() > 0.7 * np.pi * 110**2


def test_a_hair_across_the_drum_is_taken_from_frames_that_have_it_elsewhere(tmp_path):
    frames = sharp_sweep()
    for number, frame in enumerate(frames):
        x = 160 + round(50 * np.sin(number / 2))
        cv2.line(frame, (x, 60), (x + 15, 180), (20, 20, 90), 4, cv2.LINE_AA)
    [record] = stitch(write_video(tmp_path / "c.mp4", frames), tmp_path, [0.5])
    red, _, blue = read_image(record["image"]).astype(int).T
    assert (blue - red > 35).sum() < 25  # one hair has 600


def test_swings_of_exposure_and_white_balance_leave_the_colour(tmp_path):
    frames = sharp_sweep()
    gains = [2 ** np.sin(n / 1.6) * (1 + np.cos(n) * np.array([0.2, 0, -0.2])) for n in range(30)]
    swinging = [cv2.convertScaleAbs(f * gain) for f, gain in zip(frames, gains, strict=True)]
    [record] = stitch(write_video(tmp_path / "c.mp4", swinging), tmp_path, [0], transforms=True)
    composite, errors = read_image(record["image"]), []
    for frame, homography in list(zip(record["frames"], record["homographies"], strict=True))[::5]:
        seen = cv2.warpPerspective(composite, np.linalg.inv(homography), (320, 240))
        tiles = [
            cv2.resize(rgb[55:185, 95:225], (4, 4), None, 0, 0, 3) for rgb in (seen, frames[frame])
        ]
        ours, true = (tile / tile.sum(axis=2, keepdims=True) for tile in tiles)
        errors.append(np.abs(ours - true).max())
    assert max(errors) < 0.03


def test_real_footage(data, tmp_path):
    assert not any(record["usable"] for record in score(data / "clips" / "ear-camera.webp"))
    assert all(record["usable"] for record in score(data / "clips" / "endoscope"))
    [record] = stitch(score(data / "clips" / "sinus.mp4"), tmp_path, [0.8])
    assert min(record["frames"]) > 230 and not record["caveats"]
    shown = cv2.medianBlur(read_image(record["image"]).any(axis=2).view(np.uint8), 5)
    assert cv2.connectedComponents(shown)[0] == 2  # the picture, and the black around it
