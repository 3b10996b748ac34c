"""Comparing what a study needs with what the store holds. The difference is the jobs."""

from collections import defaultdict

from probesweep.planning import costs
from probesweep.planning.plan import BAG_OF_WORDS, Job, Plan
from probesweep.store.cells import CellFolder
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.embeddings import whole_metadata
from probesweep.store.layout import slug
from probesweep.store.tasks import find_rows

EXTRACT_THREADS = 16
# No slug starts with an underscore.
BAG_OF_WORDS_KEY = "_controls/bag_of_words"


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.jobs: dict[str, Job] = {}
        # Two names for one thing share its work.
        self.claimed: dict[tuple[str, str, str], set[int]] = defaultdict(set)
        self.extracting: set[tuple[str, str]] = set()
        self.holders: dict[tuple[str, bool], str] = {}
        self.trainings: dict[str, str] = {}
        first_of_each = {task.fingerprint: index for index, task in reversed(list(enumerate(plan.tasks)))}
        self.tasks = sorted(first_of_each.values())
        from_catalogue = [index for index in self.tasks if plan.tasks[index].recipe]
        if lacking := [i for i in from_catalogue if not find_rows(plan.store.task(plan.tasks[i].fingerprint))]:
            self.jobs["task"] = Job(tasks=lacking)
        # Everything waits for the data, so that a missing file stops the run before it costs anything.
        self.data_jobs = list(self.jobs)

    def _extract_job(self, index: int, checkpoint: Checkpoint, holder: str) -> Job:
        if (name := f"extract/{holder}") not in self.jobs:
            self.jobs[name] = Job(after=list(self.data_jobs), holder=holder)
        job, encoder = self.jobs[name], checkpoint.encoder
        needs = []
        if any(origin.kind == "hub" for origin in encoder.origins):
            needs.append(f"download/{holder}")
            self.jobs.setdefault(needs[-1], Job(after=self.data_jobs, holder=holder))
        if encoder.weights.kind == "trained":
            needs.append(
                self.trainings.setdefault(encoder.weights.folder.parent.name, f"train/{slug(checkpoint.model)}")
            )
            self.jobs.setdefault(needs[-1], Job(checkpoint=index))
        job.after += [need for need in needs if need not in job.after]
        return job

    def _wait_for_vectors(self, index: int, checkpoint: Checkpoint, task: int, holder: str) -> list[str]:
        pair = checkpoint.encoder.fingerprint, self.plan.tasks[task].fingerprint
        if pair not in self.extracting:
            if whole_metadata(self.plan.store.embedding(*pair)):
                return self.data_jobs
            self.extracting.add(pair)
            self._extract_job(index, checkpoint, holder).extract.setdefault(index, []).append(task)
        return [f"extract/{holder}"]

    def _missing(self, encoder: str, stored: CellFolder, task: int, measure: int, layers: list[int]) -> set[int]:
        names = self.plan.tasks[task].fingerprint, self.plan.measures[measure].fingerprint
        claimed = self.claimed[encoder, *names]
        missing = set(layers) - stored.layers(*names).keys() - claimed
        claimed |= missing
        return missing

    def add(self, index: int, checkpoint: Checkpoint | None) -> None:
        plan = self.plan
        encoder, layers, key, shape, holder = (
            BAG_OF_WORDS,
            [0],
            BAG_OF_WORDS_KEY,
            costs.BAG_OF_WORDS_SHAPE,
            None,
        )
        if checkpoint:
            encoder, layers, key = checkpoint.encoder.fingerprint, checkpoint.layers, checkpoint.key
            shape, untrained = checkpoint.encoder.shape, checkpoint.encoder.untrained
            holder = self.holders.setdefault((encoder if untrained else checkpoint.encoder.weights.key, untrained), key)
        stored = CellFolder(plan.store.cells(encoder))
        size = len(layers) if plan.study.layers_per_job == "all" else plan.study.layers_per_job
        for task in self.tasks:
            spec = plan.tasks[task]
            missing = {m: self._missing(encoder, stored, task, m, layers) for m in plan.measures_for(checkpoint)}
            seconds = {m: plan.measures[m].seconds(spec, shape.width) for m in missing}
            for start in range(0, len(layers), size):
                chunk = layers[start : start + size]
                cells = {m: sorted(wanted) for m in missing if (wanted := missing[m].intersection(chunk))}
                if not cells:
                    continue
                threads = min(plan.probe_threads, sum(map(len, cells.values())))
                after = (
                    self._wait_for_vectors(index, checkpoint, task, holder) if checkpoint and holder else self.data_jobs
                )
                span = str(chunk[0]) if len(chunk) == 1 else f"{chunk[0]}-{chunk[-1]}"
                self.jobs[f"probe/{key}/{slug(spec.name)}/{span}"] = Job(
                    after=after,
                    holder=holder,
                    task=task,
                    checkpoint=index if checkpoint else None,
                    cells=cells,
                    threads=threads,
                    seconds=round(sum(seconds[m] * len(cells[m]) for m in cells), 2),
                    mem_mb=costs.probe_mem_mb([plan.measures[m] for m in cells], shape, spec, threads),
                )

    def price_extraction(self) -> None:
        for job in self.jobs.values():
            for index, tasks in job.extract.items():
                shape, specs = self.plan.checkpoints[index].encoder.shape, [self.plan.tasks[t] for t in tasks]
                job.seconds += round(costs.extract_seconds(shape, specs), 2)
                job.mem_mb = max(job.mem_mb, costs.extract_mem_mb(shape, specs))
                # A tiny model's job is all start-up, which uses one core.
                if costs.extract_seconds(shape, specs, costs.CPU_FLOPS) > 2 * costs.MODEL_LOAD_SECONDS:
                    job.threads = EXTRACT_THREADS


def pending_jobs(plan: Plan) -> dict[str, Job]:
    planner = _Planner(plan)
    for index, subject in enumerate(plan.subjects()):
        planner.add(index, subject)
    planner.price_extraction()
    return planner.jobs
