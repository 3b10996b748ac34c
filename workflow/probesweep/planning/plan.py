"""From the missing work to jobs, each with the files that it waits for."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from probesweep.planning import costs
from probesweep.planning.missing import Lack, Probing, Survey
from probesweep.planning.packing import PROBE_THREADS, Load, Packing
from probesweep.planning.training_jobs import TrainingJobs
from probesweep.store.cells import mask_of
from probesweep.store.checkpoints import Origin
from probesweep.store.graph import ENDED, OUTPUTS, Graph, Job
from probesweep.store.identical import Sibling
from probesweep.store.jobs import Cells, Extraction, ExtractJob, JobSpec, ProbeJob, TaskJob
from probesweep.store.layout import slug
from probesweep.store.parquet import is_whole
from probesweep.store.resolved import ResolvedStudy
from probesweep.store.tasks import find_rows

EXTRACT_THREADS = 16
STATE = Path(".snakemake/probesweep")


def _short(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _range(first: object, last: object) -> str:
    return slug(str(first)) if first == last else f"{slug(str(first))}~{slug(str(last))}"


def _name(first: Lack | Probing, last: Lack | Probing) -> str:
    """The wildcards for the model and the checkpoints. No slug starts with an underscore."""
    a, b = (item.checkpoint if isinstance(item, Lack) else item.wanted.checkpoint for item in (first, last))
    if a is None or b is None:
        return "_controls/bag_of_words"
    return f"{_range(a.model, b.model)}/{_range(a.name, b.name)}"


def _cells(probing: Probing) -> Cells:
    wanted = probing.wanted
    subject, task = str(wanted.checkpoint or "bag of words"), wanted.task.name
    return Cells(subject=subject, encoder=wanted.folder, task=task, vectors=probing.vectors, layers=probing.layers)


class Plan:
    def __init__(self, resolved: ResolvedStudy, cores: int | None = None, forced: Collection[str] = ()) -> None:
        self.resolved, self.store, self._cores = resolved, resolved.store, cores
        self.survey = Survey(resolved, forced)
        self.packing = Packing(resolved, self.survey.lacks, cores)
        numbers = [int(path.name[4:]) for path in self.store.runs.glob("run-*") if path.name[4:].isdecimal()]
        self.run = f"run-{max(numbers, default=0) + 1}"
        self.graph_file = STATE / "graphs" / f"{self.store.user}.{self.run}.json"
        study = resolved.study
        self.graph = Graph(
            results=str(resolved.results),
            runs=_short(self.store.runs),
            study=str(STATE / f"{slug(study.name)}.{resolved.digest}.json"),
            figure_format=study.figures.formats[0],
            keeps_vectors=study.keep_embeddings,
            compares=not all(probe.makes_code for probe in study.probes),
        )
        self.jobs: list[Job] = []  # this run's, each after those that it waits for
        self.specs: dict[str, Callable[[], JobSpec]] = {}  # made only for a real run
        self._earlier = getattr(Graph.load(self.store.runs / ENDED), "jobs", {})
        self._extracted = {name: job for job in self._earlier.values() if job.rule == "extract" for name in job.holds}
        self._tables: dict[str, list[str]] = defaultdict(list)
        # Everything waits for the data, so that a missing file stops the run before it costs anything.
        self._data = self._add_task_job()
        self.training = TrainingJobs(resolved, self.run, self._data, self._add)
        self._add_batches()
        self._keep_earlier_jobs()

    def forcing(self, rules: Collection[str]) -> "Plan":
        """The plan in which what these rules made before does not count."""
        return Plan(self.resolved, self._cores, rules) if OUTPUTS.keys() & set(rules) else self

    def _add(self, job: Job, spec: Callable[[], JobSpec]) -> str:
        job.seconds += costs.START_SECONDS.get(job.rule, 0)
        job.minutes = costs.requested_minutes(job.rule, job.seconds)
        self.jobs.append(job)
        self.graph.jobs[job.key], self.specs[job.key] = job, spec
        return self.graph.output(job)

    def _add_task_job(self) -> list[str]:
        built = [task for task in self.resolved.tasks if task.recipe]
        tasks = [task for task in built if not find_rows(self.store.task(task.fingerprint))]
        if not tasks:
            return []
        self._tables["new"].append(
            self._add(Job("task", self.run, ""), partial(TaskJob, store=self.store, tasks=tasks))
        )
        return self._tables["new"][-1:]

    def _add_batches(self) -> None:
        lanes: list[list[str]] = [[] for _ in range(self.packing.lanes)]
        for batch in self.packing.batches:
            takes_room = any(load.transient_bytes for load in batch)
            room = lanes.pop(0) if takes_room else []
            vectors = self._add_extraction(batch, room) if batch[0].seconds else []
            cells = [self._add_probe_job(probings, vectors) for probings in self.packing.probe_jobs(batch)]
            self._tables["new"] += [*cells, *(vectors if "pair_accuracy" in self.resolved.study.analyses else ())]
            if takes_room:
                last_users = vectors if self.store.keep_embeddings else cells or vectors
                lanes.append(last_users if vectors else room + last_users)

    def _add_training(self, model: str, origin: Origin) -> str:
        """A folder in which the run can be found: its job's output, or else the store's."""
        return next(iter(self.training.outputs(model)), _short(origin.folder.parents[1]))

    def _add_extraction(self, batch: list[Load], room: list[str]) -> list[str]:
        loaded = [(lack, c) for load in batch for lack in load.lacks if lack.needs_weights and (c := lack.checkpoint)]
        name, spec = _name(loaded[0][0], loaded[-1][0]), partial(self._extract_spec, [lack for lack, _ in loaded])
        origins = [(c.model, origin) for _, c in loaded for origin in c.encoder.origins]
        weights = [self._add_training(m, o) for m, o in origins if o.kind == "trained" and o.part == "model"]
        if any(origin.kind == "hub" for _, origin in origins):
            seconds = sum(load.weight_bytes for load in batch) / costs.HUB_BYTES_PER_SECOND
            inputs = {"tasks": self._data, "room": room}
            weights.append(self._add(Job("download", self.run, name, inputs, seconds=seconds), spec))
        inputs = {"tasks": self._data, "room": room, "weights": list(dict.fromkeys(weights))}
        job = Job("extract", self.run, name, inputs, seconds=sum(load.seconds for load in batch))
        job.mem_mb = max(costs.extract_mem_mb(c.encoder.shape, lack.embed) for lack, c in loaded)
        flops = sum(costs.extract_flops(c.encoder.shape, lack.embed, lack.score_pairs) for lack, c in loaded)
        # A tiny model's job is all start-up, which uses one core.
        job.threads = EXTRACT_THREADS if flops / costs.CPU_FLOPS > costs.START_SECONDS["extract"] / 2 else 1
        return [self._add(job, spec)]

    def _extract_spec(self, lacks: list[Lack]) -> ExtractJob:
        own = [
            Extraction(checkpoint=lack.checkpoint, embed=lack.embed, score_pairs=lack.score_pairs)
            for lack in lacks
            if lack.checkpoint
        ]

        def keys(among: Iterable[Lack]) -> Counter[str]:
            return Counter(
                o.key for a in among if a.needs_weights and a.checkpoint for o in a.checkpoint.encoder.origins
            )

        elsewhere, models = keys(self.survey.lacks) - keys(lacks), {item.checkpoint.model for item in own}
        return ExtractJob(
            store=self.store,
            redo_before=time.time() if self.survey.redo_vectors else 0,
            extractions=own,
            siblings={m: [Sibling.of(c) for c in self.resolved.checkpoints if c.model == m] for m in models},
            shared=[key for key in keys(lacks) if key in elsewhere],
        )

    def _holder(self, name: str, stored: Path) -> str:
        """The output of the job that made these vectors, if it still links to them."""
        if name in self._extracted and Path(output := self.graph.output(self._extracted[name]), name).exists():
            return output
        # A job may delete what is transient, so it names the folder.
        return _short(stored.parent if stored.is_relative_to(self.store.transient) else stored)

    def _add_probe_job(self, probings: list[Probing], extracted: list[str]) -> str:
        first, last = probings[0], probings[-1]
        lowest, highest = min(map(min, first.layers.values())), max(map(max, last.layers.values()))
        name = f"{_name(first, last)}/{_range(first.wanted.task.name, last.wanted.task.name)}/{_range(lowest, highest)}"
        vectors = dict.fromkeys([*extracted, *(self._holder(p.vectors or "", p.stored) for p in probings if p.stored)])
        job = Job("probe", self.run, name, {"tasks": self._data, "vectors": list(vectors)})
        job.threads = min(PROBE_THREADS, sum(len(layers) for p in probings[:2] for layers in p.layers.values()))
        job.seconds = sum(probing.seconds for probing in probings) / job.threads
        job.mem_mb = costs.probe_mem_mb(max(p.prices[m].memory_bytes for p in probings for m in p.layers), job.threads)
        return self._add(job, partial(self._probe_spec, probings))

    def _probe_spec(self, probings: list[Probing]) -> ProbeJob:
        readers = defaultdict(list)
        if not self.store.keep_embeddings:
            names = {probing.vectors for probing in probings}
            for probing in (p for lack in self.survey.lacks for p in lack.probings if p.vectors in names):
                readers[probing.vectors or ""].append(_cells(probing))
        return ProbeJob(
            store=self.store,
            redo_before=time.time() if self.survey.redo_cells else 0,
            cells=list(map(_cells, probings)),
            tasks={task.name: task for task in self.resolved.tasks},
            measures=self.resolved.measures,
            readers=readers,
        )

    def _still_serves(self, job: Job) -> bool:
        """The store has the last word: an output that holds a cell which the store lacks is dropped."""
        stored, missing, holds = self.survey.stored, self.survey.missing, job.holds.items()
        return (
            any(mask & mask_of(stored.get(key, ())) for key, mask in holds)
            and not any(mask & missing.get(key, 0) for key, mask in holds)
            and is_whole(self.graph.output(job))
        )

    def _keep_earlier_jobs(self) -> None:
        graph, served = self.graph, defaultdict[str, int](int)
        for job in filter(self._still_serves, self._earlier.values()):
            graph.jobs[job.key] = job
            self._tables["earlier"].append(graph.output(job))
            for key, mask in job.holds.items():
                served[key] |= mask
        stored = {p for key, files in self.survey.stored.items() for n, p in files.items() if not served[key] >> n & 1}
        self._tables["earlier"] += sorted(map(_short, stored))
        graph.table_inputs = dict(self._tables)
        pending = list(graph.jobs.values())
        while pending:
            for path in chain(*pending.pop().inputs.values()):
                if (key := path.removeprefix(f"{graph.runs}/")) in self._earlier and key not in graph.jobs:
                    graph.jobs[key] = self._earlier[key]
                    pending.append(self._earlier[key])
