"""The otoscopy commands beside a bare decode, `cv2.Stitcher` and the `alphashape` package."""

import shlex
import sys
import tempfile
from pathlib import Path

import alphashape
import cv2
import imageio_ffmpeg
import numpy as np

from harness import DATA, LARGE, row, time_call, time_process
from otoptic.otoscopy import read_video, score, stitch
from otoptic.otoscopy.options import ALPHA_RADIUS_PX
from otoptic.otoscopy.scoring.otoxnet import measure_otoxnet, sharp_points
from otoptic.phantoms.clips import CLASSES, write_clip
from otoptic.phantoms.examinations import write_examination

FFMPEG = f"{shlex.quote(imageio_ffmpeg.get_ffmpeg_exe())} -v error"
PIPELINE = "oto-score {} | oto-stitch --bins 0.8,0.5"


def usual_clip(folder):
    """284 frames of 1440x1080, as in Binol et al."""
    path = folder / "clip.mp4"
    if DATA:
        path.symlink_to(DATA / "clips" / "normal.mp4")
    else:
        write_clip(path, frames=284, size=(1440, 1080))
    return path


def commands(clip):
    def timed(line):
        return time_process(line, cwd=clip.parent)

    decode = "bare decode", timed(f"{FFMPEG} -i clip.mp4 -f null -")
    row("oto-score, 284 frames", timed("oto-score clip.mp4"), *decode, "<= 4x")
    row("clip to two composites", timed(PIPELINE.format("clip.mp4")), *decode, "<= 7x")
    row("the same from Python, warm", time_call(lambda: two_composites(clip)), *decode, "<= 7x")
    row("oto-frames --best 1", timed("oto-frames clip.mp4 --best 1"), *decode)
    row("oto-score --help", timed("oto-score --help"), target="<= 0.5 s")


def two_composites(clip):
    return list(stitch(score(clip), clip.parent / "composites", (0.8, 0.5)))


def stitcher(clip):
    """Both get the same 24 sharp frames, and both decode them."""
    sharp = [record for record in score(clip) if record["usable"] and record["sharpness"] >= 0.6]
    chosen = [sharp[round(n)] for n in np.linspace(0, len(sharp) - 1, 24)]

    def peer():
        frames = read_video(clip, [record["frame"] for record in chosen])
        cv2.Stitcher.create(cv2.Stitcher_SCANS).stitch([frame.pixels for frame in frames])

    ours = time_call(lambda: list(stitch(chosen, clip.parent / "composites", [0.5])), 1)
    row("24 frames to a composite", ours, "cv2.Stitcher", time_call(peer, 1))


def shapes(clip):
    [frame] = read_video(clip, [60])

    def peer():
        points = sharp_points(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2GRAY))
        return alphashape.alphashape(np.argwhere(points).astype(float), 1 / ALPHA_RADIUS_PX).area

    ours = time_call(lambda: measure_otoxnet(frame.pixels, ALPHA_RADIUS_PX), 10)
    row("otoxnet, one frame", ours, "alphashape", time_call(peer, 1), ">= 100x faster")


def long_clip(clip):
    def timed(line):
        return time_process(line, repeats=1, cwd=clip.parent)

    timed(f"{FFMPEG} -stream_loop 9 -i clip.mp4 -c copy long.mp4")
    decode = "bare decode", timed(f"{FFMPEG} -i long.mp4 -f null -")
    row("oto-score, 95 s", timed("oto-score long.mp4"), *decode, "<= 4x")
    row("95 s to two composites", timed(PIPELINE.format("long.mp4")), *decode, "<= 7x, < 1 GB")


def examination(clip):
    """A minute at 1080p. It is drawn at a third of the size, which the commands work at."""
    write_examination(clip.parent / "small.mp4", size=(480, 360), seconds=(5, 17, 25))
    larger = "scale=1440:1080,noise=c0s=3:c0f=t,pad=1920:1080:240:0"

    def timed(line):
        return time_process(line, repeats=1, cwd=clip.parent)

    timed(f"{FFMPEG} -i small.mp4 -vf {larger} -preset veryfast -crf 21 exam.mp4")
    decode = "bare decode", timed(f"{FFMPEG} -i exam.mp4 -f null -")
    row("60 s examination, 1080p", timed(PIPELINE.format("exam.mp4")), *decode, "<= 5x, < 1 GB")


def many_clips(clip):
    folder = clip.parent / "many"
    for number, kind in enumerate(CLASSES):
        write_clip(folder / f"{number}.mp4", kind, number, frames=30, size=(320, 240))
    few = time_process(PIPELINE.format("many"), 1, clip.parent)
    for number in range(4, 100):
        (folder / f"{number}.mp4").symlink_to(f"{number % 4}.mp4")
    ours = time_process(PIPELINE.format("many"), 1, clip.parent)
    row("100 clips of 30 frames, 320x240", ours, "4 such clips", few, "<= 25x")


if __name__ == "__main__":
    parts = [commands, stitcher, shapes] + [long_clip, examination, many_clips] * LARGE
    with tempfile.TemporaryDirectory() as scratch:
        usual = usual_clip(Path(scratch))
        for part in parts:
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(usual)
