"""What the usual column names and cells mean. No other module lists any of them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from otoptic.errors import InputError, some
from otoptic.files import INPUT_SUFFIXES
from otoptic.tables.names import all_named, find_name, name_key, value_key, words_of

PATH_FIELDS = ("image", "video", "scan")
PATH_COLUMNS = (
    *PATH_FIELDS,
    *("path", "file", "filename", "filepath", "imagepath", "imagefile", "imagename", "photo"),
    "folder",
)
CASE_COLUMNS = ("case", "case_id")
ID_COLUMNS = ("image_id", "ear_id", "eye_id", "sample", "sample_id", "target_id", "id")
# A table may well have one of these for another purpose, such as the outcome of surgery.
VAGUE_LABEL_COLUMNS = ("outcome", "status", "class", "disease", "target", "y")
# What a model or a reader decided is called so too.
TWO_FACED_LABEL_COLUMNS = ("label", "diagnosis", *VAGUE_LABEL_COLUMNS)
LABEL_COLUMNS = (
    *("truth", "label", "diagnosis", "y_true", "true", "true_label", "true_class", "actual"),
    *("ground_truth", "gt", "gold", "gold_standard", "reference", "reference_standard"),
    *("histology", "histopathology", "pathology", *VAGUE_LABEL_COLUMNS),
)
FOLD_COLUMNS = ("fold", "fold_id", "fold_no", "fold_number", "cv_fold", "kfold")
SET_COLUMNS = ("set", "split")
DEMOGRAPHICS = {
    "sex": ("sex", "gender"),
    "age": ("age", "age_years", "age (years)", "age (y)"),
    "site": ("site", "centre", "center", "hospital", "clinic"),
}
TRAIN, VALIDATION, TEST, EXCLUDED = "train", "validation", "test", "excluded"
SUSPECT = "suspect label"  # a finding of the check, and so a reason in a list of exclusions
FEWEST_IDS = 10  # a `study_id` with fewer values names a trial or a batch, not a patient
NO_SIDE = "is not left, right or both"

# The rest of `p01.2` or `p01.left` is its name. A case may end in `:left`.
EXTENSION = re.compile(rf"({'|'.join(map(re.escape, INPUT_SUFFIXES))})(?=(:\w+)?$)", re.IGNORECASE)
YES = frozenset({"1", "yes", "y", "true", "t", "positive", "pos", "present", "+"})
NO = frozenset({"0", "no", "n", "false", "f", "negative", "neg", "absent", "-"})

_PATIENT = ("patient", "patient_id", "subject", "subject_id", "participant", "participant_id")
_OTHER_PATIENT = re.compile(
    r"(patient|pat|pt|subject|subj|participant|person)(id|no|nr|num|number|code|name|#)"
    r"|(hospital|medicalrecord|nhs)(no|number)|pid|mrn"
)
_TRUTH_WORDS = {
    *("truth", "true", "actual", "gold", "gt", "reference", "confirmed"),
    *("histology", "histopathology", "pathology"),
}
# An ear, a visit or a record is one patient's. A site, a grader or a diagnosis is not.
_PATIENTS_OWN = re.compile(
    r"(study|record|case|chart|ear|eye|exam|examination|encounter|animal)(id|no|nr|num|number)"
    r"|accession(no|number)?|id"
)
_ID_ENDINGS = {"id", "no", "nr", "num", "number", "code", "accession"}
_UNKNOWN = {
    *("", "unknown", "unk", "missing", "notknown", "notavailable", "n/a", "na", "nan", "tbd"),
    *("pending", "notdone", "notrecorded", "notassessed", "nodata", "nd", "n/k", "#null!"),
    *("uncertain", "equivocal", "inconclusive", "excluded"),
    *("unclear", "unsure", "indeterminate", "unbekannt", "inconnu", "desconocido"),
}
_SETS = {
    **dict.fromkeys(("train", "training", "development", "derivation"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tuning"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("excluded", "exclude"), EXCLUDED),
}
# AD, AS and AU are the otologist's Latin, and OD, OS and OU the ophthalmologist's.
_RIGHT = "right r rt ad od re dexter dextra rechts droit droite derecho derecha direito destro 右"
_LEFT = "left l lt as os le sinister sinistra links gauche izquierdo izquierda esquerdo sinistro 左"
_SIDES = {
    **dict.fromkeys(_RIGHT.split(), "right"),
    **dict.fromkeys(_LEFT.split(), "left"),
    **dict.fromkeys(("both", "b", "bl", "bilat", "bilateral", "au", "ou", "rl", "lr"), "both"),
}
_SIDE_WORDS = {
    *("side", "sides", "sided", "laterality", "ear", "ears", "eye", "eyes", "left", "right"),
    *("seite", "ohr", "côté", "oreille", "lado", "oído", "lato", "侧", "侧别", "耳"),
}
_AN_EARS_ID = re.compile(r"[3-9]|\d\d|[a-z]\d")
# With these words a column still names the row's own side. `Better ear` may name the other one.
_OWN_SIDE_WORDS = {
    *("affected", "diseased", "involved", "operated", "treated", "examined", "imaged", "scanned"),
    *("study", "index", "test", "tested", "target", "lesion", "disease", "surgery", "operation"),
    *("op", "only", "image", "scan", "which", "of", "or", "the", "l", "r"),
}


def yes_or_no(cell: object) -> bool | None:
    """What a cell such as `1`, `Yes` or `FALSE` says, or None for any other word."""
    key = value_key(cell)
    if key in YES:
        return True
    return False if key in NO else None


def is_unknown(cell: object) -> bool:
    """Whether a cell, such as `?`, `-` or `unknown`, stands in for a value that nobody has."""
    return name_key(str(cell)).strip("?\u2013\u2014") in _UNKNOWN


def names_an_id(column: str) -> bool:
    """Whether a column's name, such as `Case No.` or `study_id`, says that it holds ids."""
    words = words_of(column)
    return column.endswith("#") or (bool(words) and words[-1] in _ID_ENDINGS)


def mentions_the_truth(column: str) -> bool:
    """Whether a column's name, such as `gt_label`, has a word that no model's answer would have."""
    return bool(_TRUTH_WORDS & set(words_of(column)))


def file_columns(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The columns with a usual name for a file or, failing any, those that hold files' names."""
    return all_named(columns, PATH_COLUMNS) or [
        name
        for name, cells in columns.items()
        if 2 * sum(bool(EXTENSION.search(cell)) for cell in cells) > len(cells)
    ]


def describes_the_case(column: str) -> bool:
    """Whether a column's name says that it identifies or describes a case, and scores nothing."""
    usual = (
        *(*PATH_COLUMNS, *CASE_COLUMNS, *ID_COLUMNS, *FOLD_COLUMNS, *SET_COLUMNS),
        *(name for name in LABEL_COLUMNS if len(name) > 1),  # `y` may be a reader's initial
        *(name for names in DEMOGRAPHICS.values() for name in names),
        *("group", "cluster", "dataset", "study", "year", "date", "time", "frame", "visit"),
        *("index", "row", "unnamed: 0"),
    )
    named = all_named([column], usual) or patient_column([column])
    return bool(named) or names_an_id(column) or names_a_side(column)


def set_of(cell: object) -> str | None:
    """TRAIN, VALIDATION, TEST or EXCLUDED, if a cell or a folder's name spells one of them."""
    return _SETS.get(re.sub(r"(set|cohort|data)$", "", name_key(str(cell))))


def patient_column(names: Iterable[str]) -> str | None:
    """The column that says whose row it is, such as `patient`, `Patient No` or `MRN`."""
    names = list(names)
    others = (name for name in names if _OTHER_PATIENT.fullmatch(name_key(name)))
    return find_name(names, *_PATIENT) or next(others, None)


def columns_within_a_patient(names: Iterable[str]) -> list[str]:
    """The columns such as `study_id` or `Ear No.`, in which one value is often one patient's."""
    return [name for name in names if _PATIENTS_OWN.fullmatch(name_key(name))]


def site_column(names: Iterable[str]) -> str | None:
    """The column that says which hospital a row is from."""
    return next(iter(all_named(names, DEMOGRAPHICS["site"])), None)


def side_of(cell: object) -> str | None:
    """`right`, `left` or `both`, if a cell such as `Lt.`, `OD` or `left ear` spells one."""
    words = [
        word for word in words_of(value_key(cell)) if word in _SIDES or word not in _SIDE_WORDS
    ]
    sides = {_SIDES.get(word) for word in words if word != "only"}
    if sides == {"right", "left"}:
        return "both"
    if len(sides) == 1 and None not in sides:
        return sides.pop()
    return _SIDES.get("".join(words))  # `A.S.` or `B/L`


def side_named(cell: object) -> str:
    """`right` or `left`, however a cell spells it. Anything else is an error."""
    side = side_of(cell)
    if side is None or side == "both":
        raise InputError(f"the side must be left or right, not '{cell}'")
    return side


def names_a_side(column: str) -> bool:
    """Whether a column's name, such as `Laterality` or `Affected ear`, is the row's own side."""
    words = {word for word in words_of(column) if not word.isdigit()}
    is_about_sides = bool(words & _SIDE_WORDS) or words == {"l", "r"}
    return is_about_sides and words <= _SIDE_WORDS | _OWN_SIDE_WORDS


def _mentions_a_side(value: str) -> bool:
    """Like `L` or `left mastoid`, but not a file's name, or the tympanograms `Ad` and `As`."""
    words = words_of(value)
    if re.search(r"[\d/\\.]", value):
        return False
    spelled_out = any(len(word) > 3 and _SIDES.get(word, "both") != "both" for word in words)
    return spelled_out or words in (["l"], ["r"], ["lt"], ["rt"])


def holds_sides(column: str, cells: Iterable[object]) -> bool:
    """Whether a column's cells are sides, whatever it is called.

    `AD` and `OS` are also diagnoses, and `Ad`, `As` and `B` tympanograms.
    """
    values = {str(cell) for cell in cells if cell is not None}
    if 2 * sum(map(_mentions_a_side, values)) > len(values):
        return True
    if all_named([column], LABEL_COLUMNS) or re.search("(?i)tymp|jerger", column):
        return False
    if values & {"Ad", "As", "B"} or not all(map(side_of, values)):
        return False
    return any(side_of(value) != "both" for value in values)


def side_column(columns: Mapping[str, Sequence[object]], needed: bool = False) -> str | None:
    """The column that gives each row's side, from the columns' names and some of their cells.

    `side` always is. Where the side is `needed`, a column of sides under a name such as
    `Better ear` is an error: taking it and ignoring it could each label the wrong ear.
    """
    if exact := find_name(columns, "side"):
        return exact
    named, unclear = [], []
    for name, cells in columns.items():
        values = {value_key(cell) for cell in cells if cell is not None}
        if names_a_side(name) and any(map(side_of, values)):
            named.append(name)
        elif names_a_side(name) and values and not any(map(_AN_EARS_ID.search, values)):
            unclear.append(name)  # a code for the side, or a word that we do not know
        elif needed and holds_sides(name, cells):
            unclear.append(name)
    if len(named) == 1:
        return named[0]
    if needed and (named or unclear):
        candidates = some(f"'{name}'" for name in named or unclear)
        advice = "add a column `side` that says left, right or both"
        raise InputError(f"cannot tell each row's side from {candidates}; {advice}")
    return None
