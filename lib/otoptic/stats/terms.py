"""The words of a result that a report must know too. They need no heavy import."""

from otoptic.errors import counted
from otoptic.tables.vocabulary import patient_column

FORMAT_VERSION = 1

MACRO = "macro"  # the class of a mean over the classes
# Where a threshold was chosen
THIS_DATA, ON_VALIDATION, PER_FOLD = "this data", "validation", "validation, per fold"


def clusters_text(count: int, column: str) -> str:
    """So many clusters, in the words of whoever made the table."""
    if patient_column([column]):
        return counted(count, "patient")
    if column == "group":  # a run's: a patient's or a video's cases, with any copies of them
        return f"{counted(count, 'group')} of related cases"
    return f"{counted(count, 'cluster')} by {column}"
