import os
import pty
import subprocess

import numpy as np
import pytest

from contract import HEAVY, Contract, Example
from otoptic.phantoms.head import draw_head
from otoptic.phantoms.head_dicom import write_dicom
from otoptic.regions import array_bytes
from otoptic_tools._answers import prediction_row
from small_models import draw_ear, ear_model, eye_run  # noqa: F401
from support import command_line, damaged_copies, run


class TestContract(Contract):
    command = "predict"

    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, eye_run):  # noqa: F811
        model, photos = eye_run
        return Example(before=[model], inputs=photos[4:], record={"image": photos[4]})


@pytest.fixture(scope="module")
def pair():
    rng = np.random.default_rng(4)
    return array_bytes(np.stack([draw_ear(rng, lesion)[0] for lesion in (False, True)]))


def test_a_prediction_imports_nothing_heavy(eye_run):  # noqa: F811
    result = run("predict", eye_run[0], eye_run[1][5], env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & HEAVY


def test_two_ears_in_a_file_or_on_stdin_are_right_then_left(ear_model, pair, tmp_path):  # noqa: F811
    (tmp_path / "p07.npy").write_bytes(pair)
    named = run("predict", ear_model, "p07.npy", cwd=tmp_path).records
    piped = run("predict", ear_model, stdin=pair).records
    wanted = [("p07:right", "normal"), ("p07:left", "lesion")]
    assert [(record["case"], record["prediction"]) for record in named] == wanted
    assert [record["scores"] for record in piped] == [record["scores"] for record in named]
    assert piped[1]["case"] == "stdin:left" and "image" not in piped[1]
    assert "predict: stdin: " in run("predict", ear_model, stdin=pair[:999], status=1).stderr


@pytest.mark.parametrize("options", [["--mirror"], ["--align"], ["--spacing", "0.5"], []])
def test_a_piped_array_is_judged_by_how_it_was_cut(ear_model, options, tmp_path):  # noqa: F811
    scan = write_dicom(draw_head().scan, tmp_path / "secret-name")
    array = run("ct-roi", scan, "--size", "32", *options).stdout
    result = run("predict", ear_model, stdin=array, status=1 if options else 0)
    assert result.stderr.count("the model takes") == 2 * bool(options)
    assert [record["slice_mm"] for record in result.records] == ([] if options else [1, 1])
    assert b"secret-name" not in array


def test_damaged_and_pickled_arrays_are_named(ear_model, pair, tmp_path):  # noqa: F811
    for number, content in enumerate(damaged_copies(pair)):
        (tmp_path / f"{number}.npy").write_bytes(content)
    np.save(tmp_path / "objects.npy", np.full((32, 32, 32), None))
    result = run("predict", ear_model, tmp_path, status=1)
    errors = result.stderr.splitlines()
    assert len(result.records) // 2 + len(errors) == 13
    assert all(line.startswith(f"predict: {tmp_path}") for line in errors)


def test_input_of_the_other_kind_is_refused(ear_model, eye_run, pair, tmp_path):  # noqa: F811
    (tmp_path / "ears.npy").write_bytes(pair)
    assert "takes photographs" in run("predict", eye_run[0], tmp_path / "ears.npy", status=1).stderr
    assert "that ct-roi writes" in run("predict", ear_model, eye_run[1][0], status=1).stderr


def test_mistakes_about_the_model_are_one_line(eye_run, tmp_path):  # noqa: F811
    for arguments, status, cause in [
        ([eye_run[1][0], eye_run[0]], 1, "where a model folder or a run comes first"),
        ([tmp_path, eye_run[1][0]], 1, "no model here"),
        ([tmp_path / "new", "--from-h5", "weights.h5"], 2, "--task"),
    ]:
        message = run("predict", *arguments, status=status).stderr
        assert cause in message and message.count("\n") == 1


def test_roc_compare_reads_the_table_with_no_flags(eye_run, tmp_path):  # noqa: F811
    model, photos = eye_run
    rows = [f"{photos[n]},{('clear', 'ulcer')[n % 2]}" for n in (0, 1, 2, 4, 5)]
    (tmp_path / "eyes.csv").write_text("\n".join(["image,finding", *rows]))
    table = run("predict", model, tmp_path / "eyes.csv", "--csv").stdout
    (curve,) = run("roc-compare", "-", stdin=table).records[0]["curves"]
    assert (curve["positives"], curve["negatives"]) == (2, 3)


def test_a_terminal_gets_a_table_and_a_pipe_may_ask_for_one(eye_run, tmp_path):  # noqa: F811
    model, photos = eye_run
    rows = ["case,image,finding", f"耳\x1b,{photos[1]},clear", f"new one,{photos[5]},"]
    (table := tmp_path / "eyes.csv").write_text("\n".join(rows))
    first, second = (record["scores"] for record in run("predict", model, table).records)
    wanted = [
        "case     prediction  truth  p(clear)  p(ulcer)",
        f"耳\\x1b   clear       clear  {first['clear']:.2f}      {first['ulcer']:.2f}",
        f"new one  ulcer              {second['clear']:.2f}      {second['ulcer']:.2f}",
    ]
    assert run("predict", model, table, "--format", "table").stdout.decode().splitlines() == wanted
    screen, terminal = pty.openpty()
    subprocess.run(command_line("predict", model, table), stdout=terminal, check=True)
    assert os.read(screen, 1000).decode().splitlines() == wanted
    os.close(screen), os.close(terminal)


def test_the_table_says_what_was_declined_and_lists_labels():
    answer = {"case": "a", "scores": {"x": 0.9, "y": 0.7}, "truth_x": 0, "truth_y": 0}
    rows = [
        prediction_row(answer | {"prediction": labels, "unfamiliar": True}, per_fold=False)
        for labels in (None, ["x", "y"])
    ]
    assert [(row["prediction"], row["truth"]) for row in rows] == [
        ("declined: unlike the training data", "none"),
        ("x, y (unlike the training data)", "none"),
    ]
