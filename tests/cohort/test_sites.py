"""Two sites that each count their patients from 1, and an external set's figures."""

import re

import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from otoptic.cohort.loading import CohortOptions, load_cohort
from otoptic.cohort.splits import SplitOptions, make_splits
from otoptic.cohort.traces import Seen
from otoptic.errors import InputError
from otoptic.report import describe
from otoptic.stats import auc_interval, compare
from otoptic.tables import read_table, write_csv
from stats_support import only
from training_support import TINY, plan_of, trained


def counted(records, **fields):
    """Two eyes to a patient, from 1."""
    return [
        {"case": r["case"], "image": r["image"], "label": r["label"], "patient": n // 2 + 1}
        | fields
        for n, r in enumerate(records)
    ]


@pytest.fixture(params=["external", "column"])
def first_fold(request, records, tmp_path):
    def split(group):
        if request.param == "external":
            table = write_csv(tmp_path / "b.csv", counted(records[28:]))
            options = CohortOptions(group=group, external=f"b={table}")
            cohort = load_cohort(counted(records[:28]), options)
            return cohort, make_splits(cohort, SplitOptions(1, 0)).folds[0]
        rows = counted(records[:28], Hospital="a") + counted(records[28:], Hospital="b")
        cohort = load_cohort(rows, CohortOptions(group=group))
        return cohort, make_splits(cohort, SplitOptions(1, 0, column="Hospital", train="a")).folds[
            0
        ]

    return split


def test_ids_that_two_sites_share_are_asked_about_and_either_answer_settles_it(first_fold):
    with pytest.raises(InputError, match="of the 6 ids in 'patient' of b") as error:
        first_fold(None)
    own, same = re.findall("--group '(.*?)'", str(error.value))
    cohort, fold = first_fold(own)
    assert cohort.groups.tolist() == [row // 2 for row in range(40)]
    assert len(fold.train) + len(fold.tests.get("test", ())) == 28
    assert len({record["group"] for record in cohort.records}) == 20
    cohort, fold = first_fold(same)
    assert fold.train.min() >= 12 and len(fold.tests["b"]) == 12


def test_a_model_that_knows_patients_by_site_does_not_recognise_another_sites(records):
    rows = counted(records[:8], site="a")
    cohort = load_cohort(rows, CohortOptions(group="site,patient"))
    seen = Seen(trace for traces in cohort.traces for trace in traces)
    assert seen.has_patient({"Site": "A", "Patient ID": "001"})
    assert not seen.has_patient({"site": "b", "patient": "1"})


@pytest.mark.parametrize("folds", [1, 3])
def test_an_external_set_has_one_auc_in_the_summary_and_in_the_statistics(records, tmp_path, folds):
    table = write_csv(tmp_path / "b.csv", counted(records[24:]))
    choices = {"external": (f"abroad={table}",), "group": "site,patient"}
    run = tmp_path / "run"
    summary = trained(plan_of("quick", counted(records[:24]), *TINY, folds=folds, **choices), run)
    result = describe(compare(run))
    for name, figures in summary["sets"].items():
        assert only(result["curves"], set=name)["auc"] == approx(figures["auc"], abs=1e-12)
        assert only(result["operating_points"], set=name)["accuracy"] == figures["accuracy"]
        assert only(result["cohort"], set=name)["cases"] == figures["cases"]

    rows = [row for row in read_table(run / "predictions.csv").records() if row["set"] == "abroad"]
    cases = counted(records[24:])
    means = [sum(float(r["p_fungal"]) for r in rows if r["case"] == c["case"]) for c in cases]
    truth, patients = [c["label"] == "fungal" for c in cases], [c["patient"] for c in cases]
    curve = only(result["curves"], set="abroad")
    assert len(rows) == folds * len(cases)
    assert curve["auc"] == approx(roc_auc_score(truth, means))
    assert curve["ci"] == approx(auc_interval(truth, means, clusters=patients))
    assert result["models"][0]["keeps_patients"]


def test_sites_that_all_train_get_a_warning(records, caplog):
    make_splits(load_cohort(counted(records[:20], site="a") + counted(records[20:], site="b")))
    assert "--group 'site,patient'" in caplog.text


def test_an_id_of_a_site_needs_the_site(records):
    rows = counted(records[:8], site="a")
    del rows[0]["site"]
    with pytest.raises(InputError, match="no value for 'site'"):
        load_cohort(rows, CohortOptions(group="site,patient"))
