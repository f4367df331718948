import cv2
import numpy as np
import pytest

from otoptic.phantoms.photos import FINDINGS, draw_cornea, write_photos
from otoptic.tables.inputs import gather


@pytest.fixture(scope="session")
def records(tmp_path_factory):
    return list(gather([write_photos(tmp_path_factory.mktemp("photos"), 40)], "image"))


@pytest.fixture(scope="session")
def corneas():
    """Forty strangers, wider than they are high."""
    rng = np.random.default_rng(1)
    return [cv2.resize(draw_cornea(rng, [FINDINGS[n % 3]], 192)[0], (240, 192)) for n in range(40)]
