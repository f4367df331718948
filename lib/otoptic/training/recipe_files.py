"""Reading recipes from TOML: the installed ones, a user's own, their bases, and `--set`."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import fields

import otoptic_models
from otoptic.errors import Source, UsageError
from otoptic.training.recipe import Phase, Recipe

Tree = dict[str, Any]

_INSTALLED = Path(otoptic_models.__file__).parent


def recipe_names() -> list[str]:
    """The installed recipes. Files whose names start with `_` are only bases.

    Example:
        "quick" in recipe_names()
    """
    return sorted(path.stem for path in _INSTALLED.glob("[!_]*.toml"))


def load_recipe(recipe: Source, settings: Iterable[str] = ()) -> Recipe:
    """An installed recipe by name, or a TOML file, with `KEY=VALUE` settings applied.

    Args:
        recipe: One of `recipe_names`, or a path that ends in `.toml`.
        settings: As `train-cnn --set` takes them.

    Example:
        load_recipe("quick", ["backbone=convnext_tiny", "folds=10"])
    """
    path = _locate(str(recipe), Path())
    tree = _with_bases(path, ()) | {"name": path.stem}
    for setting in settings:
        _apply(tree, setting)
    try:
        return msgspec.convert(tree, Recipe)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`"), recipe) from error


def _locate(name: str, folder: Path) -> Path:
    if name.lower().endswith(".toml"):
        return folder / name
    if (installed := _INSTALLED / f"{name}.toml").is_file():
        return installed
    hint = _hint(name, recipe_names())
    raise UsageError(f"no such recipe{hint} (--list shows them; a file must end in .toml)", name)


def _hint(typed: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(typed, list(choices), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _with_bases(path: Path, children: tuple[Path, ...]) -> Tree:
    if path.resolve() in children:
        raise UsageError("the recipe is its own base", path)
    try:
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"not TOML in UTF-8: {error}", path) from error
    if "base" not in tree:
        return tree
    base = _locate(str(tree.pop("base")), path.parent)
    return _merged(_with_bases(base, (*children, path.resolve())), tree)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _apply(tree: Tree, setting: str) -> None:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE; got {setting!r}")
    for *tables, last in _places(tree, key):
        table = tree
        for name in tables:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise UsageError(f"--set {key}: {name} is a value, not a table")
        table[last] = _value(text)


def _places(tree: Tree, key: str) -> list[list[str]]:
    """Where a key points. A bare one stands for its only table, or for every phase."""
    table, *inside = key.split(".")
    if table == "phases" and len(inside) > 1 and inside[0] not in tree.get("phases", ()):
        raise UsageError(f"--set {key}: the phases are {', '.join(tree.get('phases', ()))}")
    if inside or key in Recipe.__struct_fields__:
        return [[table, *inside]]
    if key in Phase.__struct_fields__:
        return [["phases", name, key] for name in tree.get("phases", ())]
    tables = {f.name: getattr(f.type, "__struct_fields__", ()) for f in fields(Recipe)}
    places = [[table, key] for table, keys in tables.items() if key in keys]
    if len(places) > 1:
        raise UsageError(f"--set {key}: say {' or '.join('.'.join(place) for place in places)}")
    if not places:
        known = [*Phase.__struct_fields__, *(name for keys in tables.values() for name in keys)]
        raise UsageError(f"--set {key}: no such setting{_hint(key, known)}")
    return places


def _value(text: str) -> Any:
    """A TOML value; anything else is a word, so that `backbone=resnet18` needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
