from otoptic.tables.predictions import placed


def test_the_patient_is_the_group_and_a_studys_arm_is_kept():
    answer = {"case": "a", "folds": [1, 2], "group": "control"}
    row = placed(answer | {"MRN": "007"}, per_fold=False)
    assert (row["group"], row["input_group"]) == ("007", "control")
    assert placed(answer, per_fold=False)["group"] == "control"
