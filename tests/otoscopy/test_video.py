import cv2
import numpy as np
import pytest

from otoptic.errors import InputError
from otoptic.otoscopy import extract_frames, read_video, score, stitch
from otoptic.otoscopy.clips import video
from otoptic.phantoms.clips import write_video
from support import damaged_copies


def numbered(count, shape=(48, 64, 3)):
    """Frames that say which they are: frame n is grey level 20 + 3n."""
    return [np.full(shape, 20 + 3 * number, np.uint8) for number in range(count)]


def number_of(pixels):
    return round((float(pixels.mean()) - 20) / 3 + 0.3)  # 8-bit YUV rounds grey down by about 1


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


def test_frames_match_opencvs_decoder(plain):
    capture = cv2.VideoCapture(str(plain.path))
    frames = list(read_video(plain.path))
    assert [frame.index for frame in frames] == list(range(60))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(60) / 30, abs=1e-6)
    assert max(difference(f.pixels[..., ::-1], capture.read()[1]) for f in frames) < 1.5


@pytest.mark.parametrize("most_runs", [2000, 2])
def test_chosen_frames_are_those_of_a_full_decode(plain, monkeypatch, most_runs):
    monkeypatch.setattr(video, "_MAX_SELECTED_RUNS", most_runs)
    everything, chosen = list(read_video(plain.path)), [0, 7, 8, 9, 30, 41, 59]
    frames = list(read_video(plain.path, chosen))
    assert [frame.index for frame in frames] == chosen
    assert all(np.array_equal(f.pixels, everything[f.index].pixels) for f in frames)


def test_many_scattered_frames(tmp_path):
    path = write_video(tmp_path / "long.mp4", numbered(60, (16, 16, 3)) * 60)
    chosen = list(range(0, 3600, 2))
    assert [frame.index for frame in read_video(path, chosen)] == chosen


def test_a_frame_beyond_the_end_is_named(plain):
    with pytest.raises(InputError, match="no frame 60"):
        list(read_video(plain.path, [59, 60]))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_metadata_gives_upright_frames(plain, ffmpeg, tmp_path, degrees):
    turned = ffmpeg(
        "-display_rotation", degrees, "-i", plain.path, "-c", "copy", tmp_path / "t.mov"
    )
    [frame], [stored] = read_video(turned, [20]), read_video(plain.path, [20])
    assert difference(frame.pixels, np.rot90(stored.pixels, degrees // 90)) < 1.5


def test_variable_rate_and_no_frame_count(ffmpeg, tmp_path):
    """A Matroska file that was streamed has neither a duration nor a count in its header."""
    even = write_video(tmp_path / "even.mp4", numbered(20))
    timing = ("-vf", "settb=1/1000,setpts=N*N*10", "-fps_mode", "passthrough")
    uneven = ffmpeg("-i", even, *timing, "-enc_time_base", "1/1000", "-live", 1, tmp_path / "u.mkv")
    scores = list(score(uneven))
    assert [r["time"] for r in scores] == pytest.approx([n * n / 100 for n in range(20)])
    written = list(extract_frames(scores[3::5], tmp_path))
    assert [number_of(cv2.imread(r["image"])) for r in written] == [3, 8, 13, 18]
    by_time = extract_frames(uneven, tmp_path, fps=1)
    assert [record["frame"] for record in by_time] == [0, 10, 15, 18]


def test_a_change_of_size_keeps_the_numbering(ffmpeg, tmp_path):
    parts = [numbered(20)[:10], numbered(20, (96, 128, 3))[10:]]
    joined = tmp_path / "joined.ts"
    joined.write_bytes(
        b"".join(
            ffmpeg(
                "-i", write_video(tmp_path / "p.mp4", part), "-c", "copy", tmp_path / f"{n}.h264"
            ).read_bytes()
            for n, part in enumerate(parts)
        )
    )
    frames = list(read_video(joined, [2, 12, 17]))
    assert [(f.index, number_of(f.pixels)) for f in frames] == [(2, 2), (12, 12), (17, 17)]
    assert {frame.pixels.shape for frame in frames} == {(48, 64, 3)}


FORMATS = {
    "hevc10.mp4": "-c:v libx265 -pix_fmt yuv420p10le -crf 14 -preset ultrafast",
    "mjpeg.avi": "-c:v mjpeg -q:v 2",
    "prores.MOV": "-c:v prores",
    "odd.mkv": "-vf format=yuv444p,crop=317:239 -crf 12 -preset ultrafast",
    "portrait.mp4": "-vf transpose -crf 12 -preset ultrafast",
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_formats_give_the_same_result(plain, ffmpeg, tmp_path, name):
    scores = list(score(ffmpeg("-i", plain.path, *FORMATS[name].split(), tmp_path / name)))
    for field, tolerance in {"time": 1e-3, "usable": 0, "glare": 0.02}.items():
        expected = [record[field] for record in plain.scores]
        assert [record[field] for record in scores] == pytest.approx(expected, abs=tolerance)
    assert (
        np.corrcoef(*([r["sharpness"] or 0 for r in s] for s in (scores, plain.scores)))[0, 1]
        > 0.93
    )
    [ours], [usual] = (stitch(s, tmp_path, [0.5]) for s in (scores, plain.scores))
    areas = [cv2.imread(record["image"]).any(axis=2).sum() for record in (ours, usual)]
    assert not ours["dropped"] and areas[0] == pytest.approx(areas[1], rel=0.12)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_partial_decode_is_reported_and_kept(plain, ffmpeg, tmp_path, name):
    how = "-c:v mjpeg" if name.endswith("avi") else "-c copy -movflags faststart"
    path = ffmpeg("-i", plain.path, *how.split(), tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    errors = []
    records = list(score([path, plain.path], on_error=errors.append))
    assert 70 < len(records) < 110
    [error] = errors
    assert name in str(error) and f"decoded {len(records) - 60} frames" in str(error)


@pytest.mark.parametrize("name", ["x.mp4", "x.mkv", "x.avi"])
def test_damaged_files_end_in_records_or_a_named_error(plain, ffmpeg, tmp_path, name):
    how = "-c:v mjpeg" if name.endswith("avi") else "-movflags faststart"
    short = ("-vf", "select=between(n\\,20\\,26),scale=160:120", "-fps_mode", "passthrough")
    path = ffmpeg("-i", plain.path, *short, *how.split(), tmp_path / name)
    for content in damaged_copies(path.read_bytes(), count=4):
        path.write_bytes(content)
        errors = []
        records = list(stitch(path, tmp_path / "out", on_error=errors.append))
        assert records or errors
        assert all(name in str(error) for error in errors)
        assert all(cv2.imread(record["image"]) is not None for record in records)


def test_a_playlist_is_not_followed(plain, tmp_path):
    (tmp_path / "real.mp4").write_bytes(plain.path.read_bytes())
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(InputError, match="playlists"):
        list(read_video(tmp_path / "list.mp4"))


def test_a_name_is_never_taken_for_an_option_or_a_protocol(plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("-i é %d.mp4", "concat:a.mp4"):
        (tmp_path / name).write_bytes(plain.path.read_bytes())
        assert len(list(read_video(name, [1]))) == 1


def test_files_that_are_no_video(ffmpeg, tmp_path):
    sound = ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "sound.mp4")
    with pytest.raises(InputError, match="no video track"):
        list(read_video(sound))
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(InputError, match="not a readable video"):
        list(read_video(tmp_path / "empty.mp4"))


def test_oversized_frames_are_refused(ffmpeg, tmp_path):
    source = ("-f", "lavfi", "-i", "color=s=8000x4800", "-frames:v", 1)
    with pytest.raises(InputError, match="larger than 36 megapixels"):
        list(read_video(ffmpeg(*source, "-c:v", "mjpeg", tmp_path / "huge.avi")))
