"""`probesweep train`: train a model from its recipe, unless the store holds it whole."""

from pathlib import Path

from probesweep.atomic import replacing
from probesweep.commands.job import Outcome
from probesweep.store.jobs import TrainJob
from probesweep.store.locks import Lock, folder_hashes, read_lock, write_lock


def run(spec: Path, output: Path, outcome: Outcome, **_: object) -> None:
    job = TrainJob.load(spec)
    assert job.origin.recipe
    folder = job.origin.folder.parent
    lock = read_lock(job.store.lock(folder.name))
    if not lock or lock.hashes != folder_hashes(folder):
        from probesweep.training.train import train

        with replacing(folder) as scratch:
            scratch.mkdir()
            train(job.origin.recipe, scratch)
            write_lock(job.store.lock(folder.name), Lock("trained", None, folder_hashes(scratch)))
    outcome.write_links(output, {folder.name: folder})
