"""`python -m otoptic.phantoms FOLDER` writes the synthetic data of the demo."""

import argparse
from pathlib import Path

from otoptic.phantoms.examinations import write_examination
from otoptic.phantoms.studies import write_corneas, write_scans, write_videos

parser = argparse.ArgumentParser("python -m otoptic.phantoms", description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
write_videos(folder / "otoscopy")
write_scans(folder / "ct")
write_corneas(folder / "corneas")
write_examination(folder / "clip.mp4", ["perforation"], size=(640, 480), seconds=(0.7, 2, 2.5))
