"""Extracting EWT's words with pythia-70m, for parts of speech and dependencies together."""

import shutil

from huggingface_hub import snapshot_download

from benchmarks.common import must_agree, show, working_folder
from benchmarks.jobs import frozen_plan, run_job


def extract(part: str) -> tuple[float, float]:
    model = snapshot_download("EleutherAI/pythia-70m", allow_patterns=["*.json", "*.safetensors"])
    tasks = [{"name": name, "part": part} for name in ("ewt_upos", "ewt_deprel")]
    folder = working_folder("treebank", {"models": [model], "tasks": tasks, "probes": ["ridge"]})
    plan = frozen_plan(folder)
    run_job(plan, "task")
    cost = run_job(plan, "extract", 2)
    must_agree(len(list(folder.glob("store/embeddings/*/*"))) == 1, "extracting the two tasks once")
    shutil.rmtree(folder)
    return cost


def run() -> None:
    (dev_seconds, dev), (train_seconds, train) = extract("dev"), extract("train")
    detail = f"{train:.0f} MB in {train_seconds:.0f} s, {dev:.0f} MB in {dev_seconds:.0f} s"
    show("peak memory for EWT train, over dev", train / dev, "at most 1.3", detail)
