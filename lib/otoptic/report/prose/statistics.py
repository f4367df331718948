"""The Methods on statistics and software: what was computed, with which seeds and versions."""

from collections.abc import Iterator

from otoptic.report.prose.words import listed
from otoptic.report.results import Result
from otoptic.stats.terms import THIS_DATA

_TESTED = (
    "comparisons",
    "fold_tests",
    "correctness",
    "reader_tests",
    "anova",
    "subgroup_tests",
    "set_tests",
)


def _values(section: Result, table: str, field: str) -> set:
    return {row.get(field) for row in section.get(table, ())} - {None}


def _cases(section: Result) -> Iterator[str]:
    if len(section["cohort"]) > 1:
        yield "Each set of cases was analysed by itself."
    if section["folds"]:
        yield "Every estimate is over the cases of all folds together."
    if any(cohort["scored_by_several_folds"] for cohort in section["cohort"]):
        yield "A case that several folds scored has their mean score and their majority decision."
    members = {row["name"]: row["members"] for row in section["curves"] if "members" in row}
    for name, names in members.items():
        yield f"The ensemble {name} is the mean score of {', '.join(names)}."
    if any(_values(section, "declined", "declined")):
        yield "Cases that a model declined stay in every figure, and the rest are also given apart."


def _intervals(section: Result) -> Iterator[str]:
    settings, clusters = section["settings"], _values(section, "cohort", "cluster_column")
    methods = _values(section, "curves", "ci_method")
    if "bootstrap" in methods:
        yield (
            f"Their 95% intervals are percentiles of {settings['bootstrap']:,} stratified "
            f"bootstrap replicates of {'whole clusters' if clusters else 'the cases'} "
            f"(seed {settings['seed']})."
        )
    if "delong" in methods:
        yield "Their 95% intervals are DeLong's."
    if "newcombe-delong" in methods:
        start = "Where the replicates did not vary, the" if "bootstrap" in methods else "Their 95%"
        yield (
            f"{start} intervals are Newcombe's (2006) score intervals, with the variance scaled to "
            "DeLong's: in full where that is larger, and by the sample's size where it is smaller."
        )
    if clusters:
        yield (
            f"Cases were clustered by {listed(sorted(clusters))}. DeLong's variance was corrected "
            "for this after Obuchowski (1997), and the other variances by summing within clusters."
        )


def _areas(section: Result) -> Iterator[str]:
    settings = section["settings"]
    yield "AUCs are areas under the empirical ROC curve, with ties counting half."
    yield from _intervals(section)
    if settings["task"] != "binary":
        yield "Each class is set against the rest; a macro mean is their unweighted mean."
    if partial := settings["partial"]:
        yield (
            f"Partial AUCs cover {partial['focus']} {partial['low']:g} to {partial['high']:g}, "
            "standardised after McClish."
        )
    tests = {method.split()[0].strip(",") for method in _values(section, "comparisons", "method")}
    names = {"delong": "DeLong's test", "bootstrap": "a bootstrap test"}
    if tests:
        used = listed(text for name, text in names.items() if name in tests)
        yield f"AUCs were compared by {used}, paired where two curves share cases."


def aim_of(rule: str) -> str | None:
    """What a rule chooses a threshold for; None if it chooses none."""
    metric, _, floor = rule.partition(":")
    if floor:
        return f"reach a {metric} of at least {floor}"
    aims = {
        "youden": "maximise Youden's index",
        "topleft": "lie nearest the ROC plot's top left corner",
    }
    return aims.get(rule)


def _decisions(section: Result) -> Iterator[str]:
    rows = section["operating_points"]
    for rule, where in dict.fromkeys((row["rule"], row["chosen_on"]) for row in rows):
        if aim := aim_of(rule):
            mark, data = (
                ("*", "the data they are scored on")
                if where == THIS_DATA
                else ("†", "validation data")
            )
            yield f"Thresholds marked {mark} were chosen to {aim} on {data}."
    for threshold in {row["threshold"] for row in rows if row["rule"] == "fixed"} - {None}:
        yield f"The threshold was fixed at {threshold:g}."
    if any(row["rule"] == "as given" for row in rows):
        yield "Decisions with no threshold beside them are the model's or the reader's own."
    yield "Metrics of the confusion matrix have Wilson intervals, at their effective sample size."
    if any("lr_positive" in row for row in rows):
        yield "Likelihood ratios have intervals from the variance of their logarithm."


def _analyses(section: Result) -> Iterator[str]:
    over = _values(section, "subgroup_tests", "over")
    agreement = _values(section, "agreement", "method")
    sentences = {
        "calibration": "Calibration is given by the Brier score, by the slope of a logistic "
        "regression of the truth on the logit of the probability, and by the intercept with that "
        "slope fixed at 1.",
        "decision_curves": "Decision curves give the net benefit of Vickers and Elkin (2006).",
        "precision_recall": "Average precision has a Wilson interval for the number of positives.",
        "set_tests": "A model's AUCs in two sets were compared by DeLong's unpaired test.",
        "fold_tests": "Models with the same folds were also compared by paired t-test over folds.",
        "correctness": "Correctness per case was compared by paired t-test and McNemar's test.",
        "reader_means": "Readers were analysed by the Obuchowski-Rockette method with Hillis's "
        "degrees of freedom, readers and cases both random.",
        "anova": "A model and the readers were compared by one-way ANOVA of correctness per case, "
        "followed by paired t-tests.",
        "kappa": "Repeated reads give Cohen's kappa and otherwise count once.",
    }
    yield from (sentence for table, sentence in sentences.items() if section.get(table))
    if "fleiss kappa" in agreement:
        yield "Agreement of readers' decisions is Fleiss's kappa, with a jackknife interval."
    if "krippendorff alpha" in agreement:
        yield "Agreement of readers' scores is Krippendorff's alpha, with a jackknife interval."
    if "cases" in over:
        yield "Subgroups were compared over cases, by DeLong's and chi-squared tests."
    if "folds" in over:
        yield "Subgroups were compared over folds, by t-test or ANOVA of each fold's metrics."
    if any(_values(section, table, "p_holm") for table in _TESTED):
        yield "Families of tests were adjusted by Holm's method."


def estimates(section: Result) -> list[str]:
    return [*_cases(section), *_areas(section), *_decisions(section)]


def further_analyses(section: Result) -> list[str]:
    return list(_analyses(section))


def software(section: Result) -> list[str]:
    def named(versions: dict[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    trained = [f"Training used {named(m['versions'])}." for m in section["models"] if m["versions"]]
    return [*trained, f"The statistics used {named(section['settings']['versions'])}."]
