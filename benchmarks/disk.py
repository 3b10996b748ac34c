"""Peak size of the store with `keep_embeddings: false` and a cap of 2, from a stand-in hub."""

import time
from contextlib import suppress
from pathlib import Path

from benchmarks.common import start_snakemake, working_folder
from probesweep.errors import ProbesweepError
from support import tiny
from support.hub import StandInHub


def size(folder: Path) -> int:
    total = 0
    # Files come and go while they are counted.
    with suppress(FileNotFoundError):
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size if path.is_file() else 0
    return total


def run() -> None:
    for count in (4, 40):
        steps = list(range(10, 10 + count))
        study = {
            "models": [{"name": "m", "source": "lab/tiny", "checkpoints": steps}],
            "tasks": [{"name": "t", "file": "t.csv"}],
            "probes": ["ridge"],
            "keep_embeddings": False,
            "max_checkpoints_on_disk": 2,
        }
        folder, peak = working_folder("disk", study), 0
        tiny.save_task(folder / "t.csv", seed=0, count=1000)
        with StandInHub() as hub:
            for step in steps:
                model = tiny.save_model(folder / "model", step, hidden_size=256, intermediate_size=1024)
                hub.publish("lab/tiny", f"step{step}", model)
            process = start_snakemake(folder, {"HF_ENDPOINT": hub.url})
            while process.poll() is None:
                peak = max(peak, size(folder / "store"))
                time.sleep(0.05)
        if process.returncode:
            raise ProbesweepError(f"Snakemake failed: see {folder / 'log'}.")
        print(f"  {count} checkpoints: {peak / 1e6:.1f} MB at the peak, {size(folder / 'store') / 1e6:.1f} MB left")
