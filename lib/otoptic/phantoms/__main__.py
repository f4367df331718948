"""`python -m otoptic.phantoms FOLDER [PART]` writes the synthetic data of the demo."""

import argparse
from pathlib import Path

from otoptic.phantoms.examinations import write_examination
from otoptic.phantoms.studies import write_corneas, write_scans, write_videos

STUDIES = {"otoscopy": write_videos, "ct": write_scans, "corneas": write_corneas}

parser = argparse.ArgumentParser("python -m otoptic.phantoms", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("part", nargs="?", choices=["clip", *STUDIES], help="by default, all")
given = parser.parse_args()
if given.part in (None, "clip"):
    clip = given.folder / "clip.mp4"
    write_examination(clip, ["perforation"], size=(640, 480), seconds=(0.7, 2, 2.5))
for name, write in STUDIES.items():
    if given.part in (None, name):
        write(given.folder / name)
