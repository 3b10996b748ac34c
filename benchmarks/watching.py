"""`probesweep watch` when it is idle: the CPU time of one poll of a run whose checkpoints are all probed."""

import os
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

from benchmarks.common import working_folder
from probesweep.watch.holder import Holder
from support import tiny

POLLS = 9


def idle_seconds(checkpoints: int) -> float:
    with chdir(working_folder("watching", {"models": ["run"], "tasks": ["passive"]})):
        # A poll reads only the sizes and times of files, so it does not matter how large the model is.
        model = tiny.save_model(Path("model"))
        for name in ("trainer_state.json", "training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth"):
            (model / name).write_text("{}")
        for step in range(checkpoints):
            Path(f"run/checkpoint-{step}").mkdir(parents=True)
            for path in model.iterdir():
                os.link(path, f"run/checkpoint-{step}/{path.name}")
        holder = Holder(Path("config.yaml"))
        waiting = holder.poll()
        holder.runs[0].release(waiting)
        seconds = []
        for _ in range(POLLS):
            started = time.process_time()
            holder.poll()
            seconds.append(time.process_time() - started)
    return median(seconds)


def run() -> None:
    for checkpoints in (4, 100, 1000):
        print(f"  {checkpoints:5,} checkpoints in the folder: {1000 * idle_seconds(checkpoints):6.1f} ms (under 1,000)")
