"""From the missing work to jobs, each with what it waits for and what it requests from the cluster."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from probesweep.fingerprint import fingerprint
from probesweep.models.memory import host_bytes
from probesweep.products.layer_product import LayerProduct
from probesweep.products.product import CPU_FLOPS, MB, Product, StandaloneProduct
from probesweep.products.trained_model import TrainedModel
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.results.file_names import table_files
from probesweep.schedule.graph import Graph, Job
from probesweep.schedule.missing import MissingWork
from probesweep.schedule.packing import PROBE_THREADS, Packing, WeightsWork
from probesweep.store.layout import slug

STATE = Path(".snakemake/probesweep")
EXTRACT_THREADS = 16

# These three have the rules that run on a cluster's nodes.
START_SECONDS = {"extract": 20, "probe": 8, "tokenize": 20, "train": 20}  # for Snakemake and the imports
# A cluster job holds two Snakemake processes, and a GPU job also CUDA's libraries.
BASE_MB = {"extract": 4400, "probe": 1100, "tokenize": 4000, "train": 4400}
# Requests leave room for a slower node, but less where the node has a GPU.
TIME_MARGIN = {"extract": 2, "probe": 3, "tokenize": 3, "train": 2}
SPARE_MINUTES = 5


class Plan:
    def __init__(self, resolved: ResolvedStudy, cores: int | None = None, forced_rules: Collection[str] = ()) -> None:
        self.resolved = resolved
        self.store = resolved.store
        self.cores = cores
        self.missing = MissingWork(resolved, forced_rules)
        self.packing = Packing(resolved, self.missing, cores)
        self.graph = _graph_without_jobs(resolved)
        self.work: dict[str, Sequence[Product]] = {}  # what each job computes, by the job's key
        self._made_by: dict[str, str] = {}  # the output of the job that computes each result, by the result's key
        self._task_outputs: list[str] = []
        self._add_standalone_jobs()
        self._add_batches()

    @property
    def jobs(self) -> list[Job]:
        return list(self.graph.jobs.values())

    def _add(self, job: Job, products: Sequence[Product]) -> str:
        """Returns the job's output."""
        input_keys = dict.fromkeys(needed.key for product in products for needed in product.inputs)
        job.inputs = list(dict.fromkeys(self._made_by[key] for key in input_keys if key in self._made_by))
        # Every job waits for the tasks' files, so that a missing one stops the run before it costs anything.
        job.waits_for = [*self._task_outputs, *job.waits_for]
        job.seconds += START_SECONDS.get(job.rule, 0)
        job.minutes = SPARE_MINUTES + math.ceil(TIME_MARGIN.get(job.rule, 1) * job.seconds / 60)
        job.mem_mb += BASE_MB.get(job.rule, 0)
        self.graph.jobs[job.key] = job
        self.work[job.key] = products

        output = self.graph.output(job)
        for product in products:
            self._made_by[product.key] = output
        # A forced result that forces nothing else would be in no job's inputs, and so would never be made.
        if any(product.table_names() or not product.forces_dependents for product in products):
            self.graph.table_inputs.append(output)
        return output

    def _add_standalone_jobs(self) -> None:
        by_job: dict[tuple[str, str], list[Product]] = defaultdict(list)
        for product in self.missing.products:
            # Checkpoints are downloaded in batches.
            if isinstance(product, StandaloneProduct) and product.rule != "download":
                by_job[product.rule, product.job_name].append(product)
        for (rule, name), products in by_job.items():
            costs = [product.cost(self.store) for product in products]
            job = Job(rule, slug(name), seconds=sum(cost.seconds for cost in costs))
            job.mem_mb = max(cost.memory_bytes for cost in costs) // MB
            if isinstance(products[0], TrainedModel):
                run = products[0].run
                job.threads = run.recipe.threads
                job.gpus = run.teacher.encoder.gpus if run.teacher else 1
            output = self._add(job, products)
            if rule == "task":
                self._task_outputs.append(output)

    def _add_batches(self) -> None:
        # Each lane has the outputs that show that its last batch has left the disk.
        lanes: list[list[str]] = [[] for _ in range(self.packing.lanes)]
        for batch in self.packing.batches:
            takes_room = any(work.temporary_bytes for work in batch)
            earlier = lanes.pop(0) if takes_room else []
            extracted = self._add_extraction(batch, earlier) if batch[0].extractions else []
            probed = [self._add_probe_job(cells) for cells in self.packing.probe_jobs(batch)]
            if not takes_room:
                continue
            if not extracted:
                lanes.append(earlier + probed)
            elif self.store.keep_embeddings:
                lanes.append(extracted)
            else:
                lanes.append(extracted + probed)

    def _add_extraction(self, batch: list[WeightsWork], earlier: list[str]) -> list[str]:
        downloads = [product for work in batch for product in work.downloads]
        products = [product for work in batch for product in work.extractions]
        name = _checkpoint_range(products)
        if downloads:
            seconds = sum(work.download_seconds for work in batch)
            self._add(Job("download", name, waits_for=earlier, seconds=seconds), downloads)

        job = Job("extract", name, waits_for=earlier, seconds=sum(work.extract_seconds for work in batch))
        costs = [product.cost(self.store) for product in products]
        encoders = [product.checkpoint.encoder for product in products if product.checkpoint]
        job.gpus = max(encoder.gpus for encoder in encoders)
        job.mem_mb = (max(map(host_bytes, encoders)) + max(cost.memory_bytes for cost in costs)) // MB
        # A tiny model's job is nearly all start-up, which uses one core.
        if sum(cost.flops for cost in costs) / CPU_FLOPS > START_SECONDS["extract"] / 2:
            job.threads = EXTRACT_THREADS
        return [self._add(job, products)]

    def _add_probe_job(self, cells: list[LayerProduct]) -> str:
        first, last = cells[0], cells[-1]
        layers = {layer for product in cells for layer in product.layers}
        tasks = _range(first.task.name, last.task.name)
        name = f"{_checkpoint_range(cells)}/{tasks}/{_range(min(layers), max(layers))}"
        # Jobs that divide one checkpoint's layers among them can have the same range.
        while f"probe/{name}" in self.graph.jobs:
            name += "~"
        job = Job("probe", name)
        costs = [product.cost(self.store) for product in cells]
        job.threads = min(PROBE_THREADS, sum(len(product.layers) for product in cells))
        job.seconds = sum(cost.seconds for cost in costs) / job.threads
        job.mem_mb = job.threads * max(cost.memory_bytes for cost in costs) // MB
        return self._add(job, cells)


def _graph_without_jobs(resolved: ResolvedStudy) -> Graph:
    study = resolved.study
    store = resolved.store
    # Relative where possible, since Snakemake prints it with every job.
    runs = os.path.relpath(store.runs) if store.runs.is_relative_to(Path.cwd()) else str(store.runs)
    run = f"run-{max(store.run_numbers(), default=0) + 1}"
    return Graph(
        results=str(resolved.results),
        runs=runs,
        run=run,
        study=str(STATE / f"{slug(study.name)}.{fingerprint(resolved.digest, str(store.root))}.json"),
        cell_list=str(STATE / "cells" / store.study_id / f"{run}.json"),
        table_files=table_files(resolved),
        figure_format=study.figures.formats[0],
    )


def _range(first: object, last: object) -> str:
    return slug(str(first)) if first == last else f"{slug(str(first))}~{slug(str(last))}"


def _checkpoint_range(products: Sequence[Product]) -> str:
    """The wildcards for the model and the checkpoints. No slug starts with an underscore."""
    first, last = products[0].checkpoint, products[-1].checkpoint
    if first is None or last is None:
        return "_controls/bag_of_words"
    return f"{_range(first.model, last.model)}/{_range(first.name, last.name)}"
