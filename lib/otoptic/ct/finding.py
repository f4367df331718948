"""From a scan's path to its wanted ears, or to the reason why one is missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from otoptic.ct.choosing import Choice, Choices, choose
from otoptic.ct.ears import Ear
from otoptic.ct.locating.given_points import with_poses
from otoptic.ct.locating.guessing import Guess, best_guesses
from otoptic.ct.locating.locator import as_option
from otoptic.ct.reading.scans import open_offers
from otoptic.ct.scan import GreyValues
from otoptic.ct.settings import Locate, Settings
from otoptic.errors import InputError, OnError
from otoptic.records import Record

OUTSIDE_MM = 6  # a given point may be this far off a scan that ends at the canal


@dataclass(frozen=True)
class Located:
    choice: Choice  # the series to cut it from
    ear: Ear


@dataclass(frozen=True)
class Finding:
    ears: dict[str, Located]  # by side, in the order that they were asked for
    failure: str | None = None  # why any other is missing
    candidates: list[Located] = field(default_factory=list)  # the likeliest places for those


def find(
    record: Record,
    sides: Sequence[str],
    settings: Settings,
    locate: Locate,
    on_error: OnError,
    threads: int | None = None,
) -> Finding:
    path, series = record["scan"], settings.series or record.get("series")
    with open_offers(path, series, on_error, settings.read_options(threads)) as offers:
        choices = choose(offers, sides, lambda scan: locate(scan, record), path, on_error)
    chosen = {side: choices.by_side[side] for side in sides if side in choices.by_side}
    ears = {side: Located(choice, choice.ears[side]) for side, choice in chosen.items()}
    if settings.locator_name != "template":
        ears = _checked(ears, settings.specimen)
    missing = [side for side in sides if side not in ears]
    if not missing or (settings.specimen and ears):
        return Finding(ears)
    guesses = {} if settings.locator_name == "given" else _guesses(choices, missing, settings)
    candidates = [Located(choice, guess.ear) for choice, guess in guesses.values()]
    return Finding(ears, _failure(choices, missing, [g for _, g in guesses.values()]), candidates)


def choices_of(ears: dict[str, Located]) -> list[Choice]:
    """The series that the ears are cut from, each once."""
    return list({one.choice.offer: one.choice for one in ears.values()}.values())


def _checked(ears: dict[str, Located], specimen: bool) -> dict[str, Located]:
    """Ears that the built-in locator did not place, checked against it and given its poses."""
    checked = dict(ears)
    for choice in choices_of(ears):
        given = {side: one.ear for side, one in ears.items() if one.choice is choice}
        for ear in given.values():
            nearest_mm = choice.scan.nearest_voxel_mm(ear.center_mm)
            if np.linalg.norm(nearest_mm - ear.center_mm) > OUTSIDE_MM:
                corners = choice.scan.corners_mm()
                low, high = as_option(corners.min(axis=0)), as_option(corners.max(axis=0))
                raise InputError(
                    f"{as_option(ear.center_mm)} is outside the scan, which runs from {low} to "
                    f"{high} in LPS mm; from RAS (3D Slicer), turn the signs of x and y"
                )
        posed = with_poses(choice.scan, list(given.values()), specimen)
        _refuse_if_not_shown_to_be_ct(choice.scan.grey_values, posed)
        checked |= {side: Located(choice, ear) for side, ear in zip(given, posed, strict=True)}
    return checked


def _refuse_if_not_shown_to_be_ct(grey: GreyValues | None, ears: list[Ear]) -> None:
    """A histogram can mislead. A temporal bone, bright under its mapping, cannot."""
    if grey and grey.source == "histogram" and all(ear.pose is None for ear in ears):
        raise InputError(
            "the values are not Hounsfield units and no temporal bone shows at the point; if it is "
            f"CT and not MRI, add --grey-values {grey.air:.4g},{grey.soft_tissue:.4g}"
        )


def _guesses(
    choices: Choices, missing: list[str], settings: Settings
) -> dict[str, tuple[Choice, Guess]]:
    found = [
        (side, choice, guess)
        for choice in choices.fallbacks
        for side, guess in best_guesses(choice.scan, missing, settings.specimen).items()
    ]
    found.sort(key=lambda one: one[2].likeness)
    best = {side: (choice, guess) for side, choice, guess in found}
    return {side: best[side] for side in missing if side in best}


def _failure(choices: Choices, missing: list[str], guesses: list[Guess]) -> str:
    others = sorted(choices.seen - set(missing))
    parts = ["no ear found"]
    if others:
        parts = [f"no {missing[0]} ear found, only the {others[0]} one (--side {others[0]})"]
    explained = [guess for guess in guesses if guess.cause]
    parts += [f"{guess.cause} ({as_options(guess.ear)})" for guess in explained]
    scan = choices.fallbacks[0].scan
    if gap_mm := scan.gap_mm(scan.origins_mm):
        parts.append(f"slices are missing, and leave a gap of {gap_mm:.3g} mm")
    if not (others or explained):
        if scan.grey_values:
            parts.append("the values are not Hounsfield units, so this may be MRI and not CT")
        parts.append("if the scan shows one, give its place with --center")
    return "; ".join(parts)


def as_options(ear: Ear) -> str:
    """What to type to have a candidate cut."""
    return f"--center {as_option(ear.center_mm)} --side {ear.side}"
