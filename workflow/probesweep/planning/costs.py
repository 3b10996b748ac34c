"""The model of cost behind `probesweep plan` and each job's memory and runtime.

docs/performance.md says how the constants were measured.
"""

import math

from probesweep.models.known import PYTHIA
from probesweep.models.shape import Shape
from probesweep.planning.plan import Job
from probesweep.probes.measure import Measure
from probesweep.tasks.task import Task

MB = 10**6
BAG_OF_WORDS_SHAPE = Shape(n_layers=0, width=2000, vocabulary=0, causal=False)

JOB_START_SECONDS = 8  # Snakemake and the imports
MODEL_LOAD_SECONDS = 10
# Assumed and not measured: a modest data-centre GPU in float32.
GPU_FLOPS = 5e12
CPU_FLOPS = 5e10  # a core
DISK_BYTES_PER_SECOND = 200 * MB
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


def probe_mem_mb(measures: list[Measure], shape: Shape, task: Task, threads: int) -> int:
    return 700 + threads * max(measure.memory_bytes(task, shape.width) for measure in measures) // MB


def requested_mem_mb(job: Job, attempt: int) -> int:
    return int(job.mem_mb * 1.5 ** (attempt - 1))


def requested_minutes(job: Job, attempt: int) -> int:
    # Cells share out over threads; a GPU does not.
    seconds = job.seconds / job.threads if job.cells else job.seconds
    return int((SPARE_MINUTES + math.ceil(TIME_MARGIN * seconds / 60)) * 2 ** (attempt - 1))
