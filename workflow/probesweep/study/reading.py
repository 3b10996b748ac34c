"""Reading a study file, with errors that name the line and the key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from probesweep.errors import ProbesweepError
from probesweep.study.study import StudyFile

S = TypeVar("S", bound=StudyFile)


def _describe(error: ErrorDetails) -> tuple[list[int | str], str]:
    """Where it is in the study, and what is wrong."""
    # pydantic adds the branch of a union to the location.
    location = [p for p in error["loc"] if not set(str(p)) & set("<[")]
    if error["type"] == "unknown_key":
        location.append(str(error["ctx"]["key"]))
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if error["type"] == "missing":
        problem = "this key is required."
    elif error["type"] in ("value_error", "unknown_key"):
        problem = error["msg"].removeprefix("Value error, ")
    else:
        expected = error["msg"].split(" or instance of ")[0].replace("Input should be", "expected")
        problem = f"{expected}; found {error['input']!r:.80}."
    return location, f"{key}: {problem}"


def read_study_file(path: Path, schema: type[S], overrides: Mapping[str, Any] | None = None) -> S:
    """Read and check a study file. `overrides` replace top-level keys, as `snakemake --config` does."""
    # Jobs import this module, and need no parser.
    from probesweep.study.parsing import line_of, parse

    content, root = parse(path)
    if not isinstance(content, dict):
        raise ProbesweepError(f"{path} is not a study: it needs the keys `name`, `models` and `tasks`.")
    try:
        return schema.model_validate(content | dict(overrides or {}))
    except ValidationError as error:
        lines = (f"{path}, line {line_of(root, where)}: {what}" for where, what in map(_describe, error.errors()[:5]))
        raise ProbesweepError("\n".join(lines)) from error
