"""What all the commands share, tried on one of them."""

import resource
import subprocess

import openpyxl

from stats_support import save, two_models
from support import command_line, run

# Ctrl-C arrives inside an import, which turns the exception into another, as compiled ones do.
INTERRUPTED_IMPORT = """
import signal
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    raise ImportError("initialization failed")
"""


def test_a_short_write_is_a_failure_even_unbuffered(tmp_path):
    table = save(tmp_path / "t.csv", two_models())
    with (tmp_path / "result.json").open("wb") as result:
        done = subprocess.run(
            command_line("roc-compare", table),
            stdout=result,
            stderr=subprocess.PIPE,
            env={"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        )
    assert done.returncode == 1 and b"File too large" in done.stderr


def test_ctrl_c_during_an_import_is_quiet(tmp_path):
    for module in ("typer", "polars"):  # before the command starts, and inside it
        (tmp_path / module).mkdir()
        (tmp_path / module / f"{module}.py").write_text(INTERRUPTED_IMPORT)
        result = run("roc-compare", "t.csv", env={"PYTHONPATH": str(tmp_path / module)}, status=130)
        assert result.stderr == ""


def test_sheet_chooses_among_a_workbooks_tables(tmp_path):
    book = openpyxl.Workbook()
    for name, scores in (("Right", [0.1, 0.9]), ("Wrong", [0.9, 0.1])):
        sheet = book.create_sheet(name)
        for row in [("truth", "score"), *zip([0, 1, 0, 1], scores * 2, strict=True)]:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert "--sheet" in run("roc-compare", tmp_path / "t.xlsx", status=1).stderr
    (result,) = run("roc-compare", tmp_path / "t.xlsx", "--sheet", "wrong").records
    assert result["curves"][0]["auc"] == 0
