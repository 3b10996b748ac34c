"""Parsing a study file as YAML 1.2, in which `1:5` and `no` are text. YAML 1.1 reads them as 65 and false."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from probesweep.errors import ProbesweepError

# The values of these keys are always text. YAML would read `name: 007` as 7, and `revision: 1.10` as 1.1.
TEXT_KEYS = frozenset(
    {"name", "family", "source", "revision", "tokenizer", "teacher", "store", "pin", "file", "sheet"}
    | {"text", "text_pair", "target", "label", "good", "bad", "group", "split"}
)
MOST_VALUES = 1_000_000
YAML_TAG = "tag:yaml.org,2002:"


class _StudyConstructor(SafeConstructor):
    def construct_document(self, node: Any) -> Any:
        _count_values(node, {})
        return super().construct_document(node)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Refuse repeated keys, and read the values of TEXT_KEYS as text."""
        entries = node.value if isinstance(node, MappingNode) else []
        seen = set()
        # A user's own probe may have a number under these names.
        text_keys = TEXT_KEYS | {"value", "suite"} if any(key.value == "file" for key, _ in entries) else TEXT_KEYS
        for key, value in entries:
            if not isinstance(key, ScalarNode):
                raise _error_at(key, "a key must be a word. Put a value that starts with { in quotes")
            if key.value in seen:
                raise _error_at(key, f"the key '{key.value}' is given twice. Keep one")
            seen.add(key.value)
            if key.value in text_keys and isinstance(value, ScalarNode) and value.tag != f"{YAML_TAG}null":
                value.tag = f"{YAML_TAG}str"
        return super().construct_mapping(node, deep)

    def construct_sequence(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, SequenceNode):
            _refuse_thousands_separators(node.value)
        return super().construct_sequence(node, deep)


def _count_values(node: Any, counted: dict[int, int | None]) -> int:
    """With each alias expanded. A few lines of nested aliases can stand for billions of values."""
    if id(node) not in counted:
        counted[id(node)] = None
        children = [] if isinstance(node, ScalarNode) else node.value
        children = [value for _, value in children] if isinstance(node, MappingNode) else children
        counted[id(node)] = 1 + sum(_count_values(child, counted) for child in children)
    count = counted[id(node)]
    if count is None or count > MOST_VALUES:
        raise _error_at(
            node, f"with its aliases expanded, this has more than {MOST_VALUES:,} values, which is the limit"
        )
    return count


def _refuse_thousands_separators(items: list[Any]) -> None:
    """YAML reads [512, 143,000] as three numbers.

    A comma is taken for a thousands separator if other commas have a space after them, or if a zero follows it.
    So [0,256,512] is accepted.
    """
    unspaced = []
    has_spaced_commas = False
    for left, right in pairwise(items):
        if right.start_mark.index == left.end_mark.index + 1:
            unspaced.append((left, right))
        elif right.start_mark.line == left.end_mark.line:
            has_spaced_commas = True
    for left, right in unspaced:
        if not left.tag == right.tag == f"{YAML_TAG}int":
            continue
        written = f"{left.value},{right.value}"
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", written) and (has_spaced_commas or right.value.startswith("0")):
            raise _error_at(left, f"{written} is two numbers. Leave out the comma, or put a space after it")


def _error_at(node: Any, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def parse(path: Path) -> tuple[Any, str]:
    """The file's content, and its text, in which to find the line of an error."""
    text = ""
    try:
        text = path.read_text(encoding="utf-8")
        parser = YAML(typ="safe", pure=True)
        parser.Constructor = _StudyConstructor
        content = parser.load(text)
        # Snakemake loads the file too, as JSON or else as YAML 1.1, so one of those must be able to read it.
        try:
            json.loads(text)
        except ValueError:
            yaml.safe_load(text)
    except OSError as error:
        raise ProbesweepError(f"Cannot read the study {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ProbesweepError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error
    except (MarkedYAMLError, yaml.MarkedYAMLError) as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = " Indent with spaces." if "\\t" in str(error.problem) else ""
        if "\u00a0" in text:
            advice += " The file has no-break spaces, as copied text may: replace them with ordinary ones."
        raise ProbesweepError(f"{path}, line {line}: not valid YAML: {error.problem}.{advice}") from error
    except (YAMLError, yaml.YAMLError, ValueError, LookupError, AssertionError, RecursionError) as error:
        raise ProbesweepError(f"{path} is not valid YAML: {error}. Put text values in quotes.") from error
    return content, text


def syntax_tree(text: str) -> Any:
    """The root of the YAML nodes, which know their lines. This parses the text again, so it is for errors only."""
    return YAML(typ="safe", pure=True).compose(text)


def line_of(node: Any, location: Sequence[int | str]) -> int:
    """The line of the value at a path of keys and indices, such as ["models", 0, "name"]."""
    line: int = node.start_mark.line
    for part in location:
        if isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node = value
                    line = key.start_mark.line
    return line + 1
