import pytest

from otoptic.phantoms.head import draw_head


@pytest.fixture(scope="session")
def head():
    """Turned and with unlike ears, so that no mix-up of axes or sides goes unseen."""
    return draw_head({"left": "eroded"}, shape=(36, 100, 168), turn_deg=(4, -3, 6))
