"""Reading a result that `roc-compare` printed earlier, to make it a section of a report."""

from pathlib import Path

import orjson

from otoptic.errors import InputError, Source
from otoptic.report.formats import to_markdown
from otoptic.report.prose.methods import methods
from otoptic.report.prose.summary import summary
from otoptic.report.results import Result, sections_of
from otoptic.stats.terms import FORMAT_VERSION

MAX_RESULT_BYTES = 2**28


def read_result(path: Source) -> Result | None:
    """A result that `roc-compare` printed; None for any other file, such as a table of JSON Lines.

    Args:
        path: The file, whose name ends in .json.

    Example:
        >>> write_report(read_result("results.json"), "report.html")
    """
    file = Path(path)
    if file.suffix.lower() != ".json" or not file.is_file():
        return None
    with file.open("rb") as stream:
        content = stream.read(MAX_RESULT_BYTES)
    if b'"curves"' not in content:
        return None
    try:
        result: Result = orjson.loads(content)
        if (version := result["format_version"]) > FORMAT_VERSION:
            raise InputError(f"format version {version} needs a newer otoptic", path)
        # Writing it out once finds a field that was lost or changed, while the file can be named.
        to_markdown(result)
        methods(sections_of(result))
        for section in sections_of(result):
            summary(section)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"not a complete result of roc-compare ({cause:.80})", path) from error
    return result
