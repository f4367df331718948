from functools import cache

import pytest

from otoptic import ct
from otoptic.ct.landmarks import read_landmarks
from otoptic.phantoms.head import draw_head


@pytest.fixture(scope="session")
def head():
    """Turned and with unlike ears, so that no mix-up of axes or sides goes unseen."""
    return draw_head({"left": "eroded"}, shape=(36, 100, 168), turn_deg=(4, -3, 6))


@pytest.fixture(scope="session")
def public_head(data):
    """Gives a public scan, and its reference landmarks by side, from its name."""
    by_scan = read_landmarks(data / "ct/landmarks.csv").by_scan

    @cache
    def read(name):
        truth = {side: ear.landmarks_mm for side, ear in by_scan.get(name, {}).items()}
        return ct.read_scan(data / "ct" / name, series=3 if name == "study" else None), truth

    return read
