import os
import pty
import subprocess

import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from contract import Contract, Example
from otoptic.stats import compare
from stats_support import predictions, save, save_run, two_models
from support import command_line, run

COLUMNS = two_models()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("scores é"), {k: COLUMNS[k] for k in ("case", "truth")}
    return [save(folder / f"{name}.csv", cases | {"score": COLUMNS[name]}) for name in "ab"]


class TestContract(Contract):
    command = "roc-compare"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, tables):
        return Example(inputs=tables, options=["--bootstrap", "100", "--report", "r.html"])


def test_the_common_case_in_a_pipe_is_the_librarys_result(tables):
    result = run("roc-compare", *tables, "--delong", env={"PYTHONPROFILEIMPORTTIME": "1"})
    (found,) = result.records
    assert found == compare(*tables, delong=True)
    assert found["curves"][1]["auc"] == approx(roc_auc_score(COLUMNS["truth"], COLUMNS["b"]))
    assert {"name", "auc", "ci", "positives", "negatives"} <= found["curves"][0].keys()
    assert {"a", "b", "method", "difference", "ci", "statistic", "p"} <= found["comparisons"][
        0
    ].keys()
    assert not [name for name in ("scipy", "matplotlib", "chardet") if name in result.stderr]


def test_a_terminal_gets_a_table_from_stdin(tables):
    ours, theirs = pty.openpty()
    subprocess.run(
        command_line("roc-compare"), input=tables[0].read_bytes(), stdout=theirs, check=True
    )
    assert b"Area under the ROC curve" in os.read(ours, 4096)
    for end in (ours, theirs):
        os.close(end)


def test_earlier_results_become_the_sections_of_one_report(tables, tmp_path):
    save_run(tmp_path / "net", predictions())
    first = run("roc-compare", "net", "--by", "sex", "--title", "Task 1", cwd=tmp_path)
    (tmp_path / "1.json").write_bytes(first.stdout)
    options = [
        "--title",
        "Paper",
        "--note",
        "Synthetic",
        "--report",
        "out/r.html",
        "--plot",
        "r.svg",
    ]
    (merged,) = run("roc-compare", "1.json", f"other={tables[0]}", *options, cwd=tmp_path).records
    assert merged["sections"][0] == first.records[0] and (tmp_path / "r.svg").exists()
    page = (tmp_path / "out/r.html").read_text()
    assert all(text in page for text in ("<h1>Paper", "Synthetic", "1. Task 1", "2. other"))
    again = run("roc-compare", "1.json", "--bootstrap", "200", cwd=tmp_path, status=2)
    assert "--bootstrap needs a table" in again.stderr


@pytest.mark.parametrize("flag", ["--report", "--plot"])
def test_a_forgotten_file_name_does_not_cost_a_table(tables, flag):
    before = tables[0].read_bytes()
    run("roc-compare", flag, *tables, status=2)
    assert tables[0].read_bytes() == before


def test_a_folder_that_cannot_be_written_does_not_cost_the_figures(tables):
    result = run("roc-compare", *tables, "--plot", tables[0] / "roc.png", status=1)
    assert result.records[0]["curves"] and result.stderr.count("\n") == 1
