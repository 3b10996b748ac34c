"""Every layer of pythia-70m for each word of EWT's sentences, on two threads, without loading the model."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from minicons.cwe import CWE

from benchmarks.common import must_agree, show, task_rows, timed
from probesweep.models.embedding import embed
from probesweep.models.loading import load_model
from probesweep.probes.probe_input import Floats
from probesweep.tasks.rows import Examples

THREADS = 2
Embedder = Callable[[Examples], Floats]


def words_of(texts: list[str]) -> Examples:
    """Split at spaces, as NeuroX needs."""
    return Examples(
        texts, spans=[(row, *m.span()) for row, text in enumerate(texts) for m in re.finditer(r"\S+", text)]
    )


def minicons(folder: str) -> Embedder:
    """It reads a sentence once for each word. A batch is one sentence's words, so nothing is padded."""
    model = CWE(folder, "cpu", dtype=torch.float32)

    @torch.inference_mode()
    def embedder(examples: Examples) -> Floats:
        asked = ([(text, word.span()) for word in re.finditer(r"\S+", text)] for text in examples.texts)
        return torch.cat([torch.stack(model.extract_representation(words, "all")) for words in asked], dim=1).numpy()

    return embedder


def neurox(folder: str) -> Embedder:
    from neurox.data.extraction.transformers_extractor import extract_sentence_representations, get_model_and_tokenizer

    model, tokenizer = get_model_and_tokenizer(folder)
    extract = partial(extract_sentence_representations, model=model.float(), tokenizer=tokenizer, aggregation="average")

    def embedder(examples: Examples) -> Floats:
        with redirect_stdout(io.StringIO()):
            return np.concatenate([extract(text)[0] for text in examples.texts], axis=1, dtype=np.float32)

    return embedder


def run() -> None:
    folder = snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "*.safetensors"])
    loaded = load_model(Path(folder), devices=[torch.device("cpu")])
    texts = [" ".join(text.split()) for text in task_rows("ewt_upos").texts]
    # minicons finds a word by its tokens, so it confuses two that are spelt alike. It fails on a lone token.
    unrepeated = [text for text in texts if " " in text and all(text.count(word) == 1 for word in text.split())]
    peers = {"minicons": (minicons, unrepeated[:150]), "NeuroX": (neurox, texts[:500])}
    if not find_spec("neurox"):
        print("  NeuroX, the faster peer, is left out. Its pins are too old: pip install --no-deps neurox h5py")
        del peers["NeuroX"]
    for name, (peer, sample) in peers.items():
        examples, embedder = words_of(sample), peer(folder)
        embed(loaded, words_of(sample[:8]), "mean", THREADS)
        product, result = timed(partial(embed, loaded, examples, "mean", THREADS))
        torch.set_num_threads(THREADS)
        embedder(words_of(sample[:8]))
        took, found = timed(partial(embedder, examples))
        error = np.linalg.norm(found - result.vectors, axis=2) / np.linalg.norm(result.vectors, axis=2)
        must_agree(error.max() < 0.01, f"the words' vectors ({name})")
        show(name, took / product, "at least 3", f"{took:.1f} s against {product:.1f} s for {len(examples)} words")
    torch.set_num_threads(1)
