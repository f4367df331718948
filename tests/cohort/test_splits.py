from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from otoptic.cohort.classes import Labelling
from otoptic.cohort.loading import Cohort
from otoptic.cohort.splits import SplitOptions, make_splits, regrouped, splits_csv
from otoptic.errors import InputError, UsageError
from otoptic.files import write_bytes


def cohort_of(labels, groups, external=None, **columns):
    records = [
        {"case": f"c{i}", "group": f"g{group}"} | {name: columns[name][i] for name in columns}
        for i, group in enumerate(groups)
    ]
    classes, groups = tuple(map(str, range(max(labels) + 1))), np.array(groups)
    truth = np.eye(len(classes), dtype=np.float32)[labels]
    external = np.array(external or [""] * len(labels), dtype=object)
    keys = [f"{index * 7919 % 1009:04}" for index in range(len(records))]
    return Cohort(
        records, "multiclass", classes, Labelling(("label",)), truth, groups, keys, external
    )


def listed(fold):
    sets = {"train": fold.train, "validation": fold.validation} | fold.tests
    return {name: rows.tolist() for name, rows in sets.items()}


@given(st.lists(st.integers(1, 6), min_size=30, max_size=60), st.integers(2, 6), st.integers(0, 99))
def test_folds_test_everything_once_and_share_no_group(sizes, folds, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    cohort = cohort_of(groups % 3, groups)
    splits = make_splits(cohort, SplitOptions(folds, 0.2, seed))
    assert sorted(i for fold in splits.folds for i in fold.tests["test"]) == list(
        range(len(groups))
    )
    for fold in splits.folds:
        sets = listed(fold).values()
        assert sum(map(len, sets)) == len(groups)
        assert sum(len(set(groups[rows])) for rows in sets) == len(sizes)
        assert cohort.truth[fold.train].any(axis=0).all()
        assert cohort.truth[fold.validation].any(axis=0).all()


def test_folds_are_stratified_and_follow_the_seed():
    cohort = cohort_of([0] * 200 + [1] * 50, range(250))
    first, again, other = (make_splits(cohort, SplitOptions(seed=s)).folds[0] for s in (0, 0, 1))
    assert cohort.truth[first.tests["test"]].sum(axis=0).tolist() == [40, 10]
    assert cohort.truth[first.validation].sum(axis=0).tolist() == [16, 4]
    assert listed(first) == listed(again) != listed(other)


def test_a_class_of_three_trains_with_a_warning_and_a_class_of_one_is_refused(caplog):
    make_splits(cohort_of([0] * 20 + [1] * 3, range(23)), SplitOptions())
    assert "'1' has only 3 groups" in caplog.text
    with pytest.raises(InputError, match="cannot learn 1"):
        make_splits(cohort_of([0] * 20 + [1], range(21)), SplitOptions())


def test_sites_become_named_sets_and_a_patient_at_two_does_not_train(caplog):
    sites = ["A"] * 5 + ["b"] * 2 + ["C", "D"]
    cohort = cohort_of([0, 1] * 4 + [0], [0, 1, 2, 3, 7, 5, 6, 7, 8], site=sites)
    options = SplitOptions(folds=1, column="Site", train=("a",), validation=("B",))
    splits = make_splits(cohort, options)
    assert listed(splits.folds[0]) == {
        "train": [0, 1, 2, 3],
        "validation": [5, 6],
        "C": [7],
        "D": [8],
    }
    assert not splits.validation_drawn
    assert "1 record is left out of training" in caplog.text
    with pytest.raises(UsageError, match="A, C, D, b"):
        make_splits(cohort, SplitOptions(folds=1, column="site"))


def test_an_external_set_is_tested_by_every_fold():
    cohort = cohort_of([0, 1] * 12, range(24), external=[""] * 20 + ["abroad"] * 4)
    for fold in make_splits(cohort, SplitOptions()).folds:
        assert fold.tests["abroad"].tolist() == [20, 21, 22, 23]


def test_saved_splits_read_back_whatever_the_seed(tmp_path):
    cohort = cohort_of([0, 1] * 20, np.arange(40) // 2)
    splits = make_splits(cohort, SplitOptions())
    write_bytes(tmp_path / "splits.csv", splits_csv(cohort, splits))
    again = make_splits(cohort, SplitOptions(folds=2, seed=9, file=tmp_path))
    assert list(map(listed, again.folds)) == list(map(listed, splits.folds))
    with pytest.raises(InputError, match="no row for 2 cases: c40, c41"):
        make_splits(cohort_of([0, 1] * 21, range(42)), SplitOptions(file=tmp_path))


def test_folds_written_by_hand(tmp_path):
    table = "Case;Fold\n" + "".join(f"c{i}.jpg;{i // 6 + 1}\n" for i in range(12))
    options = SplitOptions(file=write_bytes(tmp_path / "mine.csv", table.encode()))
    folds = make_splits(cohort_of([0, 1] * 6, range(12)), options).folds
    assert [fold.tests["test"].tolist() for fold in folds] == [[*range(6)], [*range(6, 12)]]


def by_case(cohort, splits):
    return [
        {name: {cohort.records[row]["case"] for row in rows} for name, rows in listed(fold).items()}
        for fold in splits.folds
    ]


@given(st.integers(0, 99))
def test_neither_the_order_of_rows_nor_of_classes_changes_the_splits(seed):
    rng = np.random.default_rng(seed)
    cohort = cohort_of(rng.permutation(60) % 2, rng.integers(40, size=60))
    rows = rng.permutation(60)
    shuffled = replace(
        cohort,
        records=[cohort.records[row] for row in rows],
        keys=[cohort.keys[row] for row in rows],
        groups=39 - cohort.groups[rows],
        truth=cohort.truth[rows, ::-1],
        classes=cohort.classes[::-1],
    )
    options = SplitOptions(seed=seed)
    assert by_case(shuffled, make_splits(shuffled, options)) == by_case(
        cohort, make_splits(cohort, options)
    )


def test_uneven_groups_are_stratified_as_well_as_by_scikit_learn():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), rng.geometric(0.2, 150))
    cohort = cohort_of(rng.choice(3, 150, p=[0.7, 0.2, 0.1])[groups], groups)

    def imbalance(tests):
        return (np.array([cohort.truth[rows].sum(0) for rows in tests]) / cohort.truth.sum(0)).std()

    peer = StratifiedGroupKFold(5).split(groups, cohort.truth.argmax(axis=1), groups)
    ours = [fold.tests["test"] for fold in make_splits(cohort).folds]
    assert imbalance(ours) <= imbalance([test for _, test in peer]) + 1e-3


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("named", [False, True])
def test_saved_splits_remember_whether_validation_was_named(tmp_path, named, folds, released):
    cohort = cohort_of([0, 1] * 30, range(60), site=["A"] * 40 + ["B"] * 10 + ["C"] * 10)
    options = SplitOptions(folds, column="site", train="A", validation="B" if named else ())
    lines = splits_csv(cohort, make_splits(cohort, options)).splitlines()
    if released:  # which had no last column
        lines = [line.rpartition(b",")[0] for line in lines]
    saved = write_bytes(tmp_path / "splits.csv", b"\n".join(lines))
    unknown = released and folds == 1
    assert make_splits(cohort, SplitOptions(file=saved)).validation_drawn == (
        not (named or unknown)
    )


def test_validation_written_by_hand_never_trains(tmp_path):
    sets = ["validation", "train", "test"]
    rows = [f"c{i},{fold},{sets[(i // 4 + fold) % 3]}\n" for fold in (1, 2) for i in range(12)]
    saved = write_bytes(tmp_path / "mine.csv", "".join(["case,fold,set\n", *rows]).encode())
    splits = make_splits(cohort_of([0, 1] * 6, range(12)), SplitOptions(file=saved))
    assert not splits.validation_drawn


def test_saved_splits_bring_their_groups(tmp_path):
    first = cohort_of([0, 1] * 20, np.arange(40) // 2)
    saved = write_bytes(tmp_path / "splits.csv", splits_csv(first, make_splits(first)))
    ungrouped = cohort_of([0, 1] * 20, range(40))
    splits = make_splits(ungrouped, SplitOptions(file=saved))
    assert splits_csv(ungrouped, splits) == saved.read_bytes()
    again = regrouped(ungrouped, splits.groups)
    assert again.records == first.records and again.groups.tolist() == first.groups.tolist()
