"""Video as recorders write it, and the stretches that `start` and `end` name."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, FileMetaDataset, encaps, uid

from otoptic.errors import InputError, UsageError, raise_error
from otoptic.otoscopy import extract_frames, read_video, score, stitch
from otoptic.otoscopy.clips.gathering import gather_clips
from otoptic.otoscopy.clips.spans import clock, span_of
from otoptic.phantoms.clips import write_video


@pytest.fixture(scope="module")
def frames(plain):
    return [frame.pixels for frame in read_video(plain.path)]


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


def test_interlaced_fields_do_not_comb(plain, frames, ffmpeg, tmp_path):
    weave = "-vf tinterlace=interleave_top,setfield=tff -flags +ildct+ilme -crf 12"
    path = ffmpeg("-i", plain.path, *weave.split(), tmp_path / "i.mp4")
    woven = frames[18].copy()
    woven[1::2] = frames[19][1::2]
    [frame] = read_video(path, [9])
    assert difference(frame.pixels, frames[18]) < 0.75 * difference(woven, frames[18])
    assert [f.time_s for f in read_video(path)] == pytest.approx(np.arange(30) / 15, abs=1e-3)


@pytest.mark.parametrize("stored", ["scale=240:240,setsar=4/3", "scale=320:160,setsar=2/3"])
def test_pixels_are_made_square(plain, frames, ffmpeg, tmp_path, stored):
    [frame] = read_video(ffmpeg("-i", plain.path, "-vf", stored, tmp_path / "s.mkv"), [20])
    assert frame.pixels.shape == (240, 320, 3) and difference(frame.pixels, frames[20]) < 3


def test_glare_is_found_when_white_is_235(plain, frames, tmp_path):
    records = score(write_video(tmp_path / "c.mp4", [frame.clip(0, 235) for frame in frames]))
    unusable = plain.truth.glare | plain.truth.canal
    assert [not record["usable"] for record in records] == unusable.tolist()


@pytest.mark.parametrize("codec", ["libx264 -x264-params open-gop=1", "mpeg2video"])
def test_a_late_start_is_no_damage_but_a_hole_is(plain, ffmpeg, tmp_path, codec):
    path = ffmpeg("-i", plain.path, "-g", 15, "-bf", 2, "-c:v", *codec.split(), tmp_path / "w.ts")
    trimmed = ffmpeg("-i", path, "-c", "copy", tmp_path / "w.mp4")
    trimmed = ffmpeg("-ss", 0.7, "-i", trimmed, "-c", "copy", tmp_path / "trimmed.mp4")
    assert 35 < len(list(read_video(trimmed))) < 45
    packets = path.read_bytes()
    late = packets[len(packets) // 188 // 3 * 188 :]
    path.write_bytes(late)
    assert 15 <= len(list(read_video(path))) < 50
    path.write_bytes(late[: 188 * (len(late) // 300)] + late[188 * (len(late) // 300 + 9) :])
    with pytest.raises(InputError, match="damaged"):
        list(read_video(path))


def test_a_repeated_timestamp_is_no_damage(plain, ffmpeg, tmp_path):
    repeat = "-c:v", "mjpeg", "-bsf:v", r"setts=ts=if(eq(N\,7)\,PREV_OUTPTS\,PTS)"
    assert len(list(read_video(ffmpeg("-i", plain.path, *repeat, tmp_path / "r.mkv")))) == 60


@pytest.mark.parametrize("name", ["two.mkv", "two.mp4", "two.ts"])
def test_a_preview_stream_is_passed_over(plain, ffmpeg, tmp_path, name):
    streams = "-map 0 -map 0 -filter:v:0 scale=80:60 -c:v:1 copy -disposition:v:0 0"
    [frame] = read_video(ffmpeg("-i", plain.path, *streams.split(), tmp_path / name), [3])
    assert frame.pixels.shape == (240, 320, 3)


def write_dicom(path, frames, stream=None):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.Modality = uid.VideoEndoscopicImageStorage, "ES"
    dataset.FrameTime = 40
    dataset.set_pixel_data(np.array(frames), "RGB", 8)
    if stream:
        dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41
        dataset.PixelData = encaps.encapsulate([stream], fragments_per_frame=3)
        dataset["PixelData"].is_undefined_length = True
    dataset.save_as(path, enforce_file_format=True)


def test_other_containers_alone_and_in_a_folder(frames, ffmpeg, tmp_path):
    few, folder = frames[18:24], tmp_path / "clips"
    source = write_video(tmp_path / "few.mp4", few, fps=25)
    folder.mkdir()
    ffmpeg("-i", source, "-q:v", 2, folder / "a.mjpeg")
    ffmpeg("-i", source, "-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse", folder / "b.gif")
    first, *rest = map(Image.fromarray, few)
    first.save(folder / "c.webp", save_all=True, append_images=rest, duration=40, quality=90)
    write_dicom(folder / "d.dcm", few)
    write_dicom(folder / "e.dcm", few, stream=source.read_bytes())
    clips = gather_clips(folder, raise_error)
    assert [clip.fields["case"][-1] for clip in clips] == list("abcde")
    for clip in clips:
        [alone] = gather_clips(clip.source, raise_error)
        read = list(alone.read(raise_error))
        assert [frame.time_s for frame in read] == pytest.approx(np.arange(6) / 25)
        [fifth] = alone.read(raise_error, [4])
        assert difference(fifth.pixels, few[4]) < 3 < difference(fifth.pixels, few[3])


def test_a_cut_off_animation_or_dicom_is_named(frames, tmp_path):
    first, *rest = map(Image.fromarray, frames[:6])
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest)
    write_dicom(tmp_path / "a.dcm", frames[:6])
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match=path.name):
            list(read_video(path))


def test_stills_and_their_preview_are_one_clip(frames, tmp_path):
    for number in range(3):
        Image.fromarray(frames[number]).save(tmp_path / f"{number}.webp")
    Image.fromarray(frames[0]).save(tmp_path / "preview.gif")
    assert [len(clip.members) for clip in gather_clips(tmp_path, raise_error)] == [3]


@given(st.integers(1, 99_999))
def test_a_time_that_is_printed_can_be_typed(tenths):
    assert span_of({"end": clock(tenths / 10)}).end_s == pytest.approx(tenths / 10)


@pytest.mark.parametrize("time", ["soon", "1:75", "1:5", -1, "nan", "2026-01-02"])
def test_a_bad_time_is_named(plain, time):
    with pytest.raises(InputError, match="seconds or m:ss"):
        list(score({"video": plain.path, "start": time}))
    with pytest.raises(UsageError, match="seconds or m:ss"):
        score(plain.path, end=time)


def test_start_and_end_trim_videos_and_records_and_a_row_has_the_last_word(plain, tmp_path):
    def numbers(records):
        return [record["frame"] for record in records]

    assert numbers(score(plain.path, start=1, end="0:01.2")) == list(range(30, 36))
    assert numbers(score({"video": plain.path, "end": 0.1}, end=1)) == [0, 1, 2]
    assert numbers(extract_frames(plain.scores, tmp_path, start=1.9)) == [57, 58, 59]
    with pytest.raises(InputError, match=r"the last is at 0:02\.0"):
        list(score(plain.path, start=5))
    with pytest.raises(InputError, match="must come after"):
        list(score({"video": plain.path, "start": 2, "end": 1}))


def test_other_settings_do_not_overwrite_a_composite(plain, tmp_path):
    [early], [late] = (
        stitch(plain.scores, tmp_path, [0.8], **s) for s in ({"end": 1}, {"start": 1})
    )
    assert early["image"] != late["image"] and cv2.imread(early["image"]) is not None
