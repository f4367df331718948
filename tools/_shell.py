"""The pipe contract: what every command does with stdout, stderr and its exit status."""

import functools
import gc
import inspect
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from otoptic import __version__
from otoptic.errors import OtopticError, UsageError, from_os_error
from otoptic.records import to_json

from . import interrupt

Item = TypeVar("Item")

log = logging.getLogger("otoptic")


class _Messages(logging.Handler):
    """Writes the library's messages to stderr under the command's name, and notes any error."""

    command = "otoptic"
    failed = False

    def emit(self, record: logging.LogRecord) -> None:
        self.failed |= record.levelno >= logging.ERROR
        if record.exc_info and log.isEnabledFor(logging.DEBUG):
            traceback.print_exception(*record.exc_info)
        for line in record.getMessage().splitlines():
            print(f"{self.command}: {printable(line)}", file=sys.stderr)


_messages = _Messages()


def printable(text: str) -> str:
    """A user's text, which must not move the cursor or break a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def fail(error: Exception) -> None:
    """The commands' `on_error`: say what failed, go on, and exit with status 1 at the end."""
    log.error("%s", error, exc_info=error)


def write(content: bytes) -> None:
    """Send data down the pipe at once."""
    # Our own buffer, since with PYTHONUNBUFFERED stdout would let a short write pass.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(content)


def emit(record: Any) -> None:
    write(to_json(record))


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[..., None]]:
    """Yield `update(advance=, completed=, total=, description=)` for a bar on a terminal."""
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    on_stderr = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=on_stderr, transient=True, redirect_stdout=False
    ) as bar:
        yield functools.partial(bar.update, bar.add_task(what, total=None))


def track(items: Iterable[Item], what: str, scrolling: bool = True) -> Iterator[Item]:
    """Count items on a bar, unless the records themselves are scrolling by on the terminal."""
    if scrolling and sys.stdout.isatty():
        yield from items
        return
    with progress_bar(what) as update:
        for item in items:
            yield item
            update(advance=1)


@dataclass(frozen=True)
class Command:
    """An entry point. `function` declares the options, and its docstring is the help."""

    name: str
    function: Callable[..., None]
    examples: tuple[str, ...]

    def typer_command(self) -> Any:
        app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]})
        lines = [example.replace("[", r"\[") for example in self.examples]
        epilog = "\n  ".join(["[bold]Examples[/bold]", *lines])
        app.command(self.name, epilog=epilog)(_with_shared_options(self.function))
        return typer.main.get_command(app)

    def __call__(self) -> NoReturn:
        gc.set_threshold(50_000)  # importing NumPy and the like makes many objects and no garbage
        _messages.command = self.name
        log.addHandler(_messages)
        log.setLevel(logging.INFO)
        log.propagate = False
        signal.signal(signal.SIGTERM, interrupt)  # so partial files are removed
        try:
            status = self.typer_command().main(prog_name=self.name, standalone_mode=False)
        except typer.TyperException as error:
            log.error("%s (see --help)", " ".join(error.format_message().split()))
            status = 2
        except KeyboardInterrupt:
            status = 130
        _exit(status or int(_messages.failed))


def _exit(status: int) -> NoReturn:
    if status >= 128:  # interrupted: do not wait for worker threads, or flush to a closed pipe
        os._exit(status)
    gc.freeze()  # a last collection of everything imported would take longer than a small job
    sys.exit(status)


def _show_version(context: typer.Context, asked: bool) -> None:
    if asked:
        print(f"{context.info_name} {__version__}")
        raise typer.Exit


def _shared_options(
    *,
    sheet: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The sheet to read of a workbook; repeatable."),
    ] = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Show tracebacks and the libraries' warnings.")
    ] = False,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Show the version and exit.", is_eager=True, callback=_show_version
        ),
    ] = False,
) -> None:
    """Its parameters are added to every command's."""


def _with_shared_options(function: Callable[..., None]) -> Callable[..., int]:
    @functools.wraps(function)
    def run(sheet: list[str] | None, debug: bool, version: bool, **options: Any) -> int:
        _set_verbosity(debug)
        if sheet:  # which every reader of a workbook then heeds
            os.environ["OTOPTIC_SHEET"] = ":".join(sheet)
        return _guarded(functools.partial(function, **options))

    signature = inspect.signature(function)
    shared = inspect.signature(_shared_options).parameters
    parameters = [*signature.parameters.values(), *shared.values()]
    run.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return run


def _set_verbosity(debug: bool) -> None:
    if debug:
        log.setLevel(logging.DEBUG)
        return
    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


def _guarded(work: Callable[[], None]) -> int:
    """Do the work, and turn whatever stops it into one line and an exit status."""
    try:
        work()
    except BrokenPipeError:
        return 141  # what a shell reports for any command that `head` cuts off
    except OtopticError as error:
        fail(error)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        log.error("%s", from_os_error(error), exc_info=error)
    except (typer.Exit, typer.TyperException):
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        log.error("%.300s (--debug shows where)", cause, exc_info=error)
    return 0
