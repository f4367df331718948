import io
from pathlib import Path

import numpy as np
import pytest

from otoptic import records
from otoptic.errors import InputError
from otoptic.records import case_of, common_fields, read_records, to_json


def test_json_is_strict_and_takes_numpy_values_and_paths():
    record = {"a": np.float32("nan"), "b": np.arange(4)[::2], "c": Path("/é")}
    assert to_json(record).decode() == '{"a":null,"b":[0,2],"c":"/é"}\n'


def test_a_bad_line_is_named_and_the_others_are_read():
    errors = []
    stream = io.BytesIO(b'\xef\xbb\xbf{"a":1}\r\n\n[1]\n{"a":\n{"a":2}')
    assert list(read_records(stream, "stdin", errors.append)) == [{"a": 1}, {"a": 2}]
    assert [str(error)[:13] for error in errors] == ["stdin: line 3", "stdin: line 4"]


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_BYTES", 100)
    with pytest.raises(InputError, match="line 1 is longer"):
        list(read_records(io.BytesIO(b"x" * 1000)))


def test_cases_are_paths_without_extensions():
    assert [case_of(p) for p in ("./clips/p.01.MP4", "a/p7.nii.gz")] == ["clips/p.01", "a/p7"]
    assert case_of("scans/1.2.840/", is_folder=True) == "scans/1.2.840"


def test_merging_keeps_what_all_agree_on():
    assert common_fields([{"a": 1, "b": 1, "c": None}, {"a": 1, "b": 2}]) == {"a": 1}
