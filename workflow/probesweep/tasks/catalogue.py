"""The built-in tasks: which pinned files each needs, and how its rows come from them."""

import csv
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel

from probesweep.assets import RESOURCES
from probesweep.errors import ProbesweepError, suggestion
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.study.tasks import FileTask
from probesweep.tasks.rows import TaskRows, from_pairs, sample

ASAP_SETS = {f"asap_{number}": number for number in range(1, 11)}


class PinnedFile(BaseModel, frozen=True):
    path: str  # within the data folder
    url: str
    sha256: str


class Recipe(BaseModel, frozen=True):
    """A task whose rows are settled before its files are at hand."""

    kind: Literal["blimp", "humor", "zorro", "file"]
    pools: list[list[PinnedFile]]
    sample: int | None = None  # pairs from each pool, or rows of each label
    keys: dict[str, Any] = {}  # of the task with `file` that reads the same rows
    rows: int
    classes: int = 2
    vectors: int | None = None  # where they are not one a row
    tokens: int = 0  # an estimate
    warnings: list[str] = []

    @property
    def files(self) -> list[PinnedFile]:
        return [file for pool in self.pools for file in pool]

    def fingerprint(self, with_labels: bool = True) -> str:
        checksums = [[file.sha256 for file in pool] for pool in self.pools]
        keys = {key: value for key, value in self.keys.items() if with_labels or key != "label"}
        return fingerprint(self.kind, STAGE_VERSIONS["task"], checksums, keys or self.sample)

    def build(self, paths: Mapping[str, Path]) -> TaskRows:
        if self.kind == "file":
            from probesweep.tasks.files import read_task_file

            spec = FileTask(name="built-in", **self.keys)
            return read_task_file(spec, {split: paths[path] for split, path in spec.files.items()})
        if self.kind == "humor":
            return _humor(paths[self.files[0].path], self.sample or 0)
        if self.kind == "zorro":
            lines = paths[self.files[0].path].read_text(encoding="utf-8").splitlines()
            return from_pairs(list(zip(lines[1::2], lines[::2], strict=True)))
        pairs = []
        for number, pool in enumerate(self.pools):
            records = [json.loads(line) for file in pool for line in paths[file.path].read_bytes().splitlines()]
            chosen = sample(range(len(records)), self.sample or len(records), salt=str(number))
            pairs += [(records[index]["sentence_good"], records[index]["sentence_bad"]) for index in chosen]
        return from_pairs(pairs)


def _humor(path: Path, per_class: int) -> TaskRows:
    with path.open(encoding="utf-8", newline="") as stream:
        records = list(csv.DictReader(stream))
    labels = [int(record["humor"] == "True") for record in records]
    chosen = sorted(
        index
        for label in (0, 1)
        for index in sample((i for i, other in enumerate(labels) if other == label), per_class, str(label))
    )
    return TaskRows(
        texts=[records[index]["text"] for index in chosen],
        labels=[labels[index] for index in chosen],
        classes=["not funny", "funny"],
        groups=list(range(len(chosen))),
    )


@cache
def catalogue() -> dict[str, Any]:
    content: dict[str, Any] = yaml.safe_load((RESOURCES / "tasks.yaml").read_bytes())
    return content


@cache
def _paradigms() -> dict[str, dict[str, str]]:
    with (RESOURCES / "blimp.tsv").open(encoding="utf-8", newline="") as stream:
        return {row["paradigm"]: row for row in csv.DictReader(stream, delimiter="\t")}


def _blimp_names() -> set[str]:
    return {name for row in _paradigms().values() for name in (row["paradigm"], row["phenomenon"])}


def _blimp_recipe(pools: Sequence[Sequence[str]], pairs: int | None = None) -> Recipe:
    source = catalogue()["sources"]["blimp"]

    def pinned(paradigm: str) -> PinnedFile:
        url = source["url"].format(paradigm=paradigm)
        return PinnedFile(path=f"blimp/{paradigm}.jsonl", url=url, sha256=_paradigms()[paradigm]["sha256"])

    rows = 2 * sum(pairs or source["pairs"] * len(pool) for pool in pools)
    files = [[pinned(name) for name in pool] for pool in pools]
    return Recipe(kind="blimp", pools=files, sample=pairs, rows=rows, tokens=rows * source["tokens_per_row"])


def blimp_recipe(names: Sequence[str]) -> Recipe:
    """All pairs of the named paradigms and phenomena, whatever the order of the names."""
    for name in names:
        if name not in _blimp_names():
            raise ProbesweepError(f"BLiMP has no paradigm or phenomenon '{name}'. {suggestion(name, _blimp_names())}")
    chosen = [name for name, row in _paradigms().items() if name in names or row["phenomenon"] in names]
    return _blimp_recipe([sorted(chosen)])


def _pinned(source: str, name: str) -> PinnedFile:
    entry = catalogue()["sources"][source]
    return PinnedFile(path=f"{source}/{name}", url=entry["url"] + name, sha256=entry["sha256"][name])


def _zorro_files() -> dict[str, str]:
    """By the name of the file, with hyphens or underscores, and by the paradigm alone where that is unique."""
    stems = {name.removesuffix(".txt"): name for name in catalogue()["sources"]["zorro"]["sha256"]}
    short = Counter(stem.rpartition("-")[2] for stem in stems)
    names = {stem: [stem, stem.replace("-", "_"), stem.rpartition("-")[2]] for stem in stems}
    return {f"zorro_{name}": file for stem, file in stems.items() for name in names[stem] if short[name] < 2}


def _file_recipe(task: dict[str, Any], part: str | None) -> Recipe:
    names = task["file"][part] if part else task["file"]
    if isinstance(names, str):
        files = [_pinned(task["source"], names)]
        written: str | dict[str, str] = files[0].path
    else:
        files = [_pinned(task["source"], name) for name in names.values()]
        written = {split: file.path for split, file in zip(names, files, strict=True)}
    keys = {"file": written, **task["keys"]}
    return Recipe(kind="file", pools=[files], keys=keys, warnings=task.get("warnings", []), **task[part or "whole"])


def named_recipe(name: str, part: str | None = None) -> Recipe:
    sources, blimp_tasks, file_tasks = (catalogue()[key] for key in ("sources", "blimp_tasks", "file_tasks"))
    known = {*blimp_tasks, *file_tasks, "humor", *ASAP_SETS, *_blimp_names(), *_zorro_files()}
    if name not in known:
        cure = suggestion(name, known)
        raise ProbesweepError(f"There is no built-in task '{name}'. {cure} Your own task needs a `file`.")
    if part and part not in file_tasks.get(name, {}):
        raise ProbesweepError(f"'{name}' has no parts. Remove `part`.")
    if name in file_tasks:
        return _file_recipe(file_tasks[name], part)
    if name in blimp_tasks:
        return _blimp_recipe(blimp_tasks[name]["pools"], blimp_tasks[name].get("pairs"))
    if name == "humor":
        per_class, file = sources["humor"]["rows_per_class"], PinnedFile(**sources["humor"])
        tokens = 2 * per_class * sources["humor"]["tokens_per_row"]
        return Recipe(kind="humor", pools=[[file]], sample=per_class, rows=2 * per_class, tokens=tokens)
    if name in _zorro_files():
        rows = 2 * sources["zorro"]["pairs"]
        file = _pinned("zorro", _zorro_files()[name])
        return Recipe(kind="zorro", pools=[[file]], rows=rows, tokens=rows * sources["zorro"]["tokens_per_row"])
    return blimp_recipe([name])
