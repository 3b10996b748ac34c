"""The model of cost behind packing, `probesweep plan`, and each job's requests. Probes price their own cells.

docs/performance.md says where the constants come from.
"""

import math
import os
from typing import NamedTuple

from probesweep.analyses.analysis import Analysis
from probesweep.analyses.drift import Drift
from probesweep.models.known import PYTHIA
from probesweep.models.shape import Shape
from probesweep.probes.measure import BAG_OF_WORDS_WIDTH, Measure
from probesweep.store.checkpoints import Checkpoint
from probesweep.store.resolved import Wanted
from probesweep.tasks.task import Task

MB = 10**6

START_SECONDS = {"extract": 20, "probe": 8, "tokenize": 20, "train": 20}  # Snakemake and the imports
LOAD_SECONDS = 1
CPU_FLOPS = 5e10  # a core
# Assumed and not measured: a modest data-centre GPU in float32, a shared file system, and the Hub.
GPU_FLOPS = 5e12
DISK_BYTES_PER_SECOND = 200 * MB
HUB_BYTES_PER_SECOND = 100 * MB
# A cluster job holds two Snakemake processes, and a GPU job CUDA's libraries too.
SNAKEMAKE_MB, PROBE_MB, EXTRACT_MB = 400, 700, 4000
WINDOW = 8192  # examples
CELL_BYTES, SKETCH_BYTES = 4000, 2**15
# Requests leave room for a slower node, less where the node is dear. Each retry doubles them.
TIME_MARGIN = {"extract": 2, "probe": 3, "tokenize": 3, "train": 2}
SPARE_MINUTES = 5


class Price(NamedTuple):
    seconds: float
    memory_bytes: int
    disk_bytes: int


def _disk_bytes(measure: Measure | Analysis, task: Task, width: int) -> int:
    is_sketch = isinstance(measure, Drift)
    return CELL_BYTES + is_sketch * (SKETCH_BYTES + 2 * width * task.vectors_per_row * min(task.n_classes, 16))


class Prices:
    """Of one cell. Checkpoints of a model share them, so each is worked out once."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], dict[str, Price]] = {}

    def of(self, wanted: Wanted) -> dict[str, Price]:
        task = wanted.task
        width = wanted.encoder.shape.width if wanted.encoder else BAG_OF_WORDS_WIDTH // task.vectors_per_row
        if (key := (id(wanted.measures), width)) not in self._known:
            self._known[key] = {
                m.fingerprint: Price(m.seconds(task, width), m.memory_bytes(task, width), _disk_bytes(m, task, width))
                for m in wanted.measures
            }
        return self._known[key]


def vector_bytes(shape: Shape, count: int) -> int:
    return 4 * (shape.n_layers + 1) * count * shape.width


def download_bytes(checkpoint: Checkpoint) -> int:
    """Pythia is stored as float16, with its attention masks. Of others, float32 is assumed."""
    encoder = checkpoint.encoder
    sources = [o.source for o in encoder.origins if o.kind == "hub" and o.part == "model"]
    return sum(int((2.3 if PYTHIA.fullmatch(source) else 4) * encoder.shape.parameters) for source in sources)


def extract_flops(shape: Shape, embed: list[Task], score_pairs: list[Task]) -> float:
    # A masked model reads a sentence once for each of its tokens.
    passes = sum(task.n_tokens * (1 if shape.causal else 1.3 * task.n_tokens / task.n_rows) for task in score_pairs)
    head = shape.vocabulary * shape.width * sum(task.n_tokens for task in score_pairs)
    return 2 * (shape.body_parameters * (sum(task.n_tokens for task in embed) + passes) + head)


def extract_seconds(shape: Shape, embed: list[Task], score_pairs: list[Task]) -> float:
    moved = 4 * shape.parameters + vector_bytes(shape, sum(task.n_vectors for task in embed))
    rate = 2 * CPU_FLOPS if os.environ.get("PROBESWEEP_DEVICE") == "cpu" else GPU_FLOPS
    return LOAD_SECONDS + extract_flops(shape, embed, score_pairs) / rate + moved / DISK_BYTES_PER_SECOND


def extract_mem_mb(shape: Shape, embed: list[Task]) -> int:
    # One window is being filled, one waits, and one is being written.
    windows = 3 * vector_bytes(shape, min(max((task.n_vectors for task in embed), default=0), WINDOW))
    return SNAKEMAKE_MB + EXTRACT_MB + (6 * shape.parameters + windows) // MB


def probe_mem_mb(cell_bytes: int, threads: int) -> int:
    return SNAKEMAKE_MB + PROBE_MB + threads * cell_bytes // MB


def requested_minutes(rule: str, seconds: float) -> int:
    return SPARE_MINUTES + math.ceil(TIME_MARGIN.get(rule, 1) * seconds / 60)
