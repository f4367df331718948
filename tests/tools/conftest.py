import pytest

from otoptic.phantoms.clips import write_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("oreille gauche é") / "p01.mp4"
    write_clip(path, frames=20, size=(160, 120))
    return path
