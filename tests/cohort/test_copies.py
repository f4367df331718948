import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from otoptic.cohort.copies.fingerprints import fingerprint, thumbnail
from otoptic.cohort.copies.links import find_links
from otoptic.cohort.groups import connected
from otoptic.cohort.loading import load_cohort
from otoptic.cohort.traces import Seen, seen_by
from otoptic.images import read_image, write_image


def compressed(image, quality):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


CHANGES = {
    "turned": lambda image: image.rotate(37, Image.BILINEAR),
    "quarter turn": lambda image: image.rotate(90, expand=True),
    "flipped": ImageOps.flip,
    "cropped": lambda image: image.crop((50, 10, 230, 160)),
    "recoloured": lambda image: ImageEnhance.Color(image.point(lambda v: v**0.9)).enhance(0.3),
    "compressed": lambda image: compressed(image.resize((150, 120)), 40),
    "stretched": lambda image: image.resize((128, 192)),
    "all": lambda image: compressed(ImageOps.mirror(image).rotate(200).crop((20, 9, 220, 180)), 70),
}


def sets_of(pictures, patients=None):
    prints = [fingerprint(thumbnail(np.asarray(picture))) for picture in pictures]
    keys = [str(index) for index in range(len(prints))]
    links = find_links(keys, prints, patients or [None] * len(keys))
    return connected(len(keys), [(link.first, link.second) for link in links]).tolist()


def test_each_kind_of_copy_joins_its_original_and_strangers_stay_apart(corneas):
    copies = [change(Image.fromarray(corneas[n])) for n, change in enumerate(CHANGES.values())]
    assert sets_of([*corneas, *copies]) == [*range(40), *range(len(CHANGES))]


def test_many_near_copies_do_not_hide_a_far_one(corneas):
    original = Image.fromarray(corneas[0])
    families = original, CHANGES["all"](original)
    copies = [compressed(image, quality) for image in families for quality in range(70, 95, 2)]
    assert sets_of([*copies, *corneas[1:5]]) == [0] * len(copies) + [1, 2, 3, 4]


@pytest.mark.parametrize("count", [2, 40])
def test_a_shared_frame_and_caption_join_nobody(corneas, count):
    surround = cv2.resize(
        np.random.default_rng(0).integers(255, size=(40, 50, 3), dtype="u1"), (400, 320)
    )

    def on_screen(picture):
        screen = surround.copy()
        screen[50:270, 65:335] = cv2.resize(picture, (270, 220))
        return cv2.putText(
            screen, "CLINIC 12", (70, 80), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,) * 3, 2
        )

    screens = list(map(on_screen, corneas[:count]))
    assert sets_of([*screens, compressed(Image.fromarray(screens[1]), 60)]) == [*range(count), 1]


def test_frames_that_agree_in_part_join_unless_two_patients_are_named(corneas):
    """A near wall, here another picture, hides most of the second frame."""
    rng = np.random.default_rng(0)
    drum, wall = (
        cv2.resize(rng.integers(255, size=(36, 36, 3), dtype="u1"), (260, 260)) for _ in "ab"
    )
    first, second = drum[:220, :220], drum[15:235, 25:245].copy()
    second[:, 105:] = wall[:220, :115]
    assert sets_of([first, second, *corneas[:3]]) == [0, 0, 1, 2, 3]
    assert sets_of([first, second], ["a", "a"]) == [0, 0]
    assert sets_of([first, second], ["a", "b"]) == [0, 1]


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3), (64, 64, 3)])
def test_pictures_without_any_detail(shape):
    assert sets_of([np.full(shape, level, np.uint8) for level in (0, 90, 255)]) == [0, 1, 2]


def test_a_model_knows_its_pictures_saved_again_and_its_patients(records, tmp_path):
    cohort = load_cohort(records)
    halves = [
        Seen(t for each in part for t in each) for part in (cohort.traces[:20], cohort.traces[20:])
    ]
    for index, record in enumerate(records[::5]):
        picture = np.rot90(read_image(record["image"]), index)[:, :: (-1) ** index]
        saved = write_image(tmp_path / "again.jpg", cv2.resize(picture, (200, 200)))
        assert seen_by({}, {"image": saved}, halves) == [index < 4, index >= 4]
    stranger = {"image": write_image(tmp_path / "new.png", np.zeros((9, 9, 3), np.uint8))}
    assert seen_by(stranger | {"Patient ID": "P-3"}, stranger, halves) == [True, False]
    assert seen_by(stranger | {"patient": "p99", "site": "p003"}, stranger, halves) == [
        False,
        False,
    ]
    assert not any("p003" in trace for each in cohort.traces for trace in each)


def test_stored_traces_stay_valid():
    """Models keep these hashes, so a change to how they are made needs a new kind of trace."""
    y, x = np.mgrid[:120, :160]
    waves = 128 + 60 * np.sin(x * y / 300) + 40 * np.cos((x - 50) ** 2 / 170 + y / 3)
    picture = np.uint8(waves)[..., None].repeat(3, axis=2)
    stored = [
        "picture:30ff07f01f079c3e387171c7731c6633cc66cc999c379e4793c99696a5adad4a",
        "id:patient:c69b33366ea0bcfb",
    ]
    assert seen_by({}, picture, [Seen(stored)]) == [True]
    assert Seen(stored).has_patient({"patient": "7"})
