"""Reader studies with readers and cases both random (Obuchowski and Rockette 1995, Hillis 2007).

Every test here is about the mean over readers of one number per reader: an AUC, or its difference
from another modality's or from a model's. Its variance is MS(R) / J + max(Cov2, 0). Applied to
differences, this is the usual F test of two modalities, with F the square of the t statistic.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otoptic.stats.methods import delong
from otoptic.stats.methods.curve import Curve
from otoptic.stats.methods.delong import Estimate, Units
from otoptic.stats.methods.significance import ROUNDING, Outcome, difference_test

METHOD = "obuchowski-rockette"


def jackknife(curve: Curve, units: Units) -> Estimate | None:
    """The leave-one-case-out errors of an AUC, in closed form. `units` are single cases.

    Leaving out a positive moves the AUC by its centred placement over (positives - 1), and
    leaving out a case that this reader never saw does not move it.
    """
    found = delong.estimate(curve, units)
    if found is None:
        return None
    shrink = (units.count - 1) / units.count
    positive, negative = (
        math.sqrt(shrink * n / (n - 1)) for n in (curve.positives, curve.negatives)
    )
    return replace(found, positive=found.positive * positive, negative=found.negative * negative)


def reader_mean_test(readers: Sequence[Estimate]) -> Outcome:
    """Test the mean of one estimate per reader against zero; `difference` is that mean."""
    count = len(readers)
    if count < 2:
        return Outcome(METHOD, reason="needs two readers with two cases of each class")
    mean = delong.mean_of(readers)
    # The variance of the sum, less its diagonal, is the sum of all covariances between readers.
    between = count**2 * mean.variance - sum(reader.variance for reader in readers)
    cov2 = between / (count * (count - 1))
    spread = float(np.var([reader.value for reader in readers], ddof=1)) / count
    variance = spread + max(cov2, 0.0)
    df = (count - 1) * (variance / spread) ** 2 if spread > ROUNDING**2 else None
    return difference_test(METHOD, mean.value, variance, df)
