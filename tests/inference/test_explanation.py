import nibabel
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from otoptic.errors import InputError, OtopticError, UsageError
from otoptic.images import read_image, write_image
from otoptic.inference import GradcamOptions, gradcam, predict
from otoptic.nets.specs import NetworkSpec
from otoptic.phantoms.photos import draw_cornea
from otoptic.regions import write_region
from otoptic.report import write_gallery
from otoptic.report.gallery import best_and_worst
from otoptic.training.card import ViewSpec
from small_models import (  # noqa: F401
    EAR,
    EAR_CARD,
    EYE_CARD,
    draw_ear,
    ear_model,
    eye_model,
    eye_run,
    network,
    save,
)
from training_support import plan_of, trained

ULCER = GradcamOptions(("ulcer",))
AFFINE = np.array([[0, -0.43, 0, 50], [0.43, 0, 0, -20], [0, 0, 0.7, 10], [0, 0, 0, 1]])


def maps(records):
    return [np.load(record["heatmap"]) for record in list(records)]


def hits(heats, masks):
    return np.mean([mask.flat[heat.argmax()] for heat, mask in zip(heats, masks, strict=True)])


@pytest.fixture(scope="module")
def eyes(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("eyes"), np.random.default_rng(11)
    pictures, masks = zip(*(draw_cornea(rng, ["bacteria"], 150) for _ in range(40)), strict=True)
    return [write_image(folder / f"{n}.png", p) for n, p in enumerate(pictures)], masks


@pytest.fixture(scope="module")
def ears(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("ears"), np.random.default_rng(11)
    volumes, masks = zip(*(draw_ear(rng, True) for _ in range(20)), strict=True)
    fields = {"spacing": [0.43, 0.43, 0.7], "affine": AFFINE.tolist()}
    records = [
        write_region(folder / f"{n}.npy", voxels, {"case": f"ear{n}"} | fields)
        for n, voxels in enumerate(volumes)
    ]
    return records, masks


@pytest.mark.parametrize("kind", ["eye", "ear"])
def test_peaks_land_on_lesions_until_the_weights_are_randomised(kind, request, tmp_path):
    model, (inputs, masks) = map(request.getfixturevalue, (f"{kind}_model", f"{kind}s"))
    card = EYE_CARD if kind == "eye" else EAR_CARD
    options = GradcamOptions(card.classes[1:])
    learned = maps(gradcam(model, inputs, tmp_path, options))
    assert hits(learned, masks) >= 0.9
    random = maps(gradcam(save(tmp_path / "random", card, seed=3), inputs, tmp_path, options))
    alike = np.nan_to_num(np.corrcoef(np.ravel(learned), np.ravel(random))[0, 1])
    assert alike < 0.7


def test_other_methods_and_layers_find_the_lesion_too(eye_model, eyes, tmp_path):  # noqa: F811
    for method, layer in (("hirescam", "block2"), ("saliency", None), ("gradcam", "conv3")):
        options = GradcamOptions(("ulcer",), method, layer)
        heats = np.array(maps(gradcam(eye_model, eyes[0][:10], tmp_path, options)))
        inside = np.array(eyes[1][:10])
        assert heats[inside].mean() > 2 * heats[~inside].mean()
    with pytest.raises(UsageError, match="blocks end at features, block2, block1"):
        gradcam(eye_model, eyes[0], tmp_path, GradcamOptions(layer="logits"))


def test_a_map_of_left_against_right_is_not_averaged_with_its_half_turn(eyes, tmp_path):
    for classes, smooth in ((("clear", "ulcer"), True), (("left", "right"), False)):
        card = replace(EYE_CARD, classes=classes, network=NetworkSpec("resnet18"))
        model = save(tmp_path / classes[0], card)
        assert next(gradcam(model, eyes[0][0], tmp_path))["smooth"] is smooth


def test_a_smoothed_map_turns_with_its_picture(eye_model, eyes, tmp_path):  # noqa: F811
    picture = read_image(eyes[0][0])[11:139, 11:139]
    pair = [write_image(tmp_path / f"{n}.png", np.rot90(picture, n).copy()) for n in (0, 2)]
    options = GradcamOptions(("ulcer",), smooth=True)
    upright, turned = maps(gradcam(eye_model, pair, tmp_path, options))
    np.testing.assert_allclose(upright, np.flip(turned), atol=1e-4)
    assert eyes[1][0][11:139, 11:139].flat[upright.argmax()]


def test_one_sigmoid_has_a_map_for_each_class(eye_model, eyes, tmp_path):  # noqa: F811
    both = GradcamOptions(("ulcer", "CLEAR"))
    ulcer, clear = gradcam(eye_model, eyes[0][:1], tmp_path, both)
    assert ulcer["probability"] + clear["probability"] == pytest.approx(1)
    for_it, against_it = maps([ulcer, clear])
    assert against_it.max() == 1 and against_it.flat[for_it.argmax()] == 0


def test_no_evidence_is_a_flagged_map_of_zeros(eyes, tmp_path):
    model = network(EYE_CARD)
    model.get_layer("logits").kernel.assign(-np.ones((32, 1)))
    (record,) = gradcam(save(tmp_path / "model", EYE_CARD, model), eyes[0][:1], tmp_path, ULCER)
    assert record["empty"] and not np.load(record["heatmap"]).any()


def test_class_and_score_are_predicts_with_folds_and_views(eye_run, tmp_path):  # noqa: F811
    run, photos = eye_run
    views = ViewSpec((-9, 9), (0.8, 1.2), rule="max")
    labels = replace(EYE_CARD, task="multilabel", classes=("a", "b", "c"), views=views)
    for model in (run, save(tmp_path / "labels", labels)):
        predicted = list(predict(model, photos))
        for wanted, found in zip(predicted, gradcam(model, predicted, tmp_path), strict=True):
            assert found.items() >= wanted.items()
            assert found["probability"] == wanted["scores"][found["class"]]
            assert found["class"] in (wanted["prediction"] or "abc")


def test_the_map_stands_beside_the_upright_picture_in_no_green(eye_model, eyes, tmp_path):  # noqa: F811
    upright, exif = np.kron(read_image(eyes[0][0])[:120], np.ones((2, 2, 1), "u1")), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    (record,) = gradcam(eye_model, [tmp_path / "turned.png"], tmp_path, ULCER)
    heat, figure = np.load(record["heatmap"]), read_image(record["overlay"]).astype(int)
    rows, columns = heat.shape
    assert eyes[1][0][:120].flat[heat[::2, ::2].argmax()] and record["threshold"] == 0.5
    assert np.array_equal(figure[:rows, :columns], upright) and figure[rows:].any()
    drawn = figure[:rows, -columns:]
    tinted = np.ptp(drawn, axis=2) > 0
    assert tinted.flat[heat.argmax()] and not tinted[heat == 0].any()
    assert np.array_equal(drawn[..., 1], drawn.min(axis=2))


def test_a_large_photographs_files_stay_small(eye_model, eyes, tmp_path):  # noqa: F811
    large = Image.open(eyes[0][0]).resize((3000, 2000))
    (record,) = gradcam(eye_model, large, tmp_path)
    assert np.load(record["heatmap"]).shape == (683, 1024)
    assert read_image(record["overlay"]).shape[1] < 1100


def test_a_normal_ear_stays_cool(ear_model, ears, tmp_path):  # noqa: F811
    np.save(tmp_path / "normal.npy", draw_ear(np.random.default_rng(2), False)[0])
    normal, diseased = gradcam(ear_model, [tmp_path / "normal.npy", ears[0][0]], tmp_path / "maps")
    assert normal["class"] == diseased["class"] == "lesion" and "nifti" not in normal
    cool, hot = (heat.max() for heat in maps([normal, diseased]))
    assert cool <= normal["probability"] < 0.5 < hot == pytest.approx(diseased["probability"])
    rows, columns = read_image(diseased["overlay"]).shape[:2]
    assert columns == 8 * 150 and 0 < rows - 2 * 4 * 150 < 150


def test_the_nifti_heatmap_lies_on_the_lesion_in_the_scan(ear_model, ears, tmp_path):  # noqa: F811
    (record,) = gradcam(ear_model, ears[0][:1], tmp_path)
    image = nibabel.as_closest_canonical(nibabel.load(record["nifti"]))
    peak_ras = image.affine @ [*np.unravel_index(image.get_fdata().argmax(), image.shape), 1]
    lesion_lps = AFFINE @ [*np.argwhere(ears[1][0]).mean(axis=0), 1]
    assert np.linalg.norm(peak_ras * [-1, -1, 1, 1] - lesion_lps) < 3


def test_a_slice_models_heatmap_is_placed_at_the_central_slice(ears, tmp_path):
    card = replace(EYE_CARD, input=replace(EAR, kind="slice", size=(48, 48)))
    (record,) = gradcam(save(tmp_path / "model", card), ears[0][:1], tmp_path)
    image = nibabel.load(record["nifti"])
    assert image.shape == (32, 32, 1) and image.affine[2, 3] == pytest.approx(10 + 16 * 0.7)


def test_the_gallery_ranks_each_classs_own_cases(eye_model, eyes, tmp_path):  # noqa: F811
    records = [
        {"case": f"$x^{{{n}$ <b>", "image": photo, "finding": ("clear", "ulcer")[n < 5]}
        for n, photo in enumerate(eyes[0][:8])
    ]
    found = list(gradcam(eye_model, records, tmp_path))
    best, worst = best_and_worst(found, "ulcer", 2)
    scores = sorted(record["scores"]["ulcer"] for record in found[:5])
    assert [r["scores"]["ulcer"] for r in best + worst] == [scores[n] for n in (4, 3, 0, 1)]
    assert write_gallery(found, tmp_path / "gallery.svg").read_text().count("<image") == 8
    with pytest.raises(InputError, match="needs the truth"):
        write_gallery(list(gradcam(eye_model, eyes[0][:1], tmp_path)), tmp_path / "none.png")


def test_quick_points_at_planted_lesions_by_default(tmp_path):
    rng, records, masks = np.random.default_rng(5), [], []
    for number in range(70):
        lesion = number % 2 or number >= 50
        picture, mask = draw_cornea(rng, [("bacteria", "fungi")[number // 2 % 2]] * lesion, 224)
        image = write_image(tmp_path / f"{number}.png", picture)
        records.append({"image": image, "patient": number, "label": ("normal", "ulcer")[lesion]})
        masks.append(mask)
    trained(plan_of("quick", records[:50]), tmp_path / "run")
    found = maps(gradcam(tmp_path / "run", records[50:], tmp_path / "maps", ULCER))
    assert hits(found, masks[50:]) >= 0.9


def test_an_unwritable_folder_ends_the_batch_with_one_error(eye_run, tmp_path):  # noqa: F811
    (tmp_path / "file").touch()
    errors = []
    with pytest.raises(OtopticError, match="file/maps: Not a directory"):
        list(gradcam(*eye_run[:2], tmp_path / "file/maps", on_error=errors.append))
    assert errors == []
