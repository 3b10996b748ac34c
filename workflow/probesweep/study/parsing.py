"""A study file as YAML 1.2, in which neither `1:5` nor `no` is anything but text."""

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

# Their values are text, however they look: to YAML, `name: 007` is 7 and `revision: 1.10` is 1.1.
TEXT_KEYS = frozenset(
    {"name", "family", "source", "revision", "tokenizer", "teacher", "store", "pin", "file", "sheet"}
    | {"text", "text_pair", "target", "label", "good", "bad", "group", "split"}
)
YAML_TAG = "tag:yaml.org,2002:"


class _Constructor(SafeConstructor):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if not isinstance(key, ScalarNode):
                raise _mistake(key, "a key must be a word. Put a value that starts with { in quotes")
            if key.value in seen:
                raise _mistake(key, f"the key '{key.value}' is given twice. Keep one")
            seen.add(key.value)
            if key.value in TEXT_KEYS and isinstance(value, ScalarNode) and value.tag != f"{YAML_TAG}null":
                value.tag = f"{YAML_TAG}str"
        return super().construct_mapping(node, deep)

    def construct_sequence(self, node: Any, deep: bool = False) -> Any:
        """[512, 143,000] is three numbers. [0,256,512] is meant so: it has neither a space nor a leading zero."""
        items = list(pairwise(node.value)) if isinstance(node, SequenceNode) else []
        tight = [(one, other) for one, other in items if other.start_mark.index == one.end_mark.index + 1]
        for one, other in tight:
            written = f"{one.value},{other.value}" if one.tag == other.tag == f"{YAML_TAG}int" else ""
            spaced = any(b.start_mark.line == a.end_mark.line and (a, b) not in tight for a, b in items)
            if re.fullmatch(r"[1-9]\d{0,2},\d{3}", written) and (spaced or other.value.startswith("0")):
                raise _mistake(one, f"{written} is two numbers. Leave out the comma, or put a space after it")
        return super().construct_sequence(node, deep)


def _mistake(node: Any, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def parse(path: Path) -> tuple[Any, Any]:
    """The content, and the tree of nodes that knows its lines."""
    text = ""
    try:
        text = path.read_text(encoding="utf-8")
        parser = YAML(typ="safe", pure=True)
        parser.Constructor = _Constructor
        content, root = parser.load(text), parser.compose(text)
        # Snakemake loads the file too, as JSON or as YAML 1.1, and stops at what neither can read.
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
        cure = " Indent with spaces." if "\\t" in str(error.problem) else ""
        if "\u00a0" in text:
            cure += " The file has no-break spaces, as copied text may: replace them with ordinary ones."
        raise ProbesweepError(f"{path}, line {line}: not valid YAML: {error.problem}.{cure}") from error
    except (YAMLError, yaml.YAMLError, ValueError, LookupError, AssertionError, RecursionError) as error:
        raise ProbesweepError(f"{path} is not valid YAML: {error}. Put quotes around odd values.") from error
    return content, root


def line_of(node: Any, location: Sequence[int | str]) -> int:
    line: int = node.start_mark.line
    for part in location:
        if isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line
    return line + 1
