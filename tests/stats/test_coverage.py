"""95% intervals cover the truth 93-97% of the time. The scores are binormal."""

from statistics import NormalDist

import numpy as np
import pytest

from otoptic.stats import auc_interval, delong_test
from otoptic.stats.methods.confusion import Spread, class_metrics
from otoptic.stats.methods.delong import Units

EARS, STUDIES = 300, 1000
GAP_A, GAP_B = 1.2, 0.8
cdf = NormalDist().cdf
AUC_A, AUC_B = cdf(GAP_A / 2**0.5), cdf(GAP_B / 2**0.5)


def studies(correlation):
    """Truth, two scores and patients; a patient's two ears share that much of each variance."""
    rng, patient = np.random.default_rng(2024), np.arange(EARS) // 2

    def noise():
        own, shared = rng.normal(size=EARS), rng.normal(size=EARS // 2)[patient]
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own

    for _ in range(STUDIES):
        truth, common = noise() > 0.25, noise()
        a, b = (gap * truth + (common + noise()) / 2**0.5 for gap in (GAP_A, GAP_B))
        yield truth, a, b, patient if correlation else None


def delong(truth, a, b, patient):
    return auc_interval(truth, a, clusters=patient), AUC_A


def difference(truth, a, b, patient):
    return delong_test(truth, a, b, clusters=patient).ci, AUC_A - AUC_B


def bootstrap(truth, a, b, patient):
    return auc_interval(truth, a, clusters=patient, bootstrap=400), AUC_A


def decisions(truth, a, patient):
    spread = Spread(None if patient is None else Units(patient, EARS // 2))
    return class_metrics(truth, a >= GAP_A / 2, spread)


def sensitivity(truth, a, b, patient):
    return decisions(truth, a, patient)["sensitivity"].ci, cdf(GAP_A / 2)


def f1(truth, a, b, patient):
    right, prevalence = cdf(GAP_A / 2), cdf(-0.25)
    expected = 2 * prevalence * right / (2 * prevalence * right + 1 - right)
    return decisions(truth, a, patient)["f1"].ci, expected


def coverage(method, found):
    return np.mean([low <= true <= high for (low, high), true in (method(*s) for s in found)])


@pytest.mark.parametrize("correlation", [0, 0.8])
@pytest.mark.parametrize("method", [delong, difference, bootstrap, sensitivity, f1])
def test_coverage(method, correlation):
    assert 0.93 <= coverage(method, studies(correlation)) <= 0.97


def test_ignoring_the_patients_would_not_cover():
    assert coverage(delong, ((*study[:3], None) for study in studies(0.8))) < 0.91
