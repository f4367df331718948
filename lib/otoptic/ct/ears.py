"""What every locator returns."""

from dataclasses import dataclass

import numpy as np

LANDMARKS = ("hsc", "iac")  # horizontal semicircular canal, internal auditory canal


@dataclass(frozen=True)
class Ear:
    side: str | None  # None for a point given by hand with no side
    landmarks_mm: dict[str, np.ndarray]  # LPS; `hsc` is always there
    confidence: float | None = None  # None for landmarks that the user gave

    @property
    def center_mm(self) -> np.ndarray:
        return self.landmarks_mm["hsc"]


def one_head(ears: list[Ear]) -> dict[str, Ear]:
    """Ears by side. Of two that cannot belong to one head, only the surer is kept."""
    found = {str(ear.side): ear for ear in ears}
    if len(found) == 2:
        apart = found["left"].center_mm - found["right"].center_mm
        if apart[0] < 25 or np.linalg.norm(apart) > 125:  # 75 to 87 mm in adults
            surer = max(ears, key=lambda ear: ear.confidence or 0)
            return {str(surer.side): surer}
    return found


def side_of(hsc_mm: np.ndarray, iac_mm: np.ndarray) -> str:
    """The semicircular canal is lateral to the auditory canal, wherever the picture has them."""
    return "left" if hsc_mm[0] > iac_mm[0] else "right"
