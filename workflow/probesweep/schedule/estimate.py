"""What a plan will cost, in words."""

from collections import Counter, defaultdict

from probesweep.export.dashboards import missing_package_warnings
from probesweep.gpus import visible_gpus
from probesweep.models.checkpoint import Encoder
from probesweep.models.memory import batch_bytes, weight_bytes
from probesweep.products.predictions import Predictions
from probesweep.products.product import CPU_FLOPS, Cost
from probesweep.products.vectors import Vectors
from probesweep.resolve.lost_weights import skipped_work_warnings
from probesweep.schedule.changes import changes
from probesweep.schedule.packing import are_local
from probesweep.schedule.plan import START_SECONDS, Plan
from probesweep.schedule.task_preview import preview_lines
from probesweep.store.layout import size_in_words

QUEUE_WAIT_MINUTES = 10
RESULTS_SECONDS = 15  # for the tables, figures and report of a small study
FILES_PER_JOB = 4  # its job file, its output, a log and a benchmark


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"


def wall_seconds(plan: Plan, queue_wait_minutes: float) -> float:
    """The longest chain of jobs, if the cluster has room for all that are ready and downloads take turns."""
    ends: dict[str, float] = {}
    last_download_end = 0.0
    for job in plan.jobs:
        start = max((ends[output] for output in [*job.inputs, *job.waits_for]), default=0)
        if job.rule == "download":
            start = max(start, last_download_end)
            last_download_end = start + job.seconds
        queue_wait = 60 * queue_wait_minutes if job.rule in START_SECONDS else 0
        ends[plan.graph.output(job)] = start + queue_wait + job.seconds
    return max(ends.values(), default=0)


def expected_seconds(plan: Plan, on_cluster: bool) -> float:
    if on_cluster:
        return wall_seconds(plan, QUEUE_WAIT_MINUTES) + RESULTS_SECONDS
    cores = plan.cores or 1
    has_gpu = bool(visible_gpus())
    seconds = 0.0
    for job in plan.jobs:
        threads = min(job.threads, cores)
        if job.rule in ("extract", "train") and not has_gpu:
            flops = sum(product.cost(plan.store).flops for product in plan.work[job.key])
            job_seconds = max(job.seconds, START_SECONDS[job.rule] + flops / CPU_FLOPS / threads)
        elif job.rule == "probe":
            job_seconds = job.seconds * job.threads / threads
        else:
            job_seconds = job.seconds
        seconds += job_seconds * threads / cores
    return max(seconds, wall_seconds(plan, 0)) + RESULTS_SECONDS


def _costs(plan: Plan, *rules: str) -> list[Cost]:
    return [product.cost(plan.store) for product in plan.missing.products if product.rule in rules]


def _heading(plan: Plan) -> list[str]:
    study = plan.resolved.study
    checkpoints = sum(not checkpoint.encoder.untrained for checkpoint in plan.resolved.checkpoints)
    lines = [
        f"Study {study.name}: {len(study.models)} model(s), {checkpoints:,} checkpoint(s), {len(study.tasks)} task(s)"
    ]
    changed = changes(plan.resolved)
    if changed is not None:
        lines.append(f"  changed     {'; '.join(changed) or 'nothing since the last results'}")
    to_run = sum(len(product.layers) for product in plan.missing.products)
    total = sum(len(product.layers) for product in plan.missing.needed)
    return [*lines, f"  cells       {to_run:,} to run, of {total:,}"]


def planning_warnings(plan: Plan) -> list[str]:
    warnings = [*plan.resolved.warnings, *skipped_work_warnings(plan.missing.skipped)]
    warnings += missing_package_warnings(plan.resolved.study.export)
    if plan.packing.kept_bytes + plan.packing.peak_temporary_bytes > plan.packing.free_bytes:
        warnings.append("the store may run out of space. Set `max_disk`, `keep_embeddings: false` or another `store`.")
    return warnings


def _warnings(plan: Plan) -> list[str]:
    return [f"Warning: {warning}" for warning in planning_warnings(plan)]


def describe_briefly(plan: Plan) -> str:
    return "\n".join([*_heading(plan), *_warnings(plan)])


def _prediction_lines(plan: Plan) -> list[str]:
    if not plan.resolved.study.keep_predictions:
        return []
    stored = table = 0
    for product in plan.missing.products:
        stored += product.cost(plan.store).kept_bytes if isinstance(product, Predictions) else 0
    for product in plan.resolved.requested:
        table += product.table_bytes() if isinstance(product, Predictions) else 0
    return [f"  predictions about {size_in_words(stored)} more in the store, and a table of {size_in_words(table)}"]


def _gpu_memory(encoder: Encoder) -> str:
    weights = weight_bytes(encoder)
    text = f"{size_in_words(weights)} of weights in {encoder.dtype}"
    on_each = min(weights // encoder.gpus, encoder.max_memory or weights)
    if on_each < weights:
        where = f"each of {encoder.gpus} GPUs" if encoder.gpus > 1 else "the GPU"
        text += f" ({size_in_words(on_each)} on {where})"
    return f"{text}, and {size_in_words(batch_bytes(encoder))} for a full batch"


def _gpu_memory_lines(plan: Plan) -> list[str]:
    """The largest model comes first. Models with the same needs share a line."""
    encoders = {checkpoint.model: checkpoint.encoder for checkpoint in plan.resolved.checkpoints}
    models_by_need = defaultdict(list)
    for model in sorted(encoders, key=lambda model: -weight_bytes(encoders[model])):
        models_by_need[_gpu_memory(encoders[model])].append(model)
    lines: list[str] = []
    for need, (first, *others) in models_by_need.items():
        models = f"{first} and {len(others)} more" if others else first
        lines.append(f"  {'' if lines else 'GPU memory':12}{models}: about {need}")
    return lines


def describe(plan: Plan, queue_wait_minutes: float = QUEUE_WAIT_MINUTES) -> str:
    study = plan.resolved.study
    packing = plan.packing
    jobs = Counter(job.rule for job in plan.jobs)
    # In seconds of a GPU, or for `probe` of a core.
    expected: Counter[str] = Counter()
    requested: Counter[str] = Counter()
    for job in plan.jobs:
        units = job.threads if job.rule == "probe" else max(job.gpus, 1)
        expected[job.rule] += round(units * job.seconds)
        requested[job.rule] += units * 60 * job.minutes

    def on_cpu(rule: str) -> str:
        return _duration(START_SECONDS[rule] * jobs[rule] + sum(cost.flops for cost in _costs(plan, rule)) / CPU_FLOPS)

    def fate(kept: bool) -> str:
        return "kept" if kept else "deleted once used"

    lines = _heading(plan)
    lines.append(
        f"  jobs        {jobs['extract']:,} extract, {jobs['probe']:,} probe; "
        f"on this host {jobs['download']:,} download, {jobs['task']} task"
    )
    if jobs["train"]:
        disk = sum(cost.kept_bytes for cost in _costs(plan, "tokenize", "train"))
        lines.append(
            f"  training    {jobs['train']} train, {jobs['tokenize']} tokenize and {jobs['fetch']} fetch job(s); "
            f"roughly {_duration(expected['train'])} of GPU, or {on_cpu('train')} of CPU cores; "
            f"{size_in_words(disk)} more on disk"
        )

    vectors = [product.cost(plan.store) for product in plan.missing.products if isinstance(product, Vectors)]
    vector_bytes = sum(cost.kept_bytes + cost.temporary_bytes for cost in vectors)
    download_bytes = sum(work.download_bytes for work in packing.work)
    peak_bytes = packing.kept_bytes + packing.peak_temporary_bytes
    files = FILES_PER_JOB * len(plan.jobs)
    files += sum(len(plan.work[job.key]) for job in plan.jobs if job.rule in ("extract", "probe"))
    if not study.keep_embeddings:
        files -= len(vectors)
    lines += [
        f"  downloads   about {size_in_words(download_bytes)}, {fate(study.keep_weights)}",
        f"  embeddings  {size_in_words(vector_bytes)}, {fate(study.keep_embeddings)}",
        *_prediction_lines(plan),
        f"  disk        {size_in_words(peak_bytes)} more at the peak; "
        f"{size_in_words(packing.free_bytes)} free in {plan.store.root}",
        *_gpu_memory_lines(plan),
        f"  files       about {files:,} more",
        f"  extraction  roughly {_duration(expected['extract'])} of GPU, or {on_cpu('extract')} of CPU cores",
        f"  probes      roughly {_duration(expected['probe'])} of CPU cores",
        f"  requests    {_duration(requested['extract'])} of GPU, and {_duration(requested['probe'])} of CPU cores",
        f"  wall time   roughly {_duration(wall_seconds(plan, queue_wait_minutes))} on a cluster "
        f"where each job waits {queue_wait_minutes:g} minutes in the queue",
    ]
    if plan.cores and are_local(plan.cores):
        here = _duration(expected_seconds(plan, on_cluster=False))
        lines.append(f"              or {here} on {plan.cores} core(s) of this machine")
    return "\n".join([*lines, *preview_lines(plan.resolved), *_warnings(plan)])
