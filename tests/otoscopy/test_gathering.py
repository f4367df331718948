import logging

import pytest

from otoptic.errors import InputError, raise_error
from otoptic.images import write_image
from otoptic.otoscopy import extract_frames, score, stitch
from otoptic.otoscopy.clips.gathering import gather_clips
from otoptic.phantoms.clips import phantom_clip


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)


def touch(tmp_path, names):
    for path in (tmp_path / name for name in names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def sizes(inputs, on_error=raise_error):
    return [(clip.fields["case"], len(clip.members)) for clip in gather_clips(inputs, on_error)]


def manifest(tmp_path, rows):
    (tmp_path / "ears.csv").write_text("\n".join(rows.split()))
    return "ears.csv"


def test_patients_in_a_flat_folder_stay_apart(tmp_path, caplog):
    touch(tmp_path, "f/p2_001.png f/p2_002.png f/p10_0340.png f/p10_0352.png f/p11_1.png")
    assert sizes("f") == [("f/p2", 2), ("f/p10", 2), ("f/p11", 1)]
    assert "p2, p10, p11" in caplog.text


@pytest.mark.parametrize(
    "stems",
    [
        "1 2 3 cover",
        "f1_v2 f2_v2 f3_v2 f4_v2",
        "t0.000 t0.500 t1.000 t1.500",
        "12-00-58 12-00-59 12-01-00 12-01-01",
        "12h00m58s100 12h00m58s600 12h00m59s100 12h00m59s600",
    ],
)
def test_one_run_of_names_is_one_clip(tmp_path, stems):
    touch(tmp_path, " ".join(f"f/{stem}.png" for stem in stems.split()))
    assert sizes("f") == [("f", 4)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("case,image,Patient_ID x,a/1.png,007 x,b/1.png,008 y,a/2.png,9", "(007, 008)"),
        ("case,folder,side x,a,left x,b,right y,a,left", "'side' (left, right)"),
        ("case,folder x,a x,b y,a", "frame 0 comes twice"),
        ("case,video,label x,v.mp4,a x,v.mp4,b y,v.mp4,a", "'label' (a and b)"),
        ("case,video,frame,label x,v.mp4,3,a x,v.mp4,3,b y,v.mp4,3,a", "frame 3 comes twice"),
    ],
)
def test_a_case_that_contradicts_itself_is_refused_and_the_rest_go_on(tmp_path, rows, cause):
    touch(tmp_path, "a/1.png a/2.png b/1.png v.mp4")
    errors = []
    assert [case for case, _ in sizes(manifest(tmp_path, rows), errors.append)] == ["y"]
    assert [(error.source, cause in error.cause) for error in errors] == [("x", True)]


def test_plain_repeats_count_once(tmp_path):
    touch(tmp_path, "a/1.png a/2.png v.mp4")
    assert sizes(["a", "v.mp4", "a/", "v.mp4"]) == [("a", 2), ("v", 0)]


def test_a_folders_frame_is_the_one_that_scoring_numbered(tmp_path):
    touch(tmp_path, "a/1.png a/2.png a/10.png")
    [clip] = gather_clips(manifest(tmp_path, "folder,frame a,2"), raise_error)
    assert {n: m["image"] for n, m in clip.members.items()} == {2: str(tmp_path / "a/10.png")}
    with pytest.raises(InputError, match="no frame 3"):
        sizes(manifest(tmp_path, "folder,frame a,3"))


def test_a_folder_gives_every_kind_of_video_that_can_be_read(tmp_path):
    touch(tmp_path, "f/a.mp4 f/b.VOB f/c.dv f/d.mxf f/e.h264")
    assert len(sizes("f")) == 5


def test_a_column_named_like_a_frames_field_is_kept(plain, tmp_path):
    (tmp_path / "v.mp4").symlink_to(plain.path)
    scores = list(score(manifest(tmp_path, "video,time,visit v.mp4,baseline,2")))
    assert (scores[30]["time"], scores[30]["visit"]) == (1, 1)
    assert (scores[30]["input_time"], scores[30]["input_visit"]) == ("baseline", "2")
    [composite] = stitch(scores, bins=[0.8])
    assert (composite["time"], composite["visit"]) == ("baseline", "2")


def test_scores_may_come_back_as_a_table(plain, tmp_path):
    rows = "video,frame,sharpness,usable v.mp4,8,0.9,True v.mp4,9,0.95,False v.mp4,10,0.2,True"
    (tmp_path / "v.mp4").symlink_to(plain.path)
    [best] = extract_frames(manifest(tmp_path, rows), best=1)
    assert (best["frame"], best["sharpness"]) == (8, 0.9)


def test_pictures_ranked_alone_are_pointed_out(plain, caplog):
    list(score([write_image(f"{n}.png", next(plain.truth.frames())) for n in range(2)]))
    assert "2 pictures are each ranked alone" in caplog.text


def test_what_a_composite_leaves_out_is_said(plain, caplog):
    ours = list(plain.truth.frames())[20]
    stranger = list(phantom_clip("effusion", 8, 60, (320, 240)).frames())[30]
    records = [
        {"case": "x", "image": write_image(f"{label}.png", rgb), "label": label}
        for label, rgb in {"a": ours, "b": stranger}.items()
    ]
    [record] = stitch(records)
    assert "label" not in record and "the frames differ in label" in caplog.text
    assert "1 of 2 frames do not overlap" in caplog.text
