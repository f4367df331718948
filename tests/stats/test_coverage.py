"""95% intervals cover the truth at least 93% of the time. The scores are binormal."""

from statistics import NormalDist

import numpy as np
import pytest

from otoptic.stats import Options, auc_interval, compare, delong_test
from otoptic.stats.areas import Areas
from otoptic.stats.methods.confusion import Spread, class_metrics
from otoptic.stats.methods.delong import Units
from otoptic.stats.study import Reads, Study, Task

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


def default(truth, a, b, patient):
    return auc_interval(truth, a, clusters=patient), AUC_A


def delong(truth, a, b, patient):
    return auc_interval(truth, a, clusters=patient, delong=True), AUC_A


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
@pytest.mark.parametrize("method", [default, delong, difference, bootstrap, sensitivity, f1])
def test_coverage(method, correlation):
    assert 0.93 <= coverage(method, studies(correlation)) <= 0.97


def test_ignoring_the_patients_would_not_cover():
    assert coverage(delong, ((*study[:3], None) for study in studies(0.8))) < 0.91


def small_studies(positives, negatives, auc, sd=1.0, correlation=0.0, count=STUDIES):
    """The positives' scores have this SD. With a correlation, a patient has two cases."""
    rng, cases = np.random.default_rng(7), positives + negatives
    truth, patient = np.arange(cases) < positives, np.arange(cases) // 2
    gap = NormalDist().inv_cdf(auc) * (1 + sd**2) ** 0.5
    for _ in range(count):
        shared, own = rng.normal(size=cases)[patient], rng.normal(size=cases)
        noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
        yield truth, np.where(truth, gap + sd * noise, noise), patient if correlation else None


@pytest.mark.parametrize("auc", [0.6, 0.8, 0.9, 0.98])
@pytest.mark.parametrize(
    ("positives", "negatives", "sd", "correlation"),
    [
        (10, 10, 1, 0),
        (5, 15, 1, 0),
        (5, 15, 2, 0),
        (10, 10, 1, 0.8),
        (20, 40, 2, 0),
        (50, 50, 1, 0),
    ],
)
def test_the_default_interval_covers_in_small_studies(positives, negatives, sd, correlation, auc):
    found = small_studies(positives, negatives, auc, sd, correlation)
    bounds = np.array([auc_interval(t, scores, clusters=c) for t, scores, c in found])
    assert 0.93 <= np.mean((bounds[:, 0] <= auc) & (auc <= bounds[:, 1])) <= 0.995


def test_delongs_interval_does_not_cover_there():
    found = small_studies(10, 10, 0.98)
    assert np.mean([auc_interval(t, s, delong=True)[0] <= 0.98 for t, s, _ in found]) < 0.7


def test_the_default_interval_tends_to_delongs():
    ((truth, scores, _),) = small_studies(50_000, 50_000, 0.95, count=1)
    widths = [np.ptp(auc_interval(truth, scores, delong=each)) for each in (False, True)]
    assert widths[0] == pytest.approx(widths[1], rel=0.01)


@pytest.mark.parametrize("bootstrap", [0, 200])
def test_twelve_separated_cases_leave_doubt_and_the_method_is_named(bootstrap):
    table = {"truth": [0] * 6 + [1] * 6, "score": np.linspace(0.1, 0.9, 12)}
    (curve,) = compare(table, bootstrap=bootstrap)["curves"]
    assert curve["ci"][0] < 0.75 and curve["ci"][1] == 1
    assert curve["ci_method"] == "newcombe-delong"
    assert compare(table, delong=True)["curves"][0]["ci"] == [1, 1]


@pytest.mark.parametrize("auc", [0.75, 0.98])
def test_the_macro_means_interval_covers_with_three_classes_of_seven(auc):
    rng, classes = np.random.default_rng(7), np.arange(21) % 3
    truth, gap = classes[:, None] == np.arange(3), NormalDist().inv_cdf(auc) * 2**0.5
    study, covered = Study(None, Task("multiclass", ("a", "b", "c")), truth, ()), []
    for _ in range(STUDIES // 2):
        noise = rng.normal(size=truth.shape)
        # As after a softmax, what one class gains the others lose.
        scores = gap * truth + (noise - noise.mean(axis=1, keepdims=True)) * 1.5**0.5
        low, high = Areas(study, Reads(np.arange(21), scores), Options()).fields("macro")["ci"]
        covered.append(low <= auc <= high)
    assert np.mean(covered) >= 0.93
