"""`probesweep download`: get the Hub files of a batch of checkpoints."""

from pathlib import Path

from probesweep.commands.job import Outcome
from probesweep.commands.weights import download_checkpoint
from probesweep.store.jobs import ExtractJob


def run(spec: Path, output: Path, outcome: Outcome, **_: object) -> None:
    job, links = ExtractJob.load(spec), dict[str, Path]()
    for extraction in job.unfinished():
        checkpoint = extraction.checkpoint
        with outcome.trying(str(checkpoint)):
            download_checkpoint(checkpoint, job.siblings[checkpoint.model], job.store)
            links |= {origin.key: origin.folder for origin in checkpoint.encoder.origins if origin.kind == "hub"}
    outcome.write_links(output, links)
