import shutil

import cv2
import numpy as np
import pytest

from otoptic.cohort.accounts import account_rows
from otoptic.cohort.groups import find_groups
from otoptic.cohort.loading import CohortOptions, load_cohort
from otoptic.errors import InputError, UsageError
from otoptic.files import write_bytes
from otoptic.images import read_image, write_image
from otoptic.phantoms.photos import write_volumes
from otoptic.tables import write_csv


def load(records, **options):
    return load_cohort(records, CohortOptions(**options))


def without(records, *fields):
    return [{name: r[name] for name in r if name not in fields} for r in records]


def test_a_patient_column_groups_without_being_named(records, caplog):
    caplog.set_level("INFO")
    cohort = load(records)
    assert (cohort.task, cohort.classes) == ("binary", ("bacterial", "fungal"))
    assert cohort.groups.tolist() == [index // 2 for index in range(40)]
    assert cohort.truth[:2].tolist() == [[1, 0], [0, 1]]
    assert "grouped by patient: 20 groups" in caplog.text


def test_the_positive_class(records):
    assert load(records, positive="Bacterial").classes == ("fungal", "bacterial")
    assert load(records, merge=("normal=fungal", "abnormal=*")).classes == ("normal", "abnormal")
    with pytest.raises(UsageError, match="one of bacterial, fungal"):
        load(records, positive="viral")


def test_several_labels_bands_and_conditions(records):
    assert load(records, label=("Bacteria", "fungi", "amoeba")).truth[0].tolist() == [1, 0, 1]
    banded = load(records, label=("age",), bands=(18, 40, 65), where=("site!=East", "fungi=1"))
    assert banded.classes == ("0-17", "18-39", "40-64", "65+")
    assert len(banded.records) == 16
    assert all((int(r["age"]) < 18) == (r["truth"] == "0-17") for r in banded.records)


def test_classes_that_differ_in_letter_case_are_one(records):
    assert load([records[0] | {"label": "BACTERIAL "}, *records[1:]]).classes[0] == "bacterial"


def test_every_problem_is_listed_at_once(records, tmp_path):
    broken = [
        records[0] | {"image": str(tmp_path / "absent.png")},
        records[1] | {"image": str(write_bytes(tmp_path / "junk.png", b"junk"))},
        *without(records[2:3], "label"),
        *without(records[3:4], "patient"),
    ]
    with pytest.raises(InputError) as error:
        load([*broken, *records[4:]])
    expected = ["absent.png", "junk.png", "eye002: no value for 'label'", "eye003", "4 problems"]
    lines = str(error.value).splitlines()
    assert all(part in line for part, line in zip(expected, lines, strict=True))


def test_a_folder_for_each_class(records, tmp_path):
    for index, record in enumerate(records[:8]):
        (tmp_path / record["label"]).mkdir(exist_ok=True)
        shutil.copy(record["image"], tmp_path / record["label"] / f"{index}.PNG")
    assert [r["truth"] for r in load([tmp_path]).records] == ["bacterial"] * 4 + ["fungal"] * 4
    table = write_bytes(tmp_path / "t.csv", b"file,diagnosis\n0,a\n1,b\n2,a\n")
    cohort = load([tmp_path], labels_table=table, where="diagnosis!=", positive="b")
    assert [record["truth"] for record in cohort.records] == ["a", "a", "b"]


def test_copies_join_their_original_even_under_another_patient(records, tmp_path):
    changes = [
        lambda rgb: rgb,
        lambda rgb: rgb[:, ::-1],
        lambda rgb: cv2.resize(rgb, (300, 300)),
        lambda rgb: (rgb * 0.93).astype(np.uint8),
    ]
    copies = [
        records[2 * n]
        | {"case": f"copy{n}", "patient": f"x{n}"}
        | {"image": write_image(tmp_path / f"{n}.jpg", change(read_image(records[2 * n]["image"])))}
        for n, change in enumerate(changes)
    ]
    groups = load([*records, *copies]).groups
    assert groups[40:].tolist() == [0, 1, 2, 3]
    assert len(set(groups)) == 20


def test_frames_of_one_video_are_a_group(records):
    frames = [r | {"video": f"/v{n % 10}.mp4"} for n, r in enumerate(without(records, "patient"))]
    assert load(frames).groups.tolist() == [n % 10 for n in range(40)]


def test_a_site_that_predicts_the_label_is_warned_of(records, caplog):
    load(records)
    assert "predicts" not in caplog.text
    load([record | {"Camera": record["label"][0]} for record in records])
    assert "'Camera' predicts the class" in caplog.text and "V 1.00" in caplog.text


def test_real_frames_of_one_ear_are_grouped_unnamed(data):
    cohort = load([data / "eardrums" / "labels.csv"])
    ears = np.array([record["ear"] for record in cohort.records])
    same_ear, together = (np.equal.outer(values, values) for values in (ears, cohort.groups))
    assert together[same_ear].mean() > 0.7
    labels = cohort.truth.argmax(axis=1)
    assert not together[~np.equal.outer(labels, labels)].any()


def renamed(records, old, new):
    return [{new if name == old else name: r[name] for name in r} for r in records]


def filed(records, folder, place):
    for index, record in enumerate(records):
        (folder / place(record)).mkdir(parents=True, exist_ok=True)
        shutil.copy(record["image"], folder / place(record) / f"{index}.png")
    return folder


def site_table(records, folder):
    """A table whose files are `images/0.png` and so on, whichever records they are."""
    filed(records, folder, lambda _: "images")
    rows = [f"images/{n}.png,{r['label']},{r['patient']}\n" for n, r in enumerate(records)]
    return str(write_bytes(folder / "t.csv", "".join(["image,label,patient\n", *rows]).encode()))


PAIRS = [index // 2 for index in range(40)]


@pytest.mark.parametrize("name", ["Patient No", "Pt ID", "patient #", "PID", "MRN", "study_id"])
def test_other_names_for_the_patient(records, name):
    assert load(renamed(records, "patient", name)).groups.tolist() == PAIRS


def test_a_study_id_that_names_the_trial_is_no_group(records):
    trial = [record | {"study_id": "NCT1"} for record in without(records[:12], "patient")]
    assert load(trial).groups.tolist() == list(range(12))


def test_an_id_is_the_same_without_its_zeros(records):
    ids = ["007", 7, "P-01", "p1", "1-11", "11-1", "0", "10"]
    cohort = load([record | {"patient": id_} for record, id_ in zip(records, ids, strict=False)])
    assert cohort.groups.tolist() == [0, 0, 1, 1, 2, 3, 4, 5]


def test_an_external_table_may_name_the_patient_column_differently(records, tmp_path):
    table = write_csv(tmp_path / "t.csv", renamed(records[7:10], "patient", "Patient ID"))
    assert load(records[:7], external=(str(table),)).groups.tolist() == PAIRS[:10]


def test_tables_that_use_the_same_file_names_stay_apart(records, tmp_path):
    a, b, c = (site_table(records[n : n + 4], tmp_path / str(n)) for n in (0, 4, 8))
    cohort = load([a], external=(b, c))
    assert cohort.groups.tolist() == PAIRS[:12]
    assert len({r["case"] for r in cohort.records}) == 12 and len(set(cohort.external)) == 3
    assert load([a], external=(f"validation={b}",)).external[-1] == "external-validation"
    with pytest.raises(InputError, match="is already the case 'images/0'"):
        load([a, b])


def test_two_files_with_one_case(records, tmp_path, caplog):
    twins = [
        without(records, "case")[0]
        | {"image": write_image(tmp_path / name, read_image(records[n]["image"]))}
        for n, name in ((0, "a.jpg"), (9, "a.png"))
    ]
    load([*twins, *records[1:6]])
    assert "differ only in extension" in caplog.text
    for field, other in ("label", "fungal"), ("patient", "x"):
        with pytest.raises(InputError, match=rf"different {field}s: .*a\.jpg, .*a\.png"):
            load([twins[0], twins[1] | {field: other}, *records[1:6]])


@pytest.mark.parametrize("cell", ["-", "?", "Unknown", "\u2014", "."])
def test_a_placeholder_is_not_a_label(records, cell):
    unsure = [records[0] | {"label": cell, "fungi": cell}, *records[1:6]]
    for options in {}, {"merge": ("ill=fungal", "other=*")}, {"label": ("bacteria", "fungi")}:
        with pytest.raises(InputError, match=r"eye000: .* is not a label"):
            load(unsure, **options)
    assert len(load(unsure, where=(f"label!={cell}",)).records) == 5
    assert "unsure" in load(unsure, merge=(f"unsure={cell}",)).classes


@pytest.mark.parametrize("negative", ["no effusion", "Without effusion", "effusion-free", "Normal"])
def test_the_positive_class_is_never_the_alphabets(records, negative):
    def labelled(*names):
        return [record | {"label": names[n % 2]} for n, record in enumerate(records[:4])]

    assert load(labelled("effusion", negative)).classes == (negative, "effusion")
    with pytest.raises(UsageError, match=r"effusion or tube.*--positive"):
        load(labelled("effusion", "tube"))


def test_a_slip_is_named_and_is_no_class(records):
    with pytest.raises(InputError, match="eye000: 'fungl' is not one of the classes"):
        load([records[0] | {"label": "fungl"}, *records[1:]])


def test_two_columns_could_be_the_label(records):
    with pytest.raises(InputError, match="any of label, diagnosis; choose with --label"):
        load([record | {"diagnosis": "x"} for record in records])


def test_plus_and_minus_are_labels(records):
    signed = [record | {"label": "+-"[n % 2]} for n, record in enumerate(records[:4])]
    assert load(signed).classes == ("-", "+")


def test_folders_of_sets_classes_and_patients(records, tmp_path):
    sets = {"bacterial": "train", "fungal": "test"}
    cohort = load(
        [filed(records, tmp_path, lambda r: f"{sets[r['label']]}/{r['label']}/{r['patient']}")]
    )
    assert all(record["split"] == sets[record["truth"]] for record in cohort.records)
    assert cohort.groups.tolist() == [*range(20)] * 2


def test_frames_without_pictures_get_one_line_of_advice():
    frames = [{"video": "v.mp4", "frame": n, "label": n % 2} for n in range(9)]
    with pytest.raises(InputError, match=r"^no image in the records of v: pipe .* oto-frames"):
        load(frames)


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ("8_left 8_right 9_left 18_right", [0, 0, 1, 2]),
        ("p1-OD p1-OS p2L p2R LeftEye3 RightEye3", [0, 0, 1, 1, 2, 2]),
        ("cataract/8_left normal/8_right normal/9_left", [0, 0, 1]),
        ("a/1_left a/1_right b/1_left b/1_right", [0, 0, 1, 1]),
        ("p1/left/img p1/right/img p2/img_left p3/img_right", [0, 0, 1, 2]),
        ("8_left_1 8_left_2 cleft1 cright1", [0, 1, 2, 3]),
    ],
)
def test_names_that_differ_only_by_a_side(cases, expected):
    records, sets = [{"case": case} for case in cases.split()], np.array([""] * len(expected))
    assert find_groups(records, None, cases.split(), sets).tolist() == expected


def test_sides_join_neither_across_sites_nor_against_a_named_column():
    records, keys = [{"case": "8_left", "ear": 1}, {"case": "8_right", "ear": 2}], ["a", "b"]
    assert find_groups(records, None, keys, np.array(["", "abroad"])).tolist() == [0, 1]
    assert find_groups(records, "ear", keys, np.array(["", ""])).tolist() == [0, 1]


def test_many_problems_with_one_cause_are_one_line_with_a_hint(records, tmp_path):
    misplaced = [r | {"image": r["image"].replace("images/", "")} for r in records]
    with pytest.raises(InputError) as error:
        load(misplaced)
    line, _ = str(error.value).splitlines()
    assert line.startswith("40 inputs: No such file") and "/eye000.png is meant" in line
    with pytest.raises(InputError) as error:
        load(
            [*records[:10], *without(records[10:20], "label"), *without(records[20:23], "patient")]
        )
    labels, patients, _ = str(error.value).splitlines()
    assert labels.startswith("10 inputs: no value for 'label'") and "--where 'label!='" in labels
    assert patients.startswith("3 inputs: no value for 'patient'")


def test_a_folder_s_other_files_are_named(records, tmp_path, caplog):
    folder = filed(records[:4], tmp_path, lambda record: record["label"])
    for name in [*(f"fungal/{n}.gif" for n in range(20)), "fungal/x.cr2", ".DS_Store"]:
        write_bytes(folder / name, b"")
    assert len(load([folder]).records) == 4
    assert "21 files" in caplog.text and "x.cr2" in caplog.text and "DS_Store" not in caplog.text


FINDINGS = """{"finding":"outlier","case":"images/eye000","image":"/another/run.png"}
{"finding":"confounder","case":null}
{"finding":"outlier","case":"images/eye001"}"""


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("list.txt", "eye000.png\n\n# too dark\nimages/eye001\n", None),
        ("list.csv", "file,reason\neye000,wax\neye001,wax\n", "wax"),
        ("list.txt", "Patient ID\treason\nP-0\twithdrew\n", "withdrew"),
        ("63", FINDINGS, "outlier"),
    ],
)
def test_lists_of_cases_to_exclude(records, tmp_path, caplog, name, content, reason):
    listed = write_bytes(tmp_path / name, content.encode())
    missing = records[0] | {"image": str(tmp_path / "eye000.png")}
    rows = account_rows(load([missing, *records[1:8]], exclude=listed, where="site!=south"))
    assert [(row["status"], row["reason"]) for row in rows] == [
        *[("used", None)] * 4,
        *[("excluded", reason)] * 2,
        *[("filtered", "site!=south")] * 2,
    ]
    assert rows[0]["truth"] == "bacterial" and rows[0]["site"] == "north" and "age" in rows[0]
    assert "fit no input" not in caplog.text


def test_an_exclusion_that_fits_nothing_is_named_and_an_empty_list_is_none(
    records, tmp_path, caplog
):
    assert len(load(records[:6], exclude=["eye001", "eye999"]).records) == 5
    assert "1 name fits no input: eye999" in caplog.text
    empty = [write_bytes(tmp_path / name, b"") for name in ("a.txt", "a.jsonl")]
    assert len(load(records[:6], exclude=empty).records) == 6


def test_damaged_files_can_be_skipped_or_excluded(records, tmp_path, caplog):
    junk = records[0] | {"image": str(write_bytes(tmp_path / "junk.png", b"junk"))}
    cohort = load([junk, *records[1:6]], skip_unreadable=True)
    assert account_rows(cohort)[-1]["status"] == "unreadable" and "junk.png" in caplog.text
    assert cohort.groups.tolist() == [0, 1, 1, 2, 2]
    table = write_volumes(tmp_path, 6, side=8)
    write_bytes(tmp_path / "volumes/v002.npy", b"junk")
    with pytest.raises(InputError, match="v002"):
        load(table)
    for options in {"skip_unreadable": True}, {"exclude": ["v002"]}:
        assert [each.case for each in load(table, **options).left_out] == ["volumes/v002"]


def test_a_dry_run_takes_scans_and_decodes_nothing(tmp_path):
    scans = [write_bytes(tmp_path / f"{n}.nii", b"not read") for n in range(2)]
    sides = {"left": "normal", "right": "otitis"}
    rows = [{"scan": scan, "side": side, "label": sides[side]} for scan in scans for side in sides]
    assert load_cohort(rows, dry_run=True).groups.tolist() == [0, 0, 1, 1]
    with pytest.raises(InputError, match="is not a label"):
        load_cohort([*rows[:3], rows[3] | {"label": "?"}], dry_run=True)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("weight", "1,200", "thousands comma"), ("age", "999", "a gap"), ("age", "-1", "a gap")],
)
def test_a_number_that_could_be_in_the_wrong_band_is_refused(records, column, cell, message):
    rows = [record | {column: ("12,5", "70")[n % 2]} for n, record in enumerate(records[:8])]
    options = {"label": column, "bands": (18,)}
    assert [record["truth"] for record in load(rows, **options).records] == ["0-17", "18+"] * 4
    with pytest.raises(InputError, match=message):
        load([rows[0] | {column: cell}, *rows[1:]], **options)


@pytest.mark.parametrize("name", ["Case No.", "ear_id", "Chart number", "accession"])
def test_an_id_that_is_one_patients_groups_without_a_patient_column(records, name):
    assert load(renamed(records, "patient", name)).groups.tolist() == PAIRS


def test_an_id_that_many_patients_share_does_not(records):
    rows = without(records, "patient")
    rows = [row | {"grader_id": n % 10, "frame_no": n % 12} for n, row in enumerate(rows)]
    assert len(set(load(rows).groups)) == 40


def test_excluding_suspect_labels_is_warned_of(records, caplog):
    load(records[:8], exclude=[{"finding": "suspect label", "case": records[0]["case"]}])
    assert "makes every figure too good" in caplog.text


def test_a_single_problem_says_what_to_do_too(records):
    with pytest.raises(InputError, match="--where 'label!='"):
        load([records[0] | {"label": None}, *records[1:]])
