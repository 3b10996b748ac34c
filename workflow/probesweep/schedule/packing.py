"""Packing the missing work into jobs that are worth a wait in the queue, and that fit on the disk."""

import math
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from probesweep.errors import DiskLimitError
from probesweep.models.checkpoint import Checkpoint
from probesweep.products.layer_product import LayerProduct, group_by_vectors
from probesweep.products.product import DISK_BYTES_PER_SECOND, Product
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.schedule.missing import MissingWork
from probesweep.store.layout import Store, size_in_words, size_of

T = TypeVar("T")

# Work is cut into the fewest equal jobs that stay under this time.
LONGEST_JOB_SECONDS = 30 * 60
SHORTEST_SPLIT_SECONDS = 10  # below it, a second job's start-up costs more than it saves
LOAD_SECONDS = 1  # to build a model, besides reading its weights
PROBE_THREADS = 2
MAX_TEMPORARY_BYTES = 100 * 10**9  # unless the study sets `max_disk`
# One batch can be downloaded, one extracted and one probed at the same time.
MIN_LANES = 3


def are_local(cores: int) -> bool:
    """A run that is given more cores than this machine has must be meant for a cluster."""
    return cores <= (os.cpu_count() or 1)


def split_evenly(items: Sequence[T], cost: Callable[[T], float], max_cost: float, max_items: int) -> list[list[T]]:
    """Consecutive parts of about equal cost."""
    costs = [cost(item) for item in items]
    total = sum(costs)
    count = max(math.ceil(total / max_cost), math.ceil(len(items) / max_items), 1)
    parts: list[list[T]] = [[]]
    cost_so_far = 0.0
    next_cut = 1  # the part ends at the share next_cut / count of the total
    for item, item_cost in zip(items, costs, strict=True):
        is_past_the_cut = cost_so_far + item_cost / 2 > total * next_cut / count
        if parts[-1] and (is_past_the_cut or len(parts[-1]) == max_items):
            parts.append([])
            next_cut = max(next_cut + 1, math.ceil(cost_so_far * count / (total or 1)))
        parts[-1].append(item)
        cost_so_far += item_cost
    return parts


@dataclass
class WeightsWork:
    """The missing work on one set of weights, which are downloaded once for all of it."""

    checkpoint: Checkpoint | None  # the first with these weights; None for the bag of words
    downloads: list[Product] = field(default_factory=list)
    extractions: list[Product] = field(default_factory=list)
    cells: list[LayerProduct] = field(default_factory=list)
    download_seconds: float = 0
    download_bytes: int = 0
    extract_seconds: float = 0
    probe_seconds: float = 0
    kept_bytes: int = 0
    temporary_bytes: int = 0

    def estimate(self, store: Store) -> None:
        if self.downloads:
            # The checkpoints share their files, so only one of the downloads has work to do.
            cost = max(download.cost(store) for download in self.downloads)
            self.download_seconds = cost.seconds
            self.download_bytes = cost.kept_bytes + cost.temporary_bytes
            self.kept_bytes += cost.kept_bytes
            self.temporary_bytes += cost.temporary_bytes
        for checkpoint in {product.checkpoint for product in self.extractions}:
            assert checkpoint
            self.extract_seconds += LOAD_SECONDS + 4 * checkpoint.encoder.parameters / DISK_BYTES_PER_SECOND
        for product in self.extractions:
            cost = product.cost(store)
            self.extract_seconds += cost.seconds
            self.kept_bytes += cost.kept_bytes
            self.temporary_bytes += cost.temporary_bytes
        for product in self.cells:
            cost = product.cost(store)
            self.probe_seconds += cost.seconds
            self.kept_bytes += cost.kept_bytes


def _work_by_weights(resolved: ResolvedStudy, missing: MissingWork) -> list[WeightsWork]:
    by_weights: dict[str | None, WeightsWork] = {}

    def work_on(checkpoint: Checkpoint | None) -> WeightsWork:
        key = checkpoint.encoder.weights.key if checkpoint else None
        if key not in by_weights:
            by_weights[key] = WeightsWork(checkpoint)
        return by_weights[key]

    for product in missing.products:
        if product.rule == "download":
            work_on(product.checkpoint).downloads.append(product)
        elif product.rule == "extract":
            work_on(product.checkpoint).extractions.append(product)
        elif isinstance(product, LayerProduct):
            # Cells go with the checkpoint that makes their vectors, which two models can share.
            checkpoint = resolved.products[product.vectors.key].checkpoint if product.vectors else None
            work_on(checkpoint).cells.append(product)
    # An interrupted run may have left temporary vectors, which take room until they are probed.
    for key, files in missing.stored.items():
        product = resolved.products[key]
        if files[0] in product.temporary_paths(resolved.store):
            work_on(product.checkpoint).temporary_bytes += size_of(files[0])
    for work in by_weights.values():
        work.estimate(resolved.store)
    return list(by_weights.values())


class Packing:
    """A batch is the work of one `download` job, one `extract` job and their `probe` jobs.

    Batches that need temporary space run in lanes: a batch starts once the one before it in its lane has left the disk.
    """

    def __init__(self, resolved: ResolvedStudy, missing: MissingWork, cores: int | None) -> None:
        self.study = resolved.study
        self.store = resolved.store
        self.work = _work_by_weights(resolved, missing)
        self.kept_bytes = sum(work.kept_bytes for work in self.work)
        nearest_folder = next(filter(Path.exists, [self.store.root, *self.store.root.parents]))
        self.free_bytes = shutil.disk_usage(nearest_folder).free
        self.room = self._room_for_temporary_files()
        self.batches = list(self._batches())
        self.lanes, self.peak_temporary_bytes = self._lanes()

        self._probe_job_seconds = LONGEST_JOB_SECONDS * PROBE_THREADS
        # On this machine, small jobs keep all cores busy. On a cluster, each would wait in the queue.
        if cores and are_local(cores):
            share = sum(work.probe_seconds for work in self.work) / math.ceil(cores / PROBE_THREADS)
            self._probe_job_seconds = min(self._probe_job_seconds, math.ceil(max(share, SHORTEST_SPLIT_SECONDS)))

    def _room_for_temporary_files(self) -> int:
        max_disk = self.study.max_disk
        if not max_disk or not self.work:
            spare = self.free_bytes - self.kept_bytes
            # No packing saves a study that cannot fit. `plan` warns of that.
            return min(MAX_TEMPORARY_BYTES, spare // 2) if spare > 0 else MAX_TEMPORARY_BYTES
        room = max_disk - self.kept_bytes - size_of(self.store.root) + size_of(self.store.transient)
        shortfall = max(work.temporary_bytes for work in self.work) - room
        if shortfall > 0:
            cure = "set `keep_embeddings: false`, " if self.study.keep_embeddings else ""
            raise DiskLimitError(
                f"max_disk: the store would hold {size_in_words(max_disk + shortfall)} at its peak, even with "
                f"one checkpoint at a time. Raise `max_disk`, {cure}or free space with `probesweep clean`."
            )
        return room

    def _batches(self) -> Iterator[list[WeightsWork]]:
        per_job = self.study.checkpoints_per_job
        max_on_disk = self.study.max_checkpoints_on_disk
        exceeds_room = sum(work.temporary_bytes for work in self.work) > self.room
        exceeds_count = max_on_disk and sum(work.temporary_bytes > 0 for work in self.work) > max_on_disk

        def turn(work: WeightsWork) -> tuple[bool, bool]:
            """Work that needs no extraction goes first, since its vectors may be taking up temporary space."""
            return bool(work.extractions), not work.temporary_bytes

        def kind(work: WeightsWork) -> object:
            """Only work of one kind shares a batch. With `auto`, that includes different models of one shape."""
            if work.checkpoint is None:
                return None
            encoder = work.checkpoint.encoder
            return turn(work), encoder.shape, encoder.gpus, per_job == "auto" or work.checkpoint.model

        for _, group in groupby(sorted(self.work, key=turn), kind):
            alike = list(group)
            size, lanes = (len(alike), MIN_LANES) if per_job == "auto" else (per_job, 1)
            largest = max(work.temporary_bytes for work in alike)
            if largest and exceeds_room:
                size = min(size, self.room // lanes // largest)
            if largest and max_on_disk and exceeds_count:
                size = min(size, max_on_disk // lanes)
            size = max(size, 1)
            if per_job == "auto":
                yield from split_evenly(alike, lambda work: work.extract_seconds, LONGEST_JOB_SECONDS, size)
            else:
                for start in range(0, len(alike), size):
                    yield alike[start : start + size]

    def _lanes(self) -> tuple[int, int]:
        """How many batches fit on the disk at once, even if they are the largest, and the bytes that they take."""
        sizes = [sum(work.temporary_bytes for work in batch) for batch in self.batches]
        counts = [sum(work.temporary_bytes > 0 for work in batch) for batch in self.batches]
        max_on_disk = self.study.max_checkpoints_on_disk or math.inf
        lanes = 0
        peak_bytes = 0
        on_disk = 0
        for size, count in zip(sorted(sizes, reverse=True), sorted(counts, reverse=True), strict=True):
            on_disk += count
            if lanes and size and (on_disk > max_on_disk or peak_bytes + size > self.room):
                break
            peak_bytes += size
            lanes += 1
        return lanes, peak_bytes

    def probe_jobs(self, batch: list[WeightsWork]) -> Iterator[list[LayerProduct]]:
        """A number in `checkpoints_per_job` gives a job for each task, and one in `layers_per_job` for each range."""
        per_task = self.study.checkpoints_per_job != "auto"
        layers_per_job = self.study.layers_per_job

        def seconds(cells: list[LayerProduct]) -> float:
            return sum(product.cost(self.store).seconds for product in cells)

        # Cells that read the same vectors stay together, so that a job reads those once.
        groups: dict[tuple[str, int], list[list[LayerProduct]]] = defaultdict(list)
        for work in batch:
            for cells in group_by_vectors(work.cells):
                task = cells[0].task.name if per_task else ""
                if layers_per_job != "all":
                    for index, part in _split_by_layer(cells, layers_per_job):
                        groups[task, index].append(part)
                elif not per_task and seconds(cells) > self._probe_job_seconds:
                    groups[task, 0] += [part for _, part in _split_by_layer(cells, 1)]
                else:
                    groups[task, 0].append(cells)
        for group in groups.values():
            jobs = [group] if per_task else split_evenly(group, seconds, self._probe_job_seconds, len(group))
            for job in jobs:
                yield _merged(job)


def _split_by_layer(cells: list[LayerProduct], size: int) -> Iterator[tuple[int, list[LayerProduct]]]:
    """Ranges of `size` layers, each with its position among the ranges."""
    layers = sorted({layer for product in cells for layer in product.layers})
    for start in range(0, len(layers), size):
        part = []
        for product in cells:
            own = [layer for layer in layers[start : start + size] if layer in product.layers]
            if own:
                part.append(product.with_layers(own))
        yield start, part


def _merged(parts: list[list[LayerProduct]]) -> list[LayerProduct]:
    """Joins the layers of a result that ended up in one job, so that they are stored in one file."""
    by_key: dict[str, LayerProduct] = {}
    for part in parts:
        for product in part:
            earlier = by_key.get(product.key)
            by_key[product.key] = earlier.merged_with(product) if earlier else product
    return list(by_key.values())
