"""What every locator returns."""

from dataclasses import dataclass

import numpy as np

LANDMARKS = ("hsc", "iac")  # horizontal semicircular canal, internal auditory canal
EARS_APART_MM = (25, 125)  # least across the table, and most in all; 75 to 87 in adults


@dataclass(frozen=True)
class Ear:
    """An ear that was found in a scan, or placed by hand.

    Attributes:
        side: `left` or `right`; None for a point given by hand with no side.
        landmarks_mm: LPS points by name. `hsc` is always there.
        confidence: From 0 to 1; None for landmarks that the user gave.
        pose: The 4x4 matrix that takes the drawn left ear of `locating/anatomy.py` to this one in
            LPS millimetres; None where the drawing could not be fitted.

    Example:
        print(find_ears(read_scan("scan/"))["left"].center_mm)
    """

    side: str | None
    landmarks_mm: dict[str, np.ndarray]
    confidence: float | None = None
    pose: np.ndarray | None = None

    @property
    def center_mm(self) -> np.ndarray:
        return self.landmarks_mm["hsc"]


def one_head(ears: list[Ear]) -> dict[str, Ear]:
    """Ears by side. Of two that cannot belong to one head, only the surer is kept."""
    found = {str(ear.side): ear for ear in ears}
    if len(found) == 2:
        apart = found["left"].center_mm - found["right"].center_mm
        if apart[0] < EARS_APART_MM[0] or np.linalg.norm(apart) > EARS_APART_MM[1]:
            surer = max(ears, key=lambda ear: ear.confidence or 0)
            return {str(surer.side): surer}
    return found


def side_of(hsc_mm: np.ndarray, iac_mm: np.ndarray) -> str:
    """The semicircular canal is lateral to the auditory canal, wherever the picture has them."""
    return "left" if hsc_mm[0] > iac_mm[0] else "right"
