"""roc-compare against Rscript with pROC, whole process, on synthetic tables."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import LARGE, row, time_call, time_process
from otoptic.stats import compare

R_START = """
suppressMessages(library(pROC)); d <- read.csv("{table}")
a <- roc(d$truth, d$a, levels = 0:1, direction = "<")
b <- roc(d$truth, d$b, levels = 0:1, direction = "<")
"""
R_DELONG = 'ci.auc(a); ci.auc(b); roc.test(a, b, method = "delong")'
R_BOOTSTRAP = 'for (r in list(a, b)) print(ci.auc(r, method = "bootstrap", progress = "none"))'
SUBGROUPS = {"cluster": "patient", "by": ["sex", "age:18,40,65"]}


def write_table(folder, cases, covariates=False):
    rng = np.random.default_rng(0)
    truth, shared = rng.integers(2, size=cases), rng.normal(size=cases)
    columns = {"case": [f"c{number}" for number in range(cases)], "truth": truth}
    for name, gap in (("a", 1.5), ("b", 1.3)):
        columns[name] = 1 / (1 + np.exp(-gap * truth - shared - rng.normal(size=cases)))
    if covariates:
        columns["patient"] = [f"p{number // 2}" for number in range(cases)]
        columns["sex"] = np.repeat(rng.choice(["female", "male"], cases // 2), 2)
        columns["age"] = np.repeat(rng.integers(5, 95, cases // 2), 2)
    path = folder / f"{cases}-{covariates}.csv"
    pl.DataFrame(columns).write_csv(path, float_precision=8)
    return path


def against_r(job, table, flags, script, target, repeats):
    peer = None
    if shutil.which("Rscript"):
        peer = time_process(["Rscript", "-e", R_START.format(table=table) + script], repeats)
    row(job, time_process(["roc-compare", table, *flags]), "pROC", peer, target)


def subgroups(folder, cases):
    table, job = write_table(folder, cases, covariates=True), f"{cases:,} rows, clusters, subgroups"
    flags = ["--cluster", "patient", "--by", "sex", "--by", "age:18,40,65"]
    row(f"roc-compare, {job}", time_process(["roc-compare", table, *flags], 2))
    call = f"from otoptic.stats import compare; compare({str(table)!r}, **{SUBGROUPS})"
    row(f"stats.compare, cold, {job}", time_process([sys.executable, "-c", call], 1))
    row(f"stats.compare, warm, {job}", time_call(lambda: compare(table, **SUBGROUPS), 2))


def main(folder):
    small, usual, large = (write_table(folder, cases) for cases in (80, 3153, 1_000_000))
    against_r("DeLong, 80 rows", small, ["--delong"], R_DELONG, "<= 1.5x its time", 3)
    row("stats.compare, warm, 80 rows", time_call(lambda: compare(small, delong=True)))
    bootstrap = ["--bootstrap", "2000"]
    against_r("2000 replicates, 2 x 3,153 cases", usual, bootstrap, R_BOOTSTRAP, ">= 8x", 1)
    against_r("DeLong, 1,000,000 rows", large, ["--delong"], R_DELONG, ">= 3x", 1)
    for cases in (100_000, 1_000_000) if LARGE else (100_000,):
        subgroups(folder, cases)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
