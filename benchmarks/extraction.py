"""Every layer of pythia-70m on the five tasks, on two threads, without loading the model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import TASKS, must_agree, show, task_rows, timed
from probesweep.models.embedding import embed
from probesweep.models.loading import load_model
from probesweep.probes.probe_input import Floats

THREADS = 2
Embedder = Callable[[list[str]], Floats]


def auto_model(folder: str) -> Embedder:
    model = AutoModel.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder, pad_token="<|endoftext|>", padding_side="right")

    @torch.inference_mode()
    def in_file_order(texts: list[str]) -> Floats:
        pooled = []
        for start in range(0, len(texts), 64):
            batch = tokenizer(texts[start : start + 64], padding=True, return_tensors="pt")
            states = model(**batch, output_hidden_states=True, use_cache=False).hidden_states
            mask = batch["attention_mask"][..., None]
            pooled.append(torch.stack([(state * mask).sum(1) / mask.sum(1) for state in states]))
        return torch.cat(pooled, dim=1).numpy()

    return in_file_order


def peer(folder: str) -> Embedder:
    """It gives the last layer only, which flatters it a little."""
    model = SentenceTransformer(folder, device="cpu", model_kwargs={"dtype": torch.float32})
    model.tokenizer.pad_token = model.tokenizer.eos_token
    if model[1].get_config_dict().get("pooling_mode") not in (None, "mean"):
        model[1] = type(model[1])(model[0].auto_model.config.hidden_size, pooling_mode="mean")
    return lambda texts: np.asarray(model.encode(texts, batch_size=64, show_progress_bar=False))[None]


def run() -> None:
    folder = snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "*.safetensors"])
    loaded = load_model(Path(folder), devices=[torch.device("cpu")])
    embedders: dict[str, Embedder] = {
        "product": lambda texts: embed(loaded, texts, "mean", THREADS).vectors,
        "AutoModel, batches of 64 in file order": auto_model(folder),
        "sentence-transformers": peer(folder),
    }
    seconds = dict.fromkeys(embedders, 0.0)
    for task in TASKS:
        texts, found = task_rows(task).texts, {}
        for name, embedder in embedders.items():
            torch.set_num_threads(THREADS)
            embedder(texts[:64])
            took, found[name] = timed(partial(embedder, texts))
            seconds[name] += took
            expected = found["product"][-len(found[name]) :]
            error = np.linalg.norm(found[name] - expected, axis=2) / np.linalg.norm(expected, axis=2)
            must_agree(error.max() < 0.01, f"the vectors of {task} ({name})")
    torch.set_num_threads(1)
    product = seconds.pop("product")
    for (name, took), target in zip(seconds.items(), ("at least 1.45", "above 1"), strict=True):
        show(name, took / product, target, f"{took:.1f} s against {product:.1f} s")
