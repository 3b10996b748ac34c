"""The `train` rule: train the demo's model, unless the store holds it whole."""

from probesweep.atomic import replacing
from probesweep.planning.plan import Job, Plan
from probesweep.store.locks import Lock, folder_hashes, read_lock, write_lock


def run(plan: Plan, job: Job, threads: int) -> None:
    origin = plan.checkpoints[job.checkpoint or 0].encoder.weights
    assert origin.recipe
    folder = origin.folder.parent
    lock = read_lock(plan.store.lock(folder.name))
    if lock and lock.hashes == folder_hashes(folder):
        return
    from probesweep.training.train import train

    with replacing(folder) as scratch:
        scratch.mkdir()
        train(origin.recipe, scratch)
        write_lock(plan.store.lock(folder.name), Lock("trained", None, folder_hashes(scratch)))
