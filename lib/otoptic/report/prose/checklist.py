"""Which topics of the reporting guidelines a page covers, and which are left to its authors."""

from collections.abc import Sequence

from otoptic.report.prose.words import listed
from otoptic.report.results import Result

# Each topic, the table of a result that covers it, and what to do if that is empty.
_COVERED = (
    ("How many cases were given, lost and analysed, and why", "cohort", ""),
    (
        "Age, sex and site of the cases in each set",
        "characteristics",
        "The table has no column for {}.",
    ),
    (
        "How inputs were prepared, and the model's design and training",
        "models",
        "Give roc-compare the run's folder, or describe the model yourself.",
    ),
    (
        "How cases were divided, and that related cases stayed together",
        "splits",
        "Give roc-compare the run's folder, or describe the splits yourself.",
    ),
    ("How thresholds were chosen, and on which cases", "operating_points", ""),
    ("Discrimination and diagnostic accuracy, with intervals", "curves", ""),
    (
        "Decisions counted against the reference standard",
        "confusion",
        "There are too many combinations of labels.",
    ),
    ("Calibration", "calibration", "It needs probabilities, from 0 to 1."),
    (
        "Clinical usefulness, as net benefit",
        "decision_curves",
        "It needs probabilities, from 0 to 1.",
    ),
    (
        "Cases on which the model gave no answer",
        "declined",
        "It needs the column unfamiliar, which predict and train-cnn write.",
    ),
    (
        "Performance in a second set, such as another hospital's",
        "set_tests",
        "Add an external set, or give its absence as a limitation.",
    ),
    ("Performance in subgroups, and fairness", "subgroups", "Add --by sex, or another column."),
    ("Comparison with human readers", "reader_tests", "Add a table of two or more readers."),
    ("Agreement between readers", "agreement", "Add a table of two or more readers."),
    ("Examples of the model's mistakes", "pictures", "Add --pictures."),
    ("Statistical methods, and the versions of the software", "settings", ""),
)

FOR_AUTHORS = (
    "The clinical question, the model's intended users, and its place in the care of a patient.",
    "The design, setting and dates of the study, and who was eligible and how they were found. "
    "The flow diagram starts at the cases that were given to the software.",
    "The devices and protocols that made the images, and who operated them.",
    "The reference standard: who set it, how, how long after imaging, and what they knew.",
    "The readers' experience, and what they were shown.",
    "Why the sample has this size.",
    "Every model or setting that was tried but is not shown, and which analyses were planned.",
    "Ethical approval, consent, de-identification, registration and the protocol.",
    "Funding, conflicts of interest, and the involvement of patients.",
    "Where the data, the code and the model can be had.",
    "What the results mean, their limitations, and to whom they may not carry over.",
)


def coverage(result: Result, sections: Sequence[Result]) -> list[tuple[str, bool, str]]:
    """Each topic, whether the page covers it, and if not what would."""
    found = []
    for topic, table, advice in _COVERED:
        covered = any(each.get(table) for each in (result, *sections))
        if table == "characteristics":
            variables = {row["variable"].lower() for s in sections for row in s.get(table, ())}
            absent = [name for name in ("age", "sex", "site") if name not in variables]
            covered, advice = not absent, advice.format(listed(absent, "or"))
        found.append((topic, covered, "" if covered else advice))
    return found
