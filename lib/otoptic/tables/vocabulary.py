"""What the usual column names and cells mean. No other module lists any of them."""

import re
from collections.abc import Iterable, Mapping

from otoptic.errors import InputError, some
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
NO_SIDE = "is not left, right or both"

YES = frozenset({"1", "yes", "y", "true", "t", "positive", "pos", "present", "+"})
NO = frozenset({"0", "no", "n", "false", "f", "negative", "neg", "absent", "-"})

_PATIENT = ("patient", "patient_id", "subject", "subject_id", "participant", "participant_id")
_OTHER_PATIENT = re.compile(
    r"(patient|pat|pt|subject|subj|participant|person)(id|no|nr|num|number|code|name|#)"
    r"|(hospital|medicalrecord|nhs)(no|number)|pid|mrn"
)
_ID_ENDINGS = {"id", "no", "nr", "num", "number", "code", "accession"}
_UNKNOWN = {
    *("", "unknown", "unk", "missing", "notknown", "notavailable", "n/a", "na", "nan", "tbd"),
    *("pending", "notdone", "notrecorded", "nodata"),
}
_SETS = {
    **dict.fromkeys(("train", "training", "development", "derivation"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tuning"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("excluded", "exclude"), EXCLUDED),
}
_SIDES = {  # AD, AS and AU are the otologist's Latin, and OD, OS and OU the ophthalmologist's
    **dict.fromkeys(("right", "r", "rt", "ad", "od", "re", "dexter", "dextra"), "right"),
    **dict.fromkeys(("left", "l", "lt", "as", "os", "le", "sinister", "sinistra"), "left"),
    **dict.fromkeys(("both", "b", "bl", "bilat", "bilateral", "au", "ou", "rl", "lr"), "both"),
}
_SIDE_WORDS = {"side", "sides", "laterality", "ear", "ears", "eye", "eyes", "left", "right"}
# With these words a column still names the row's own side. `Better ear` may name the other one.
_OWN_SIDE_WORDS = {
    *("affected", "diseased", "involved", "operated", "treated", "examined", "imaged", "scanned"),
    *("study", "index", "test", "tested", "target", "lesion", "disease", "surgery", "operation"),
    *("image", "scan", "which", "of", "or", "the", "l", "r"),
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
    return _SETS.get(name_key(str(cell)).removesuffix("set"))


def patient_column(names: Iterable[str]) -> str | None:
    """The column that says whose row it is, such as `patient`, `Patient No` or `MRN`."""
    names = list(names)
    others = (name for name in names if _OTHER_PATIENT.fullmatch(name_key(name)))
    return find_name(names, *_PATIENT) or next(others, None)


def side_of(cell: object) -> str | None:
    """`right`, `left` or `both`, if a cell such as `Lt.`, `OD` or `left ear` spells one."""
    letters = re.sub(r"[\W_]+", "", value_key(cell))
    return _SIDES.get(re.sub(r"(ears?|eyes?|sides?|sided)$", "", letters))


def side_named(cell: object) -> str:
    """`right` or `left`, however a cell spells it. Anything else is an error."""
    side = side_of(cell)
    if side is None or side == "both":
        raise InputError(f"the side must be left or right, not '{cell}'")
    return side


def names_a_side(column: str) -> bool:
    """Whether a column's name, such as `Laterality` or `Affected ear`, is the row's own side."""
    words = set(words_of(column))
    is_about_sides = bool(words & _SIDE_WORDS) or words == {"l", "r"}
    return is_about_sides and words <= _SIDE_WORDS | _OWN_SIDE_WORDS


def _spells_one_side(value: str) -> bool:
    """Left or right in English. `Ad` and `As` are also types of tympanogram."""
    return side_of(value) != "both" and value.startswith(("l", "r"))


def side_column(columns: Mapping[str, Iterable[object]], needed: bool = False) -> str | None:
    """The column that gives each row's side, from the columns' names and some of their cells.

    `side` always is. Where the side is `needed`, a column of sides under a name such as
    `Better ear` is an error: taking it and ignoring it could each label the wrong ear.
    """
    if exact := find_name(columns, "side"):
        return exact
    named, unclear = [], []
    for name, cells in columns.items():
        values = {value_key(cell) for cell in cells if cell is not None}
        sides = {value for value in values if side_of(value)}
        if sides and names_a_side(name):
            named.append(name)
        elif values and names_a_side(name) and values <= {"0", "1", "2", "3"}:
            unclear.append(name)  # a code for the side, or else the ids of very few ears
        elif 2 * len(sides) > len(values) and any(map(_spells_one_side, sides)):
            unclear.append(name)
    if len(named) == 1:
        return named[0]
    if needed and (named or unclear):
        candidates = some(f"'{name}'" for name in named or unclear)
        advice = "add a column `side` that says left, right or both"
        raise InputError(f"cannot tell each row's side from {candidates}; {advice}")
    return None
