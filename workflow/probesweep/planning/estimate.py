"""What a plan will cost, in words."""

from collections import Counter

from probesweep.planning import costs
from probesweep.planning.changes import changes
from probesweep.planning.plan import Plan
from probesweep.store.cleaning import size_in_words

QUEUE_WAIT_MINUTES = 10
FILES_A_JOB = 4  # its own file, its output, a log and a benchmark


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"


def wall_seconds(plan: Plan, queue_wait_minutes: float) -> float:
    """The longest chain of jobs, if the cluster has room for all that are ready and downloads take turns."""
    ends: dict[str, float] = {}
    line_is_free = 0.0
    for job in plan.jobs:
        start = max((ends.get(path, 0) for paths in job.inputs.values() for path in paths), default=0)
        if job.rule == "download":
            start = max(start, line_is_free)
            line_is_free = start + job.seconds
        ends[plan.graph.output(job)] = start + job.seconds + 60 * queue_wait_minutes * (job.rule in costs.START_SECONDS)
    return max(ends.values(), default=0)


def _training(plan: Plan, jobs: Counter[str], expected: Counter[str]) -> list[str]:
    line = (
        f"  training    {jobs['train']} train, {jobs['tokenize']} tokenize and {jobs['fetch']} fetch job(s); roughly "
        f"{_duration(expected['train'])} of GPU, or {_duration(plan.training.flops / costs.CPU_FLOPS)} of CPU cores; "
        f"{size_in_words(plan.training.disk_bytes)} more on disk"
    )
    return [line] if jobs["train"] else []


def describe(plan: Plan, queue_wait_minutes: float = QUEUE_WAIT_MINUTES) -> str:
    resolved, packing, lacks = plan.resolved, plan.packing, plan.survey.lacks
    study, root = resolved.study, plan.store.root
    jobs, expected, requested = Counter(job.rule for job in plan.jobs), Counter[str](), Counter[str]()
    for job in plan.jobs:
        units = job.threads if job.rule == "probe" else 1
        expected[job.rule] += round(units * job.seconds)
        requested[job.rule] += units * 60 * job.minutes
    cell_files = [len(layers) for lack in lacks for probing in lack.probings for layers in probing.layers.values()]
    cells = sum(cell_files) + sum(map(len, plan.survey.stored.values()))
    embedded, scored = sum(len(lack.embed) for lack in lacks), sum(len(lack.score_pairs) for lack in lacks)
    # Each file of vectors or pair scores has a link beside it.
    files = len(cell_files) + 2 * (embedded * study.keep_embeddings + scored) + FILES_A_JOB * len(plan.jobs)
    flops = sum(costs.extract_flops(a.checkpoint.encoder.shape, a.embed, a.score_pairs) for a in lacks if a.checkpoint)
    peak = packing.kept_bytes + packing.peak_transient_bytes
    free = packing.free_bytes
    trained, fate = sum(not c.encoder.untrained for c in resolved.checkpoints), ["deleted once used", "kept"]
    changed = changes(resolved)
    lines = [
        f"Study {study.name}: {len(study.models)} model(s), {trained:,} checkpoint(s), {len(study.tasks)} task(s)",
        *([] if changed is None else [f"  changed     {'; '.join(changed) or 'nothing since the last results'}"]),
        f"  cells       {sum(cell_files):,} to run, of {cells:,}",
        f"  jobs        {jobs['extract']:,} extract, {jobs['probe']:,} probe; "
        f"on this host {jobs['download']:,} download, {jobs['task']} task",
        *_training(plan, jobs, expected),
        f"  downloads   about {size_in_words(sum(a.weight_bytes for a in packing.loads))}, {fate[study.keep_weights]}",
        f"  embeddings  {size_in_words(sum(a.vector_bytes for a in packing.loads))}, {fate[study.keep_embeddings]}",
        f"  disk        {size_in_words(peak)} more at the peak; {size_in_words(free)} free in {root}",
        f"  files       about {files:,} more",
        f"  extraction  roughly {_duration(expected['extract'])} of GPU, "
        f"or {_duration(flops / costs.CPU_FLOPS)} of CPU cores",
        f"  probes      roughly {_duration(expected['probe'])} of CPU cores",
        f"  requests    {_duration(requested['extract'])} of GPU, and {_duration(requested['probe'])} of CPU cores",
        f"  wall time   roughly {_duration(wall_seconds(plan, queue_wait_minutes))} on a cluster "
        f"where each job waits {queue_wait_minutes:g} minutes in the queue",
    ]
    warnings = list(resolved.warnings)
    if peak > free:
        warnings.append("the store may run out of space. Set `max_disk`, `keep_embeddings: false` or another `store`.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in warnings)])
