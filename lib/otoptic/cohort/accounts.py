"""A run's `cohort.csv`: each case that was given, and whether it was used."""

from otoptic.cohort.confounders import site_columns
from otoptic.cohort.loading import Cohort
from otoptic.cohort.sources import field_names
from otoptic.records import Record
from otoptic.tables.names import all_named
from otoptic.tables.predictions import TRUTH
from otoptic.tables.vocabulary import DEMOGRAPHICS

USED = "used"


def account_rows(cohort: Cohort) -> list[Record]:
    """`case`, `status` and `reason`; for a case that is used, also its truth, sex, age and site."""
    multilabel = cohort.task == "multilabel"
    columns = [TRUTH + name for name in cohort.classes] if multilabel else ["truth"]
    spellings = [name for names in DEMOGRAPHICS.values() for name in names]
    columns += [*all_named(field_names(cohort.records), spellings), *site_columns(cohort.records)]
    rows: dict[str, Record] = {}
    for record in cohort.records:
        head = {"case": record["case"], "status": USED, "reason": None}
        rows.setdefault(record["case"], head | {name: record.get(name) for name in columns})
    for each in cohort.left_out:
        row = {"case": each.case, "status": each.status, "reason": each.reason or None}
        rows.setdefault(each.case, row)
    return list(rows.values())


def cohort_csv(cohort: Cohort) -> bytes:
    """Those rows as a table."""
    from otoptic.tables import to_csv

    return to_csv(account_rows(cohort))
