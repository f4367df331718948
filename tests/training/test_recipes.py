import pytest

from otoptic.errors import UsageError
from otoptic.training import load_recipe, recipe_names
from otoptic.training.fitting.sampling import learning_rate
from otoptic.training.scoring import view_count


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_is_valid_and_says_what_it_is(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    assert [load_recipe(other).description for other in recipe_names()].count(
        recipe.description
    ) == 1


def test_otoxnet_has_the_papers_views_and_schedule():
    recipe = load_recipe("otoxnet")
    assert (view_count(recipe.views), recipe.views.rule, recipe.data.folds) == (100, "max", 8)
    rates = [learning_rate(recipe.phases["tune"], epoch) for epoch in range(5)]
    assert rates == pytest.approx([1e-5, 1e-5, 8e-6, 8e-6, 6.4e-6])


def test_a_recipe_inherits_through_several_bases():
    recipe = load_recipe("multilabel-v1-cost")
    assert recipe.network.parallel and recipe.network.backbone == "densenet121"
    assert recipe.loss.costs == {"bacteria": 0.021, "fungi": 0.434, "amoeba": 0.545}
    assert [phase.epochs for phase in recipe.phases.values()] == [10, 190]


def test_a_users_file_builds_on_a_file_beside_it_and_on_an_installed_recipe(tmp_path):
    (tmp_path / "é base.toml").write_text('base = "com-3d"\n[network]\nkernel = 5', "utf-8-sig")
    (tmp_path / "mine.toml").write_text('base = "é base.toml"\n[training]\nbatch_size = 2', "utf-8")
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.name, recipe.network.kernel, recipe.network.hidden_units) == ("mine", 5, 64)
    assert (recipe.training.batch_size, recipe.training.patience) == (2, 10)


def test_settings_are_dotted_or_bare_and_the_last_wins():
    settings = [
        "backbone=resnet18",
        "epochs=3",
        "phases.head.epochs=0",
        "augment={}",
        "size=[96,96]",
    ]
    recipe = load_recipe("keratitis-mobilenetv2", settings)
    assert (recipe.network.backbone, recipe.input.size) == ("resnet18", (96, 96))
    assert {name: phase.epochs for name, phase in recipe.active_phases.items()} == {"tune": 3}
    assert recipe.augment.max_rotation_deg == 0


@pytest.mark.parametrize(
    ("name", "setting", "cause"),
    [
        ("otoxnett", "epochs=1", "did you mean otoxnet"),
        ("otoxnet", "epoch=1", "did you mean epochs"),
        ("otoxnet", "epochs", "KEY=VALUE"),
        ("otoxnet", "epochs=many", "Expected `int`.*epochs"),
        ("otoxnet", "epochs=0", "at least one phase"),
        ("otoxnet", "learning_rate=nan", "learning_rate"),
        ("otoxnet", "network.dropot=0.1", "dropot"),
        ("otoxnet", "network.dropout.rate=0.1", "not a table"),
        ("otoxnet", "scales=[1]", "augment.scales or views.scales"),
        ("otoxnet", "backbone=alexnet", "must be one of"),
        ("otoxnet", "phases.tuen.epochs=1", "tuen"),
        ("com-3d", "backbone=resnet18", "conv3d"),
        ("com-3d", "jitter=0.1", "photographs"),
        ("quick", "hidden_units=8", "one linear layer"),
        ("tuned", "refit=true", "one lbfgs or ridge phase"),
        ("tuned", "taps=[0.5,1]", "stays frozen"),
        ("tuned", "phases.head.optimizer=ridge", "the only phase"),
        ("keratitis-vgg19", "phases.head.frozen=0", "cannot freeze more"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(name, setting, cause):
    with pytest.raises(UsageError, match=cause):
        load_recipe(name, [setting])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b'base = "bad.toml"', "its own base"), (b"[network", "not TOML"), (b"\xff\xfe", "not TOML")],
)
def test_a_broken_file_is_refused(tmp_path, content, cause):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        load_recipe(tmp_path / "bad.toml")
