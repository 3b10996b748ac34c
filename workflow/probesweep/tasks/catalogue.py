"""The built-in tasks: which pinned files each needs, and how its rows come from them."""

import csv
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel

from probesweep.assets import RESOURCES
from probesweep.errors import ProbesweepError, suggestion
from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.tasks.rows import TaskRows, from_pairs, sample

ASAP_SETS = {f"asap_{number}": number for number in range(1, 11)}


class PinnedFile(BaseModel, frozen=True):
    path: str  # within the data folder
    url: str
    sha256: str


class Recipe(BaseModel, frozen=True):
    """A task whose rows are settled before its files are at hand."""

    kind: Literal["blimp", "humor"]
    pools: list[list[PinnedFile]]
    sample: int | None  # pairs from each pool, or rows of each label
    rows: int

    @property
    def files(self) -> list[PinnedFile]:
        return [file for pool in self.pools for file in pool]

    def fingerprint(self) -> str:
        checksums = [[file.sha256 for file in pool] for pool in self.pools]
        return fingerprint(self.kind, STAGE_VERSIONS["task"], checksums, self.sample)

    def build(self, paths: Mapping[str, Path]) -> TaskRows:
        if self.kind == "humor":
            return _humor(paths[self.files[0].path], self.sample or 0)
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
    return Recipe(kind="blimp", pools=[[pinned(name) for name in pool] for pool in pools], sample=pairs, rows=rows)


def blimp_recipe(names: Sequence[str]) -> Recipe:
    """All pairs of the named paradigms and phenomena, whatever the order of the names."""
    for name in names:
        if name not in _blimp_names():
            raise ProbesweepError(f"BLiMP has no paradigm or phenomenon '{name}'. {suggestion(name, _blimp_names())}")
    chosen = [name for name, row in _paradigms().items() if name in names or row["phenomenon"] in names]
    return _blimp_recipe([sorted(chosen)])


def named_recipe(name: str) -> Recipe:
    tasks = catalogue()["blimp_tasks"]
    if name in tasks:
        return _blimp_recipe(tasks[name]["pools"], tasks[name].get("pairs"))
    if name == "humor":
        source = catalogue()["sources"]["humor"]
        per_class = source["rows_per_class"]
        return Recipe(kind="humor", pools=[[PinnedFile(**source)]], sample=per_class, rows=2 * per_class)
    if name in _blimp_names():
        return blimp_recipe([name])
    cure = suggestion(name, {*tasks, "humor", *ASAP_SETS, *_blimp_names()})
    raise ProbesweepError(f"There is no built-in task '{name}'. {cure} Your own task needs a `file`.")
