"""Extraction on a GPU in float32, with random weights in the shapes of Pythia, resident and with `max_memory`."""

import gc
import random
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, GPTNeoXConfig

from benchmarks.common import must_agree, timed
from probesweep.models.device import device_name, working_gpus
from probesweep.models.embedding import embed
from probesweep.models.loading import load_model
from probesweep.models.shape import Shape, known_shape
from probesweep.tasks.grammar import vocabulary
from probesweep.training.grammar_model import word_tokenizer

GB = 10**9
MAX_MEMORY = {"410m": 400 * 10**6, "12b": 20 * GB}
TEXTS, WORDS = 4096, 12


def save_random_model(shape: Shape, folder: Path) -> None:
    config = GPTNeoXConfig(
        vocab_size=shape.vocabulary,
        hidden_size=shape.width,
        intermediate_size=4 * shape.width,
        num_hidden_layers=shape.n_layers,
        num_attention_heads=shape.width // 128,
    )
    with torch.device("cuda"):
        AutoModel.from_config(config, dtype=torch.float16).save_pretrained(folder, max_shard_size="5GB")
    word_tokenizer().save_pretrained(folder)


def measure(folder: Path, shape: Shape, texts: list[str], max_memory: int | None) -> np.ndarray:
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    loading, loaded = timed(partial(load_model, folder, max_memory=max_memory))
    held = torch.cuda.memory_allocated()
    seconds, result = timed(partial(embed, loaded, texts, "mean"))
    rate = 2 * shape.body_parameters * TEXTS * WORDS / seconds / 1e12
    print(
        f"    max_memory {max_memory and max_memory / GB} GB: loads in {loading:.1f} s, embeds in {seconds:.1f} s "
        f"({rate:.0f} TFLOP/s); holds {held / GB:.1f} GB, and {torch.cuda.max_memory_allocated() / GB:.1f} at the peak",
        flush=True,
    )
    return result.vectors


def run() -> None:
    print(f"  {device_name(working_gpus()[0])}, torch {torch.__version__}; {TEXTS:,} texts of {WORDS} tokens")
    # Random words share next to no prefixes, so every token is computed.
    rng = random.Random(0)
    texts = [" ".join(rng.choices(vocabulary(), k=WORDS)) for _ in range(TEXTS)]
    for size, max_memory in MAX_MEMORY.items():
        shape = known_shape(f"EleutherAI/pythia-{size}")
        assert shape
        print(f"  pythia-{size}")
        with tempfile.TemporaryDirectory() as folder:
            save_random_model(shape, Path(folder))
            streamed, resident = (measure(Path(folder), shape, texts, limit) for limit in (max_memory, None))
        must_agree(np.array_equal(streamed, resident), "some bit of the vectors")
