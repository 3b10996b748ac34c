"""How much memory a model needs, estimated for planning. It needs no torch."""

import os

from probesweep.gpus import DEVICE_VARIABLE
from probesweep.models.checkpoint import Encoder

BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
BYTES_PER_VALUE = {"float32": 4, "bfloat16": 2, "float16": 2}
# Beside the states of all layers, the block that is running holds about this many values per token and unit of width.
BLOCK_ACTIVATIONS = 14


def weight_bytes(encoder: Encoder) -> int:
    return BYTES_PER_VALUE[encoder.dtype] * encoder.parameters


def batch_bytes(encoder: Encoder) -> int:
    """Of a full batch on a GPU."""
    shape = encoder.shape
    values_per_token = (shape.n_layers + 1 + BLOCK_ACTIVATIONS) * shape.width
    return BYTES_PER_VALUE[encoder.dtype] * values_per_token * (encoder.batch_tokens or BATCH_TOKENS["cuda"])


def host_bytes(encoder: Encoder) -> int:
    """What the weights take of a node's own memory. Slurm counts the file cache too, but frees it when it must."""
    if encoder.max_memory and os.environ.get(DEVICE_VARIABLE) == "cpu":
        # Each running batch also holds the matrix that it is using.
        return 2 * min(encoder.max_memory, weight_bytes(encoder))
    # A model that is placed in parts goes straight from its files to the GPUs. Any other is first converted whole.
    return (4 if encoder.max_memory or encoder.gpus > 1 else 6) * encoder.parameters
