"""The model of cost behind `probesweep plan` and each job's memory and runtime.

docs/performance.md says how the constants were measured.
"""

import math

from probesweep.models.known import PYTHIA
from probesweep.models.shape import Shape
from probesweep.planning.plan import Job
from probesweep.probes.kinds import CvProbe, MlpProbe, ProbeSpec
from probesweep.tasks.task import Task

MB = 10**6
BAG_OF_WORDS_SHAPE = Shape(n_layers=0, width=2000, vocabulary=0, causal=False)

JOB_START_SECONDS = 8  # Snakemake and the imports
MODEL_LOAD_SECONDS = 10
# Assumed and not measured: a modest data-centre GPU in float32.
GPU_FLOPS = 5e12
CPU_FLOPS = 5e10  # a core
DISK_BYTES_PER_SECOND = 200 * MB
MLP_FLOPS = 5e10
RIDGE_FLOPS = 3e10
MLP_EPOCHS = 15  # before early stopping, weighted by the size of the portions
# Requests leave room for a slower node; each retry doubles them.
TIME_MARGIN, SPARE_MINUTES = 4, 10


def embedding_bytes(shape: Shape, task: Task) -> int:
    return 4 * (shape.n_layers + 1) * task.n_rows * shape.width


def weight_bytes(shape: Shape) -> int:
    return 4 * shape.parameters


def download_bytes(source: str, shape: Shape) -> int:
    """Pythia is stored as float16, with its attention masks. Of others, float32 is assumed."""
    return int(2.3 * shape.parameters) if PYTHIA.fullmatch(source) else weight_bytes(shape)


def extract_seconds(shape: Shape, tasks: list[Task], flops: float = GPU_FLOPS) -> float:
    work = 2 * shape.body_parameters * sum(task.n_tokens for task in tasks)
    moved = weight_bytes(shape) + sum(embedding_bytes(shape, task) for task in tasks)
    return MODEL_LOAD_SECONDS + work / flops + moved / DISK_BYTES_PER_SECOND


def extract_mem_mb(shape: Shape, tasks: list[Task]) -> int:
    return 2000 + (weight_bytes(shape) * 3 // 2 + 2 * max(embedding_bytes(shape, task) for task in tasks)) // MB


def _network_parameters(probe: MlpProbe | CvProbe, width: int, classes: int) -> int:
    hidden = probe.width or max(width // 4, 1)
    return width * classes if not probe.depth else hidden * (width + hidden * (probe.depth - 1) + classes)


def cell_seconds(probe: ProbeSpec, shape: Shape, task: Task) -> float:
    if isinstance(probe, CvProbe):
        rows_seen = task.n_rows * (probe.folds - 1) * probe.epochs
    elif isinstance(probe, MlpProbe):
        rows_seen = round(0.8 * task.n_rows * sum(probe.portions) / 100 * min(probe.epochs, MLP_EPOCHS))
    else:
        sizes = [task.n_rows * portion / 100 for portion in probe.portions[:-1]]
        work = sum((3 * max(n, shape.width) + 8 * min(n, shape.width)) * min(n, shape.width) ** 2 for n in sizes)
        return work / RIDGE_FLOPS + 1e-5 * task.n_rows * task.n_classes
    # Adam's pass over the weights costs about as much as ten more rows in the batch.
    flops_per_row = 4 * _network_parameters(probe, shape.width, task.n_classes) * (1 + 10 / probe.batch)
    return rows_seen * (flops_per_row / MLP_FLOPS + 2e-9 * shape.width)


def probe_mem_mb(probes: list[ProbeSpec], shape: Shape, task: Task, threads: int) -> int:
    vectors = 32 * task.n_rows * shape.width + 32 * min(task.n_rows, shape.width) ** 2
    calibration = 1000 * task.n_rows * task.n_classes
    networks = [24 * _network_parameters(p, shape.width, task.n_classes) for p in probes if p.kind != "ridge"]
    return 700 + threads * (vectors + calibration + max(networks, default=0)) // MB


def requested_mem_mb(job: Job, attempt: int) -> int:
    return int(job.mem_mb * 1.5 ** (attempt - 1))


def requested_minutes(job: Job, attempt: int) -> int:
    # Cells share out over threads; a GPU does not.
    seconds = job.seconds / job.threads if job.cells else job.seconds
    return int((SPARE_MINUTES + math.ceil(TIME_MARGIN * seconds / 60)) * 2 ** (attempt - 1))
