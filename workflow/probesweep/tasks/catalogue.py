"""The built-in tasks: which pinned files each one needs, and how its rows are built from them."""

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
from probesweep.fingerprint import fingerprint
from probesweep.study.task_specs import FileTask
from probesweep.tasks.rows import TaskRows, from_pairs, sample, sample_per_class
from probesweep.tasks.sampling import sampled

ASAP_SETS = {f"asap_{number}": number for number in range(1, 11)}
HUMOR_LABELS = ["not funny", "funny"]
SUITES = ("blimp", "causalgym", "zorro")


class PinnedFile(BaseModel, frozen=True):
    path: str  # within the data folder
    url: str
    sha256: str


class CatalogueEntry(BaseModel, frozen=True):
    """A built-in task. Its files are pinned by checksum, so its size and fingerprint need no download."""

    kind: Literal["blimp", "humor", "zorro", "file"]
    pools: list[list[PinnedFile]]  # the files; BLiMP pairs are sampled from each pool separately
    sample: int | None = None  # pairs from each pool, or rows of each class; None takes all
    keys: dict[str, Any] = {}  # for the kind "file": the study keys with which its files are read
    rows: int
    classes: int = 2
    labels: list[str] = ["bad", "good"]  # the names of the whole task's classes
    vectors: int | None = None  # set for tasks on words, where it can differ from `rows`
    tokens: int = 0  # an estimate
    warnings: list[str] = []
    # The study's keys `rows` and `rows_per_class`.
    sample_rows: int | None = None
    sample_per_class: int | None = None

    @property
    def files(self) -> list[PinnedFile]:
        return [file for pool in self.pools for file in pool]

    def fingerprint(self, version: int, with_labels: bool = True) -> str:
        checksums = [[file.sha256 for file in pool] for pool in self.pools]
        samples = [self.sample_rows, self.sample_per_class]
        # Which examples a sample holds depends on the labels.
        with_labels = with_labels or any(samples)
        keys = {key: value for key, value in self.keys.items() if with_labels or key not in ("label", "value")}
        return fingerprint(self.kind, version, checksums, keys or self.sample, *(samples if any(samples) else ()))

    def with_sample(self, rows: int | None, per_class: int | None) -> "CatalogueEntry":
        """The entry of a sample, with its estimated sizes."""
        size = rows or (per_class or 0) * self.classes
        if not size or (rows and rows >= self.rows):
            return self
        share = min(size / self.rows, 1)
        # A sample by class takes single words from many sentences.
        tokens = self.tokens if per_class and self.vectors else round(share * self.tokens)
        sizes = {"rows": size, "vectors": self.vectors and round(share * self.vectors), "tokens": tokens}
        return self.model_copy(update=sizes | {"sample_rows": rows, "sample_per_class": per_class})

    def build(self, paths: Mapping[str, Path]) -> TaskRows:
        """`paths` maps each `PinnedFile.path` to a local copy."""
        return sampled(self._read(paths), self.sample_rows, self.sample_per_class)

    def _read(self, paths: Mapping[str, Path]) -> TaskRows:
        if self.kind == "file":
            from probesweep.tasks.files import read_task_file

            spec = FileTask(name="built-in", **self.keys)
            return read_task_file(spec, {split: paths[path] for split, path in spec.files.items()})
        if self.kind == "humor":
            return _read_humor(paths[self.files[0].path], self.sample or 0)
        if self.kind == "zorro":
            return _read_zorro(paths[self.files[0].path])
        return _read_blimp([[paths[file.path] for file in pool] for pool in self.pools], self.sample)


def _read_blimp(pools: list[list[Path]], pairs_per_pool: int | None) -> TaskRows:
    pairs = []
    for number, pool in enumerate(pools):
        records = [json.loads(line) for path in pool for line in path.read_bytes().splitlines()]
        for index in sample(range(len(records)), pairs_per_pool or len(records), salt=str(number)):
            pairs.append((records[index]["sentence_good"], records[index]["sentence_bad"]))
    return from_pairs(pairs)


def _read_zorro(path: Path) -> TaskRows:
    """Each bad sentence is followed by its good one."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return from_pairs(list(zip(lines[1::2], lines[::2], strict=True)))


def _read_humor(path: Path, rows_per_class: int) -> TaskRows:
    with path.open(encoding="utf-8", newline="") as stream:
        records = list(csv.DictReader(stream))
    labels = [int(record["humor"] == "True") for record in records]
    chosen = sample_per_class(labels, rows_per_class)
    return TaskRows(
        texts=[records[index]["text"] for index in chosen],
        labels=[labels[index] for index in chosen],
        classes=HUMOR_LABELS,
        groups=list(range(len(chosen))),
    )


@cache
def catalogue() -> dict[str, Any]:
    content: dict[str, Any] = yaml.safe_load((RESOURCES / "tasks.yaml").read_bytes())
    return content


def catalogue_entry(name: str, part: str | None = None) -> CatalogueEntry:
    """The built-in task of this name. `part` selects one of its splits."""
    blimp_tasks = catalogue()["blimp_tasks"]
    file_tasks = catalogue()["file_tasks"]
    zorro_files = _zorro_files()
    known = {*blimp_tasks, *file_tasks, "humor", *ASAP_SETS, *_blimp_names(), *zorro_files, *causalgym_names()}
    if name in SUITES:
        raise ProbesweepError(f"'{name}' is a suite. Name one of its tasks, such as {suite_tasks(name)[0]}.")
    if name not in known:
        advice = suggestion(name, [*known, *SUITES])
        raise ProbesweepError(f"There is no built-in task '{name}'. {advice} Your own task needs a `file`.")
    if part and part not in file_tasks.get(name, {}):
        raise ProbesweepError(f"'{name}' has no parts. Remove `part`.")
    if name in file_tasks:
        return _file_entry(file_tasks[name], part)
    if name in blimp_tasks:
        return _pooled_blimp_entry(blimp_tasks[name]["pools"], blimp_tasks[name].get("pairs"))
    if name == "humor":
        return _humor_entry()
    if name in zorro_files:
        return _zorro_entry(zorro_files[name])
    return blimp_entry([name])


def suite_tasks(suite: str) -> list[str]:
    """The names of the built-in tasks in one of `SUITES`."""
    sources = catalogue()["sources"]
    if suite == "zorro":
        return [f"zorro_{file.removesuffix('.txt')}" for file in sources["zorro"]["sha256"]]
    if suite == "causalgym":
        return [f"causalgym_{task}" for task in sources["causalgym"]["tasks"]]
    return list(_blimp_paradigms())


def causalgym_names() -> dict[str, str]:
    """From each built-in name to CausalGym's own. An underscore may stand for a hyphen."""
    names = {}
    for task in catalogue()["sources"]["causalgym"]["tasks"]:
        names[f"causalgym_{task}"] = names[f"causalgym_{task.replace('-', '_')}"] = task
    return names


def blimp_entry(names: Sequence[str]) -> CatalogueEntry:
    """All pairs of the named BLiMP paradigms and phenomena, whatever the order of the names."""
    for name in names:
        if name not in _blimp_names():
            raise ProbesweepError(f"BLiMP has no paradigm or phenomenon '{name}'. {suggestion(name, _blimp_names())}")
    chosen = [name for name, row in _blimp_paradigms().items() if name in names or row["phenomenon"] in names]
    return _pooled_blimp_entry([sorted(chosen)])


@cache
def _blimp_paradigms() -> dict[str, dict[str, str]]:
    with (RESOURCES / "blimp.tsv").open(encoding="utf-8", newline="") as stream:
        return {row["paradigm"]: row for row in csv.DictReader(stream, delimiter="\t")}


def _blimp_names() -> set[str]:
    return {name for row in _blimp_paradigms().values() for name in (row["paradigm"], row["phenomenon"])}


def _pooled_blimp_entry(pools: Sequence[Sequence[str]], pairs_per_pool: int | None = None) -> CatalogueEntry:
    source = catalogue()["sources"]["blimp"]

    def pinned(paradigm: str) -> PinnedFile:
        url = source["url"].format(paradigm=paradigm)
        return PinnedFile(path=f"blimp/{paradigm}.jsonl", url=url, sha256=_blimp_paradigms()[paradigm]["sha256"])

    files = [[pinned(paradigm) for paradigm in pool] for pool in pools]
    rows = 2 * sum(pairs_per_pool or source["pairs"] * len(pool) for pool in pools)
    tokens = rows * source["tokens_per_row"]
    return CatalogueEntry(kind="blimp", pools=files, sample=pairs_per_pool, rows=rows, tokens=tokens)


def _pinned_file(source_name: str, file_name: str) -> PinnedFile:
    source = catalogue()["sources"][source_name]
    url = source["url"] + file_name
    return PinnedFile(
        path=f"{source.get('folder', source_name)}/{file_name}", url=url, sha256=source["sha256"][file_name]
    )


def _zorro_files() -> dict[str, str]:
    """The file of each Zorro task name.

    A file is named PHENOMENON-PARADIGM.txt. Its task has that name with a hyphen or an underscore, and also the
    paradigm's name alone if no other file shares it.
    """
    file_of_stem = {file.removesuffix(".txt"): file for file in catalogue()["sources"]["zorro"]["sha256"]}
    paradigm_counts = Counter(stem.rpartition("-")[2] for stem in file_of_stem)
    files = {}
    for stem, file in file_of_stem.items():
        for name in (stem, stem.replace("-", "_"), stem.rpartition("-")[2]):
            if paradigm_counts[name] < 2:
                files[f"zorro_{name}"] = file
    return files


def _zorro_entry(file_name: str) -> CatalogueEntry:
    source = catalogue()["sources"]["zorro"]
    file = _pinned_file("zorro", file_name)
    rows = 2 * source["pairs"]
    return CatalogueEntry(kind="zorro", pools=[[file]], rows=rows, tokens=rows * source["tokens_per_row"])


def _humor_entry() -> CatalogueEntry:
    source = catalogue()["sources"]["humor"]
    per_class = source["rows_per_class"]
    rows = 2 * per_class
    tokens = rows * source["tokens_per_row"]
    pools = [[PinnedFile(**source)]]
    return CatalogueEntry(kind="humor", pools=pools, sample=per_class, rows=rows, labels=HUMOR_LABELS, tokens=tokens)


def _file_entry(task: dict[str, Any], part: str | None) -> CatalogueEntry:
    names = task["file"][part] if part else task["file"]  # one file, or one for each split
    if isinstance(names, str):
        files = [_pinned_file(task["source"], names)]
        paths: str | dict[str, str] = files[0].path
    else:
        files = [_pinned_file(task["source"], name) for name in names.values()]
        paths = {split: file.path for split, file in zip(names, files, strict=True)}
    keys = {"file": paths, **task["keys"]}
    facts = {"labels": task["labels"], "warnings": task.get("warnings", []), **task[part or "whole"]}
    return CatalogueEntry(kind="file", pools=[files], keys=keys, **facts)
