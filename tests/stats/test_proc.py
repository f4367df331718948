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
    max(coords(a, "best", best.method = "closest.topleft")$threshold)
  )), "\n")
}
"""


def ours(path, columns):
    result = compare(path, partial="0.61,0.93")
    curve, paired = result["curves"][0], result["comparisons"][0]
    apart = ((name, {"truth": columns["truth"], "score": columns[name]}) for name in "ab")
    unpaired = compare(*apart, unpaired=True)["comparisons"][0]
    other = compare(path, partial="sensitivity:0.61,0.93", threshold="topleft")
    return [
        *(curve["ci"][0], curve["auc"], curve["ci"][1]),
        *(paired["statistic"], paired["p"], unpaired["statistic"], unpaired["p"]),
        *(curve["partial_auc"], curve["partial_auc_standardised"]),
        other["curves"][0]["partial_auc"],
        *(each["operating_points"][0]["threshold"] for each in (result, other)),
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
