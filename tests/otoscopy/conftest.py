import subprocess
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg
import pytest

from otoptic.otoscopy import score
from otoptic.phantoms.clips import PhantomClip, write_clip


@dataclass(frozen=True)
class Filmed:
    path: Path
    truth: PhantomClip
    scores: list


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "plain.mp4"
    truth = write_clip(path, "perforation", seed=3, frames=60, size=(320, 240))
    return Filmed(path, truth, list(score(path)))


@pytest.fixture(scope="session")
def ffmpeg():
    def run(*arguments):
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *map(str, arguments)]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
        return arguments[-1]

    return run
