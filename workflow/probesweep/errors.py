"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable

UPGRADED = "probesweep was upgraded after this job was planned. Run Snakemake again."


class ProbesweepError(Exception):
    """A fault that the user can cure. It is shown as its message alone, without a traceback."""


class MachineError(ProbesweepError):
    """A fault that would meet every checkpoint alike, such as a full disk, so a job stops at once."""


class DiskLimitError(ProbesweepError):
    """The store would grow beyond the study's `max_disk`."""


class UserFunctionError(ProbesweepError):
    """A fault in a user's own function. It would come back in every attempt, so the job is not retried for it."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Name the nearest known word, or all of them when none is near."""
    options = sorted(known)
    if nearest := difflib.get_close_matches(word, options, n=1, cutoff=0.7):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(options)}."
