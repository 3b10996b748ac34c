"""Reading a study file, with errors that name the line and the key."""

import codecs
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from probesweep.errors import ProbesweepError
from probesweep.study.study import StudyFile

# Their values are text, however they look: to YAML, `name: 007` is 7 and `label: no` is false.
TEXT_KEYS = frozenset(
    {
        "name",
        "source",
        "revision",
        "tokenizer",
        "store",
        "file",
        "text",
        "label",
        "good",
        "bad",
        "group",
        "split",
        "sheet",
    }
)
S = TypeVar("S", bound=StudyFile)
YAML_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be a word. Put a value that starts with { in quotes"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"the key '{key.value}' is given twice. Keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            if key.value in TEXT_KEYS and isinstance(value, yaml.ScalarNode) and value.tag != f"{YAML_TAG}null":
                value.tag = f"{YAML_TAG}str"
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int:
        # Step folders are often zero-padded, and YAML would read 0100 as octal.
        return int(node.value) if node.value.isdecimal() else self.construct_yaml_int(node)


_Loader.add_constructor(f"{YAML_TAG}int", _Loader.construct_whole_number)


def _read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise ProbesweepError(f"Cannot read the study {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ProbesweepError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error


def _line(node: Any, location: Sequence[int | str]) -> int:
    line: int = node.start_mark.line
    for part in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line
    return line + 1


def _describe(path: Path, root: Any, error: ErrorDetails) -> str:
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
    return f"{path}, line {_line(root, location)}: {key}: {problem}"


def read_study_file(path: Path, schema: type[S], overrides: Mapping[str, Any] | None = None) -> S:
    """Read and check a study file. `overrides` replace top-level keys, as `snakemake --config` does."""
    text = _read_text(path)
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        content = loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = " Indent with spaces." if "\\t" in str(error.problem) else ""
        if "\u00a0" in text:
            cure += " The file has no-break spaces, as copied text may: replace them with ordinary ones."
        raise ProbesweepError(f"{path}, line {line}: not valid YAML: {error.problem}.{cure}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise ProbesweepError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise ProbesweepError(f"{path} is not a study: it needs the keys `name`, `models` and `tasks`.")
    try:
        return schema.model_validate(content | dict(overrides or {}))
    except ValidationError as error:
        raise ProbesweepError("\n".join(_describe(path, root, item) for item in error.errors()[:5])) from error
