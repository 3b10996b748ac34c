"""The `download` rule."""

from probesweep.commands.weights import download_checkpoint
from probesweep.planning.plan import Job, Plan
from probesweep.store.identical import Sibling


def run(plan: Plan, job: Job, threads: int) -> None:
    for index in plan.job(f"extract/{job.holder}").extract:
        checkpoint = plan.checkpoints[index]
        siblings = [Sibling.of(other) for other in plan.checkpoints if other.model == checkpoint.model]
        download_checkpoint(checkpoint, siblings, plan.store)
