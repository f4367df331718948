"""Completing a result with what its runs' folders, and lists of cases left out, say."""

from collections.abc import Sequence

from otoptic.errors import Source
from otoptic.report.results import Result


def describe(result: Result, left_out: Sequence[Source] = ()) -> Result:
    """Replace a result's `runs` by the tables `models`, `splits` and `left_out`.

    `write_report` and the text formats do this themselves.

    Args:
        result: What `otoptic.stats.compare` returned.
        left_out: Tables of the cases that never reached a model, for the flow diagram. Each has
            a column `case`, and may have `reason` and `status` (`unreadable` or `excluded`).

    Example:
        >>> describe(compare("runs/quick"))["models"][0]["parameters"]
    """
    if "sections" in result:
        return result | {"sections": [describe(section) for section in result["sections"]]}
    if not (result.get("runs") or left_out):
        return result
    from otoptic.report.runs import described  # reading a model card takes longer imports

    return described(result, left_out)
