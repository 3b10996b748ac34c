"""`probesweep fetch`: get the teacher and the tokenizer that a recipe takes from the Hub."""

from pathlib import Path

from probesweep.commands.job import Outcome
from probesweep.commands.weights import download_checkpoint
from probesweep.store.jobs import FetchJob


def run(spec: Path, output: Path, outcome: Outcome, **_: object) -> None:
    job = FetchJob.load(spec)
    for checkpoint in job.checkpoints:
        download_checkpoint(checkpoint, [], job.store)
    origins = [origin for checkpoint in job.checkpoints for origin in checkpoint.encoder.origins]
    outcome.write_links(output, {origin.key: origin.folder for origin in origins if origin.kind == "hub"})
