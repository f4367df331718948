import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from otoptic.files import output_stem, visible_files, write_bytes, write_whole


def test_folders_are_listed_naturally_without_system_files(tmp_path):
    for name in [
        "f10.PNG",
        "f2.png",
        "._f2.png",
        "Thumbs.db",
        "__MACOSX/x.png",
        "s/f1.png",
        "n.txt",
    ]:
        write_bytes(tmp_path / name, b"")
    found = [path.relative_to(tmp_path).as_posix() for path in visible_files(tmp_path, [".png"])]
    assert found == ["f2.png", "f10.PNG", "s/f1.png"]


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = write_bytes(tmp_path / "a.txt", b"old")
    with pytest.raises(KeyboardInterrupt), write_whole(path) as partial:
        partial.write_bytes(b"ne")
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@given(st.sets(st.text(max_size=300) | st.sampled_from(["..", "a/b", "a_b", "A/B", "c/b", "-x"])))
@example({"0-" + "0" * 47})
def test_output_names_are_plain_and_distinct_on_any_file_system(cases):
    stems = [output_stem(case) for case in cases]
    assert len({stem.casefold() for stem in stems}) == len(cases)
    assert all(stem[0].isalnum() and not set(stem) & set("/\\:.") for stem in stems)
    assert all(len(stem.encode()) < 210 for stem in stems)


def test_linked_folders_are_read_and_loops_are_not(tmp_path):
    write_bytes(tmp_path / "store/p1/a.jpg", b"")
    (tmp_path / "study").mkdir()
    (tmp_path / "study/p1").symlink_to(tmp_path / "store/p1")
    (tmp_path / "store/p1/back").symlink_to(tmp_path / "study")
    assert visible_files(tmp_path / "study") == [tmp_path / "study/p1/a.jpg"]
