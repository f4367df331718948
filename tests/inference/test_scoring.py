import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from otoptic.tables.predictions import predictions_csv
from otoptic.training.card import ViewSpec
from otoptic.training.decisions import by_case, decide, scored_record
from otoptic.training.recipe_files import load_recipe
from otoptic.training.scoring import each_view, score_inputs, view_count
from small_models import EYE_CARD

THREE = replace(EYE_CARD, task="multiclass", classes=("a", "b", "c"), views=ViewSpec(rule="max"))
LABELS = replace(THREE, task="multilabel", thresholds={"a": 0.2})


def test_otoxnet_has_a_hundred_views_and_the_first_is_the_picture():
    views, picture = load_recipe("otoxnet").views, np.arange(300, dtype=np.uint8).reshape(10, 10, 3)
    found = list(each_view(picture, views))
    assert len(found) == view_count(views) == 100 and found[0] is picture


def test_views_turn_by_degrees_in_the_axial_plane():
    volume = np.random.default_rng(0).random((9, 9, 4, 1), np.float32)
    _, mirrored, turned, _ = each_view(volume, ViewSpec(rotations_deg=(90,), flip=True))
    np.testing.assert_allclose(turned, np.rot90(volume), atol=1e-5)
    assert np.array_equal(mirrored, np.fliplr(volume))


@given(st.integers(1, 5), st.integers(1, 7), st.sampled_from(["mean", "max"]))
def test_each_input_gets_its_own_views_whatever_the_batch_size(count, batch_size, rule):
    inputs = np.random.default_rng(count).random((count, 1, 2, 3), np.float32)
    views = ViewSpec(flip=True, rule=rule)
    found = score_inputs(lambda batch: batch[:, 0, 0], inputs, views, "multilabel", batch_size)
    np.testing.assert_allclose(found, getattr(np, rule)(inputs[:, 0], axis=1), rtol=1e-6)


def test_the_max_rule_keeps_the_one_most_confident_image():
    rows = [[0.6, 0.3, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]
    images = [
        scored_record({"case": "v", "image": n, "bin": n, "patient": 7}, np.array(row), THREE)
        for n, row in enumerate(rows)
    ]
    scores = {"a": 0.1, "b": 0.2, "c": 0.7}
    wanted = {"case": "v", "patient": 7, "image": 2, "scores": scores, "prediction": "c"}
    assert by_case(images, THREE) == [wanted]
    assert by_case(images, replace(THREE, views=ViewSpec()))[0]["prediction"] == "a"


def test_a_score_at_its_threshold_is_positive():
    assert decide(np.array([0.7, 0.3]), EYE_CARD, {"ulcer": 0.3}) == "ulcer"
    assert decide(np.array([0.7, 0.3]), EYE_CARD, {}) == "clear"
    assert decide(np.array([0.2, 0.4, 0.5]), LABELS, LABELS.thresholds) == ["a", "c"]


def test_the_table_has_one_score_for_a_binary_task_and_no_live_formula():
    record = {"case": "=1+1", "fold": 2, "set": "test", "truth": "ulcer", "p_value": 3}
    table = predictions_csv(
        [scored_record(record, np.array([0.75, 0.25]), EYE_CARD)], EYE_CARD.task, EYE_CARD.classes
    )
    assert table.splitlines() == [
        "case,fold,set,group,truth,prediction,p_ulcer,input_p_value",
        "'=1+1,2,test,,ulcer,clear,0.25,3",
    ]


def test_the_table_has_three_columns_for_each_label():
    record = scored_record({"case": "x", "truth_a": 1}, np.array([0.25, 0.25, 0.5]), LABELS)
    assert predictions_csv([record], LABELS.task, LABELS.classes).splitlines() == [
        "case,fold,set,group,truth_a,truth_b,truth_c,"
        "prediction_a,prediction_b,prediction_c,p_a,p_b,p_c",
        "x,,,,1,,,1,0,1,0.25,0.25,0.5",
    ]
