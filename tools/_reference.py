"""Prints docs/commands.md from the commands' own options: `make docs`."""

import inspect
from collections.abc import Iterator
from importlib.metadata import distribution
from typing import Any

from ._shell import Command

_SHARED = {"sheet", "debug", "version", "install_completion", "show_completion"}
_HEADER = """# Commands

`make docs` generates this page from the commands. Each also takes `--help`, `--version`, `--debug`,
`--sheet` (see [tables](tables.md)),
`--install-completion` and `--show-completion`, and follows the [pipe contract](pipes.md).
"""


def reference() -> str:
    commands = [entry.load() for entry in distribution("otoptic").entry_points]
    return "\n".join([_HEADER, *(line for command in commands for line in _section(command))])


def _section(command: Command) -> Iterator[str]:
    yield f"## {command.name}\n\n{inspect.getdoc(command.function)}\n"
    yield "\n".join(["```bash", *command.examples, "```\n"])
    yield "| Argument or option | Meaning |\n|---|---|"
    for parameter in command.typer_command().params:
        if parameter.name not in _SHARED:
            cells = f"`{_usage(parameter)}`", _meaning(parameter)
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    yield ""


def _usage(parameter: Any) -> str:
    value = parameter.metavar or "|".join(getattr(parameter.type, "choices", ()))
    if parameter.param_type_name == "argument":
        return value
    return f"{', '.join(parameter.opts + parameter.secondary_opts)} {value}".strip()


def _meaning(parameter: Any) -> str:
    default = getattr(parameter.default, "value", parameter.default)
    shown = default is not None and default is not False
    return parameter.help + (f" Default: `{default}`." if shown else "")


if __name__ == "__main__":
    print(reference(), end="")
