"""What a plan will cost, in words."""

import shutil
from collections import Counter
from dataclasses import dataclass

from probesweep.planning import costs
from probesweep.planning.plan import Plan


@dataclass(frozen=True)
class Estimate:
    download_bytes: int
    embedding_bytes: int
    peak_disk_bytes: int
    gpu_seconds: float
    cpu_extract_seconds: float
    probe_seconds: float


def estimate(plan: Plan) -> Estimate:
    downloads: Counter[str] = Counter()
    embeddings: Counter[str] = Counter()
    on_gpu = on_cpu = 0.0
    for name, job in plan.jobs_of("extract").items():
        on_gpu += costs.JOB_START_SECONDS + job.seconds
        for index, numbers in job.extract.items():
            encoder, tasks = plan.checkpoints[index].encoder, [plan.tasks[number] for number in numbers]
            if encoder.weights.kind == "hub" and not encoder.untrained and not encoder.weights.folder.is_dir():
                downloads[name] = costs.download_bytes(encoder.weights.source, encoder.shape)
            embeddings[name] += sum(costs.embedding_bytes(encoder.shape, task) for task in tasks)
            on_cpu += costs.extract_seconds(encoder.shape, tasks, costs.CPU_FLOPS)

    def peak(sizes: Counter[str], kept: bool) -> int:
        return sum(size for _, size in sizes.most_common(None if kept else plan.study.max_checkpoints_on_disk))

    return Estimate(
        download_bytes=downloads.total(),
        embedding_bytes=embeddings.total(),
        peak_disk_bytes=peak(downloads, plan.study.keep_weights) + peak(embeddings, plan.study.keep_embeddings),
        gpu_seconds=on_gpu,
        cpu_extract_seconds=on_cpu,
        probe_seconds=sum(
            job.seconds + job.threads * costs.JOB_START_SECONDS for job in plan.jobs_of("probe").values()
        ),
    )


def size_in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"


def describe(plan: Plan) -> str:
    study, cost = plan.study, estimate(plan)
    jobs = Counter(name.partition("/")[0] for name in plan.jobs)
    cells = len(plan.tasks) * sum(len(s.layers if s else [0]) * len(plan.measures_for(s)) for s in plan.subjects())
    to_do = sum(len(layers) for job in plan.jobs.values() for layers in job.cells.values())
    free = shutil.disk_usage(next(p for p in (plan.store_root, *plan.store_root.parents) if p.exists())).free
    trained = sum(not checkpoint.encoder.untrained for checkpoint in plan.checkpoints)
    few_at_a_time = f"deleted once used, {study.max_checkpoints_on_disk} checkpoints at a time"
    lines = [
        f"Study {study.name}: {len(study.models)} model(s), {trained:,} checkpoint(s), {len(plan.tasks)} task(s)",
        f"  cells       {to_do:,} to run, of {cells:,}",
        f"  jobs        {jobs['extract']:,} extract, {jobs['probe']:,} probe; "
        f"on this host {jobs['download']:,} download, {jobs['task']} task, {jobs['train']} train",
        f"  downloads   about {size_in_words(cost.download_bytes)}, "
        + ("kept" if study.keep_weights else few_at_a_time),
        f"  embeddings  {size_in_words(cost.embedding_bytes)}, " + ("kept" if study.keep_embeddings else few_at_a_time),
        f"  disk        {size_in_words(cost.peak_disk_bytes)} more at the peak; "
        f"{size_in_words(free)} free in {plan.store_root}",
        f"  extraction  roughly {_duration(cost.gpu_seconds)} of GPU, "
        f"or {_duration(cost.cpu_extract_seconds)} of CPU cores",
        f"  probes      roughly {_duration(cost.probe_seconds)} of CPU cores",
    ]
    warnings = list(plan.warnings)
    if cost.peak_disk_bytes > free:
        warnings.append("the store may run out of space. Set `store` to a larger disk, or `keep_embeddings: false`.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in warnings)])
