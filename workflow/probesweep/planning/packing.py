"""Packing the missing work into batches that are worth a wait in the queue and that fit on the disk."""

import math
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from probesweep.errors import ProbesweepError
from probesweep.planning import costs
from probesweep.planning.missing import Lack, Probing
from probesweep.store.cleaning import size_in_words, size_of
from probesweep.store.resolved import ResolvedStudy

T = TypeVar("T")

# Work is cut into the fewest equal jobs that stay under this, so each takes over half of it.
LONGEST_JOB_SECONDS = 30 * 60
SHORTEST_SPLIT_SECONDS = 10  # below it, a second job's start-up costs more than it saves
PROBE_THREADS = 2
TRANSIENT_BYTES = 100 * 10**9  # at most, without `max_disk`
# One batch is downloaded, one extracted and one probed at the same time.
FEWEST_LANES = 3


def split_evenly(items: Sequence[T], cost: Callable[[T], float], most: float, longest: int) -> list[list[T]]:
    """Consecutive runs of about equal cost, each of at most `longest` items."""
    weights = list(map(cost, items))
    total = sum(weights)
    count = max(math.ceil(total / most), math.ceil(len(items) / longest), 1)
    runs: list[list[T]] = [[]]
    done, cuts = 0.0, 1
    for item, weight in zip(items, weights, strict=True):
        if runs[-1] and (len(runs[-1]) == longest or done + weight / 2 > total * cuts / count):
            runs.append([])
            cuts = max(cuts + 1, math.ceil(done * count / (total or 1)))
        runs[-1].append(item)
        done += weight
    return runs


@dataclass(slots=True)
class Load:
    """Checkpoints with the same weights, which are on disk once for all of them."""

    lacks: list[Lack]
    seconds: float = 0
    weight_bytes: int = 0
    vector_bytes: int = 0
    transient_bytes: int = 0

    @property
    def model(self) -> str:
        return first.model if (first := self.lacks[0].checkpoint) else ""

    @property
    def kind(self) -> tuple[bool, bool, object]:
        """Only loads of one kind share a batch."""
        first = self.lacks[0].checkpoint
        return self.seconds > 0, not self.transient_bytes, first and first.encoder.shape


def _loads(resolved: ResolvedStudy, lacks: list[Lack]) -> Iterator[Load]:
    store, by_weights = resolved.store, defaultdict(list)
    for lack in lacks:
        by_weights[lack.checkpoint and lack.checkpoint.encoder.weights.key].append(lack)
    kept_weights = {path.name for path in store.root.glob("weights/*")}
    for load in map(Load, by_weights.values()):
        for lack in load.lacks:
            if (checkpoint := lack.checkpoint) and lack.needs_weights:
                shape = checkpoint.encoder.shape
                load.seconds += costs.extract_seconds(shape, lack.embed, lack.score_pairs)
                load.vector_bytes += costs.vector_bytes(shape, sum(task.n_vectors for task in lack.embed))
                if checkpoint.encoder.weights.key not in kept_weights:
                    load.weight_bytes = costs.download_bytes(checkpoint)
        left = {p.stored for lack in load.lacks for p in lack.probings if p.stored}
        load.transient_bytes = sum(path.stat().st_size for path in left if path.is_relative_to(store.transient))
        load.transient_bytes += 0 if store.keep_weights else load.weight_bytes
        load.transient_bytes += 0 if store.keep_embeddings else load.vector_bytes
        yield load


class Packing:
    """Batches of loads, in lanes: a batch starts only once the one before it in its lane has left the disk."""

    def __init__(self, resolved: ResolvedStudy, lacks: list[Lack], cores: int | None) -> None:
        self.study, store = resolved.study, resolved.store
        self.loads = list(_loads(resolved, lacks))
        probings = [probing for lack in lacks for probing in lack.probings]
        self.cell_bytes = sum(p.prices[m].disk_bytes * len(layers) for p in probings for m, layers in p.layers.items())
        self.kept_bytes = self.cell_bytes + sum(
            store.keep_weights * load.weight_bytes + store.keep_embeddings * load.vector_bytes for load in self.loads
        )
        self.free_bytes = shutil.disk_usage(next(filter(Path.exists, [store.root, *store.root.parents]))).free
        # No packing saves a study that cannot fit; `plan` warns of it.
        spare = self.free_bytes - self.kept_bytes
        self.room = min(TRANSIENT_BYTES, spare // 2) if spare > 0 else TRANSIENT_BYTES
        if self.study.max_disk and lacks:
            self.room = self.study.max_disk - self.kept_bytes - size_of(store.root) + size_of(store.transient)
            self._refuse_too_little_room()
        self.batches = list(self._batches())
        self.lanes = self._lanes()
        self._probe_seconds = LONGEST_JOB_SECONDS * PROBE_THREADS
        # More cores than this machine has are a cluster's, where every job waits in a queue.
        if cores and cores <= (os.cpu_count() or 1):
            share = sum(probing.seconds for probing in probings) / math.ceil(cores / PROBE_THREADS)
            self._probe_seconds = min(self._probe_seconds, math.ceil(max(share, SHORTEST_SPLIT_SECONDS)))

    def _refuse_too_little_room(self) -> None:
        if (short := max(load.transient_bytes for load in self.loads) - self.room) > 0:
            assert self.study.max_disk
            cure = "set `keep_embeddings: false`, " if self.study.keep_embeddings else ""
            raise ProbesweepError(
                f"max_disk: the store would hold {size_in_words(self.study.max_disk + short)} at its peak, even with "
                f"one checkpoint at a time. Raise `max_disk`, {cure}or free space with `probesweep clean`."
            )

    def _batches(self) -> Iterator[list[Load]]:
        asked, cap = self.study.checkpoints_per_job, self.study.max_checkpoints_on_disk
        crowded = sum(load.transient_bytes for load in self.loads) > self.room
        capped = cap and sum(load.transient_bytes > 0 for load in self.loads) > cap
        # What needs no extraction goes first: it may be holding a place on the disk since an interrupted run.
        in_order = sorted(self.loads, key=lambda load: load.kind[:2])
        # `auto` lets models of one shape share a job.
        by_kind = groupby(in_order, lambda load: (load.kind, asked == "auto" or load.model))
        for loads in (list(group) for _, group in by_kind):
            longest, lanes = (len(loads), FEWEST_LANES) if asked == "auto" else (asked, 1)
            if largest := max(load.transient_bytes for load in loads):
                longest = min(longest, self.room // lanes // largest) if crowded else longest
                longest = min(longest, cap // lanes) if cap and capped else longest
            longest = max(longest, 1)
            if asked == "auto":
                yield from split_evenly(loads, attrgetter("seconds"), LONGEST_JOB_SECONDS, longest)
            else:
                yield from (loads[start : start + longest] for start in range(0, len(loads), longest))

    def _lanes(self) -> int:
        """As many batches as fit at once, even if they are the largest."""
        sizes = sorted((sum(load.transient_bytes for load in batch) for batch in self.batches), reverse=True)
        counts = sorted((sum(load.transient_bytes > 0 for load in batch) for batch in self.batches), reverse=True)
        self.peak_transient_bytes, lanes, held = 0, 0, 0
        for size, count in zip(sizes, counts, strict=True):
            held += count
            too_many = held > (self.study.max_checkpoints_on_disk or held)
            if lanes and size and (too_many or self.peak_transient_bytes + size > self.room):
                break
            self.peak_transient_bytes, lanes = self.peak_transient_bytes + size, lanes + 1
        return lanes

    def probe_jobs(self, batch: list[Load]) -> Iterator[list[Probing]]:
        """A number of checkpoints gives a job for each task, and a number of layers one for each run of layers."""
        by_hand, size = self.study.checkpoints_per_job != "auto", self.study.layers_per_job
        groups: dict[tuple[str, int], list[Probing]] = defaultdict(list)
        for probing in (probing for load in batch for lack in load.lacks for probing in lack.probings):
            task, layers = probing.wanted.task.name if by_hand else "", probing.wanted.layers
            if size == "all" and (by_hand or probing.seconds <= self._probe_seconds):
                groups[task, 0].append(probing)
                continue
            step = 1 if size == "all" else size
            for start in range(0, len(layers), step):
                chunk = set(layers[start : start + step])
                if kept := {m: sorted(some) for m, own in probing.layers.items() if (some := chunk.intersection(own))}:
                    groups[task, 0 if size == "all" else start].append(replace(probing, layers=kept))
        for group in groups.values():
            yield from (
                [group] if by_hand else split_evenly(group, attrgetter("seconds"), self._probe_seconds, len(group))
            )
