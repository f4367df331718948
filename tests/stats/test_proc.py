"""Agreement with R's pROC on random tables with ties."""

import shutil
import subprocess

import numpy as np
import pytest
from pytest import approx

from otoptic.stats import compare
from stats_support import save, two_models

SCRIPT = """
suppressMessages(library(pROC))
score_interval <- function(r) {
  m <- length(r$cases); n <- length(r$controls); a <- as.numeric(auc(r)); k <- min(m, n)
  model <- function(t)
    t * (1 - t) * (1 + ((m + n) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / (m * n)
  ratio <- var(r) * (1 + 2 / (k - 1)) / model(a)
  scale <- max(ratio, weighted.mean(c(1, ratio), c(10, 2 * k * min(a, 1 - a))))
  gap <- function(t) (a - t)^2 - qchisq(0.95, 1) * scale * model(t)
  c(uniroot(gap, c(0, a), tol = 1e-13)$root, uniroot(gap, c(a, 1), tol = 1e-13)$root)
}
for (file in commandArgs(TRUE)) {
  d <- read.csv(file)
  a <- roc(d$truth, d$a, levels = 0:1, direction = "<")
  b <- roc(d$truth, d$b, levels = 0:1, direction = "<")
  paired <- roc.test(a, b, method = "delong")
  unpaired <- suppressWarnings(roc.test(a, b, method = "delong", paired = FALSE))
  part <- function(...) as.numeric(auc(a, partial.auc = c(0.93, 0.61), ...))
  cat(sprintf("%.17g", c(
    ci.auc(a), paired$statistic, paired$p.value, unpaired$statistic, unpaired$p.value,
    part(), part(partial.auc.correct = TRUE), part(partial.auc.focus = "sensitivity"),
    max(coords(a, "best", best.method = "youden")$threshold),
    max(coords(a, "best", best.method = "closest.topleft")$threshold),
    with(coords(a, "all"), max(specificity[sensitivity >= 0.9])),
    with(coords(a, "all"), max(sensitivity[specificity >= 0.8])),
    unpaired$p.value, score_interval(a)
  )), "\n")
}
"""


def ours(path, columns):
    result = compare(path, partial="0.61,0.93", delong=True)
    curve, paired = result["curves"][0], result["comparisons"][0]
    apart = ((name, {"truth": columns["truth"], "score": columns[name]}) for name in "ab")
    unpaired = compare(*apart, unpaired=True)["comparisons"][0]
    other = compare(path, partial="sensitivity:0.61,0.93", threshold="topleft")
    sensitive, specific = (
        compare(path, threshold=f) for f in ("sensitivity:0.9", "specificity:.8")
    )
    both = {"truth": np.tile(columns["truth"], 2), "score": np.append(columns["a"], columns["b"])}
    between_sets = compare(both | {"set": np.repeat(["test", "external"], len(columns["a"]))})
    return [
        *(curve["ci"][0], curve["auc"], curve["ci"][1]),
        *(paired["statistic"], paired["p"], unpaired["statistic"], unpaired["p"]),
        *(curve["partial_auc"], curve["partial_auc_standardised"]),
        other["curves"][0]["partial_auc"],
        *(each["operating_points"][0]["threshold"] for each in (result, other)),
        sensitive["operating_points"][0]["specificity"],
        specific["operating_points"][0]["sensitivity"],
        between_sets["set_tests"][0]["p"],
        *sensitive["curves"][0]["ci"],
    ]


def has_proc():
    line = ["Rscript", "-e", "library(pROC)"]
    return shutil.which("Rscript") and not subprocess.run(line, capture_output=True).returncode


def test_agreement_to_1e9(tmp_path):
    if not has_proc():
        pytest.skip("needs Rscript with pROC")
    tables = {}
    for seed in range(24):
        columns = two_models(cases=30 + 17 * seed, seed=seed, decimals=1 + seed % 3)
        if seed % 4 == 0:
            columns["b"][seed::9] = np.nan
        tables[save(tmp_path / f"{seed}.csv", columns)] = columns
    (tmp_path / "peer.R").write_text(SCRIPT)
    lines = subprocess.check_output(["Rscript", tmp_path / "peer.R", *tables], text=True)
    for (path, columns), line in zip(tables.items(), lines.splitlines(), strict=True):
        assert ours(path, columns) == approx(list(map(float, line.split())), abs=1e-9), path.name
