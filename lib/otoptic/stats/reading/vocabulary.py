"""The usual names of columns, classes and sets. Letter case and separators do not matter."""

import re

TRUTH = (
    *("label", "y", "y_true", "true", "true_label", "true_class", "ground_truth", "gt", "gold"),
    *("gold_standard", "reference", "reference_standard", "actual", "target", "outcome", "class"),
    *("diagnosis", "disease", "status", "histology", "histopathology", "pathology"),
)
CASE = ("case", "case_id")
OTHER_CASE = (
    *("id", "image", "image_id", "file", "filename", "path", "video", "scan", "sample"),
    *("sample_id", "target_id", "ear_id", "eye_id"),
)
PATIENT = (
    "patient",
    "patient_id",
    "subject",
    "subject_id",
    "participant",
    "participant_id",
    "patient_no",
    "patient_number",
    "mrn",
)
SIDE = ("side", "ear", "eye", "laterality")
SCORE = (
    *("score", "scores", "p", "prob", "proba", "probability", "y_score", "y_prob", "y_proba"),
    *("rating", "confidence", "logit", "risk"),
)
CALL = (
    *("prediction", "predicted", "pred", "y_pred", "predicted_label", "predicted_class", "call"),
    *("decision", "answer", "response"),
)
CALL_WORDS = ("pred", "prediction", "predicted", "label", "class", "call", "decision")
READER = tuple(
    name + suffix
    for name in ("reader", "rater", "grader", "observer", "radiologist", "clinician")
    for suffix in ("", "_id")
)
MODEL = ("model", "model_name", "algorithm", "classifier", "network", "method")
MODALITY = ("modality", "modality_id", "treatment")
REPEAT = ("repeat", "session", "round", "read", "reading", "attempt")
FOLD = ("fold", "fold_id", "fold_no", "fold_number", "cv_fold", "kfold")
SET = ("set", "split")
OTHER_SET = ("dataset", "study")
DEMOGRAPHICS = ("sex", "gender", "age")
NOT_A_SCORE = (
    *(*CASE, *OTHER_CASE, *PATIENT, *REPEAT, *SET, *OTHER_SET, *DEMOGRAPHICS, *MODALITY),
    *(name for name in TRUTH if len(name) > 2),  # not `y`, which may be a reader's initial
    *(*SIDE, *FOLD, "group", "cluster", "site", "centre", "center", "hospital"),
    *("year", "date", "time", "frame", "seed", "index", "row", "no", "nr", "#"),
    *("unnamed: 0", "age_years", "age (years)", "age (y)"),
    *("correct", "loss", "epoch", "threshold"),
)

NEGATIVE_CLASSES = ("normal", "control", "healthy", "benign", "negative", "none", "-1")
TRAINING_SETS = ("train", "training", "development", "derivation")
VALIDATION_SETS = ("validation", "val", "valid", "dev", "tuning")

CLASS_SCORE = re.compile(
    r"(?:(?:p|prob|proba|probability|scores?)[_. ](?:class[_. ])?|proba?(?=\d+$))(.+)",
    re.IGNORECASE,
)
SCORE_SUFFIX = r"(?i)[_. ](prob|proba|probability|score)$"
LABEL_TRUTH = re.compile(r"truth[_. ](.+)", re.IGNORECASE)
SCORE_WORD = re.compile(r"score|prob|rating|^p[_. ]|^pred", re.IGNORECASE)
ID_WORD = re.compile(
    r"(?i:[_. ]id|^(case|study|exam|image|file|record|serial)[_. ]?(no\.?|nr|number|#|name|path)"
    r"|^accession.*)$|[a-z](ID|Id)$"
)
READER_WORD = re.compile(
    r"reader|rater|grader|observer|ologist|clinician|doctor|physician|expert|human|resident"
    r"|specialist|surgeon|^(rad|r)[\W_]*\d+$|^dr[\W_]",
    re.IGNORECASE,
)
REREAD = re.compile(r"[_. -](repeat|retest|(repeat|read|session|round)[_. ]?\d)$", re.IGNORECASE)
MODEL_WORD = re.compile(
    r"model|cnn|algorithm|^(cad|ai|network)(?![a-z])|^pred|(res|dense|mobile|efficient)net|vgg"
    r"|xception|inception",
    re.IGNORECASE,
)
_DATE = r"\d\d?\.\d\d?\.\d+$"
NUMBER = re.compile(rf"(?!{_DATE})[-+\u2212]?[\d.,]*\d[.,]?(e[-+]?\d+)? ?%?", re.IGNORECASE)
