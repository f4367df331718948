"""The methods paragraph of a report: what was computed, with which seeds and versions."""

from collections.abc import Iterator

from otoptic.report.results import Result


def _values(section: Result, table: str, field: str) -> set:
    return {row.get(field) for row in section[table]} - {None}


def _training(section: Result) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for model in section["models"]:
        recipe = f" (recipe {model['recipe']})" * (model["recipe"] not in (None, model["name"]))
        folds = f"{model['folds']} folds" if model["folds"] > 1 else "one split"
        alike.setdefault(f"on {folds} with seed {model['seed']}", []).append(model["name"] + recipe)
    for how, models in alike.items():
        yield f"Trained {how}: {', '.join(models)}."
    if len(section["cohort"]) > 1:
        yield "Each set of cases was analysed by itself."
    if any(cohort["scored_by_several_folds"] for cohort in section["cohort"]):
        yield "A case that several folds scored has their mean score and their majority decision."
    members = {row["name"]: row["members"] for row in section["curves"] if "members" in row}
    for name, names in members.items():
        yield f"The ensemble {name} is the mean score of {', '.join(names)}."


def _areas(section: Result) -> Iterator[str]:
    settings, clusters = section["settings"], _values(section, "cohort", "cluster_column")
    yield "AUCs are areas under the empirical ROC curve, with ties counting half."
    if settings["task"] != "binary":
        yield "Each class is set against the rest; a macro mean is their unweighted mean."
    if settings["bootstrap"]:
        yield (
            f"Their 95% intervals are percentiles of {settings['bootstrap']:,} stratified "
            f"bootstrap replicates of {'whole clusters' if clusters else 'the cases'} "
            f"(seed {settings['seed']})."
        )
    else:
        yield "Their 95% intervals are DeLong's."
    if clusters:
        yield (
            f"Cases were clustered by {', '.join(sorted(clusters))}, and DeLong's variance was "
            "corrected for this after Obuchowski (1997)."
        )
    if partial := settings["partial"]:
        yield (
            f"Partial AUCs cover {partial['focus']} {partial['low']:g} to {partial['high']:g}, "
            "standardised after McClish."
        )
    tests = {method.split()[0].strip(",") for method in _values(section, "comparisons", "method")}
    names = {"delong": "DeLong's test", "bootstrap": "a bootstrap test"}
    if tests:
        yield (
            f"AUCs were compared by {' and '.join(names[t] for t in names if t in tests)}, "
            "paired where two curves share cases."
        )


def _decisions(section: Result) -> Iterator[str]:
    rules = {"youden": "maximise Youden's index", "topleft": "lie nearest the top-left corner"}
    chosen = {(row["rule"], row["chosen_on"]) for row in section["operating_points"]}
    for rule, where in sorted(each for each in chosen if each[0] in rules):
        data = "the data they are scored on" if where == "this data" else "validation data"
        yield f"Thresholds marked {'*' if where == 'this data' else '†'} {rules[rule]} on {data}."
    yield "Metrics of the confusion matrix have Wilson intervals, at their effective sample size."


def _tests(section: Result) -> Iterator[str]:
    over = _values(section, "subgroup_tests", "over")
    sentences = {
        "Intervals over folds are Student's.": section["folds"],
        "Models with the same folds were compared by paired t-test.": section["fold_tests"],
        "Correctness per case was compared by paired t-test and McNemar's test.": section[
            "correctness"
        ],
        "Readers were analysed by the Obuchowski-Rockette method with Hillis's degrees of freedom, "
        "readers and cases both random.": section["reader_means"],
        "A model and the readers were compared by one-way ANOVA of correctness per case, followed "
        "by paired t-tests.": section["anova"],
        "Repeated reads give Cohen's kappa and otherwise count once.": section["kappa"],
        "Subgroups were compared by t-test or ANOVA of each fold's metrics.": "folds" in over,
        "Subgroups were compared over cases, by DeLong's and chi-squared tests.": "cases" in over,
    }
    yield from (sentence for sentence, applies in sentences.items() if applies)
    tables = ("comparisons", "fold_tests", "correctness", "reader_tests", "anova", "subgroup_tests")
    if any(_values(section, table, "p_holm") for table in tables):
        yield "Families of tests were adjusted by Holm's method."


def _software(section: Result) -> Iterator[str]:
    def listed(versions: dict[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    trained = dict.fromkeys(listed(model["versions"]) for model in section["models"])
    yield from (f"Training used {text}." for text in trained if text)
    yield f"The statistics used {listed(section['settings']['versions'])}."


def methods(section: Result) -> str:
    parts = (_training, _areas, _decisions, _tests, _software)
    return " ".join(sentence for part in parts for sentence in part(section))
