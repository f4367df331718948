"""A report's title and its opening sentences, which are about the primary model."""

from collections.abc import Iterator

from otoptic.errors import counted, some
from otoptic.report.flow import flow_of
from otoptic.report.grids.cells import Row, fixed
from otoptic.report.prose.words import MAX_LISTED, estimate, listed, p_value, percent
from otoptic.report.results import Result, SetResult, sets_of
from otoptic.tables.vocabulary import SUSPECT

ALPHA = 0.05
MAX_OTHER_SETS = 3


def _source(section: Result) -> str:
    for model in section["models"]:
        if "from_video" in model.get("origins", {}):
            return " from video"
        if "card" in model:
            return " from photographs" if model["card"]["input"]["kind"] == "photo" else " from CT"
    return ""


def task_title(section: Result) -> str:
    """What was told from what, in the study's own class names."""
    part = sets_of(section)[0]
    if part.task == "multilabel":
        return f"Detecting {listed(part.classes)}{_source(section)}"
    classes = list(part.cohort["classes"])
    if part.binary and classes[0].lower() in ("1", "yes", "true", "positive"):
        return "Diagnostic accuracy"
    return f"Classifying {listed(classes, 'or')}{_source(section)}"


def _design(part: SetResult) -> str:
    splits = [row for row in part.result["splits"] if row["part"] == part.name]
    folds = len({row["fold"] for row in splits})
    if folds > 1 and not part.cohort["scored_by_several_folds"]:
        return f" by {folds}-fold cross-validation"
    return f" in the {part.name} set" if part.name else ""


def _cases(part: SetResult) -> str:
    cohort = part.cohort
    clusters = part.clustering
    classes = some((f"{name}: {count:,}" for name, count in cohort["classes"].items()), MAX_LISTED)
    return f"{counted(cohort['cases'], 'case')}{clusters} ({classes})"


def _flattery(part: SetResult) -> str:
    return ", at a threshold chosen on these cases" if part.primary in part.flattered else ""


def _accuracy(part: SetResult) -> Iterator[str]:
    curve, calls = part.main_row("curves"), part.main_row("operating_points")
    yield f"The model {part.primary} was tested{_design(part)} on {_cases(part)}."
    if curve["auc"] is None:
        yield f"It has no AUC: {curve['reason']}."
    else:
        name = f"AUC for {part.headline}" if part.binary else "macro-mean AUC"
        yield f"Its {name} was {estimate(curve, 'auc', 'ci', label='95% CI ')}."
    metrics = ["accuracy"] if part.task == "multiclass" else ["sensitivity", "specificity"]
    found = [f"{name} was {percent(calls, name)}" for name in metrics if calls[name] is not None]
    mean = "macro-mean " if part.task == "multilabel" else ""
    if found:
        yield f"Its {mean}{listed(found)}{_flattery(part)}."


def _other_sets(first: SetResult, others: list[SetResult]) -> Iterator[str]:
    tests = first.result.get("set_tests", ())
    for part in others[:MAX_OTHER_SETS]:
        curve = part.main_row("curves")
        if curve["auc"] is None:
            continue
        text = f"In the {part.name} set ({counted(part.cohort['cases'], 'case')}) its AUC was "
        text += estimate(curve, "auc", "ci")
        for row in tests:
            ours = (row["name"], row["class"], row["b"]) == (part.primary, part.headline, part.name)
            if ours and row["p"] is not None:
                text += f"; against the {row['a']} set, {p_value(row)}"
        yield f"{text}."


def _rivals(part: SetResult) -> Iterator[str]:
    """By the first test of each pair, as a pair may have had two."""
    tests: dict[str, Row] = {}
    for row in part["comparisons"]:
        if (
            part.primary in (row["a"], row["b"])
            and row["class"] == part.headline
            and row["p"] is not None
        ):
            tests.setdefault(row["b"] if row["a"] == part.primary else row["a"], row)
    models = {row["name"] for row in part["curves"] if row["role"] == "model"}
    verdicts: dict[str, list[str]] = {}
    for name, row in tests.items():
        if name not in models or row["se"] == 0:  # or the same scores under another name
            continue
        verdict = "not significantly different from"
        if row.get("p_holm", row["p"]) < ALPHA:
            ahead = (row["difference"] > 0) == (row["a"] == part.primary)
            verdict = "significantly higher than" if ahead else "significantly lower than"
        verdicts.setdefault(verdict, []).append(name)
    if verdicts:
        clauses = [f"{verdict} that of {listed(names)}" for verdict, names in verdicts.items()]
        yield f"Its AUC was {', and '.join(clauses)}."


def _readers(parts: list[SetResult]) -> Iterator[str]:
    for part in parts:
        for row in part["reader_tests"]:
            if row["a"] == part.primary and row["p"] is not None:
                metric = "AUC" if row["metric"] == "auc" else "balanced accuracy"
                flattery = "" if row["metric"] == "auc" else _flattery(part)
                where = f"In the {part.name} set, on" if len(parts) > 1 else "On"
                yield (
                    f"{where} the cases of {counted(row['readers'], 'reader')}, its {metric} was "
                    f"{fixed(row['mean_a'])} and their mean {fixed(row['mean_b'])} "
                    f"({p_value(row)}){flattery}."
                )
                return


def _caveats(part: SetResult) -> Iterator[str]:
    calibration, declined = part.main_row("calibration"), part.main_row("declined")
    if calibration.get("slope") is not None:
        yield f"The calibration slope was {estimate(calibration, 'slope', digits=2)}."
    if declined.get("declined"):
        cases = counted(declined["declined"], "case")
        text = f"It declined {cases} as unfamiliar, which these figures include"
        rest = declined.get("auc") is not None
        yield text + (
            f"; on the rest its AUC was {estimate(declined, 'auc', 'ci')}." if rest else "."
        )


def _losses(section: Result) -> Iterator[str]:
    flow = flow_of(section)
    if lost := flow.given - flow.included:
        were = counted(lost, "was", "were")
        yield f"Of the {flow.given:,} cases given, {were} unreadable or excluded."
    if hard := flow.excluded.get(SUSPECT):
        cases = counted(hard, "case")
        yield f"Excluding {cases} whose label a model doubted makes these figures too good."


def summary(section: Result) -> str:
    parts = [part for part in sets_of(section) if part.main_row("curves")]
    first, *others = parts
    sentences = [*_accuracy(first), *_rivals(first), *_caveats(first)]
    text = " ".join([*sentences, *_other_sets(first, others), *_readers(parts), *_losses(section)])
    if first.main_row("curves")["role"] == "reader":
        return text.replace("The model ", "The reader ", 1).replace(". Its ", ". Their ")
    return text
