import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("contract", "support")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = os.environ.get("OTOPTIC_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("OTOPTIC_DATA does not name a folder of public data")
    return Path(folder).resolve()
