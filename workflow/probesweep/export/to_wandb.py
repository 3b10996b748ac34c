"""Sending a model's curves to Weights & Biases, where each model of a study is one run.

Nothing that a run has logged can be changed. So a record says what has been sent, only the rest is sent, and if values
that were sent no longer hold, the curves go to a new run.
"""

import logging
import secrets
from pathlib import Path

import wandb
from pydantic import BaseModel, Field

from probesweep.export.curves import Curves, by_step
from probesweep.fingerprint import fingerprint
from probesweep.formats import read_record, write_record

log = logging.getLogger(__name__)

# W&B drops what is logged at an earlier step than its own. With an axis of their own, steps can come in any order.
STEP_AXIS = "training_step"


class Sent(BaseModel):
    run_id: str = Field(default_factory=lambda: secrets.token_hex(8))
    curves: Curves = {}
    rows: int = 0
    interrupted: bool = False  # if so, it is unknown how much has arrived

    def still_holds(self, curves: Curves) -> bool:
        """A curve that the study no longer has at all does no harm."""
        return all(old.items() <= curves[name].items() for name, old in self.curves.items() if name in curves)


def send_curves(curves: Curves, destination: str, study: str, model: str, folder: Path) -> None:
    """`destination` is a project, or entity/project. `folder` gets the record, and W&B's own files."""
    path = folder / f"{fingerprint(destination, model)}.json"
    sent = Sent.model_validate(read_record(path) or {})
    if sent.interrupted or not sent.still_holds(curves):
        reason = "was interrupted" if sent.interrupted else "holds values that have since changed or been left out"
        log.warning("The export of '%s' to the W&B run %s %s. It goes on in a new run.", model, sent.run_id, reason)
        sent = Sent()
    new = {}
    for name, curve in curves.items():
        new[name] = {step: value for step, value in curve.items() if step not in sent.curves.get(name, {})}
    rows = by_step(new)
    if not rows:
        return

    folder.mkdir(parents=True, exist_ok=True)
    entity, _, project = destination.rpartition("/")
    with wandb.init(
        entity=entity or None,
        project=project,
        id=sent.run_id,
        resume="allow",
        name=f"{study}/{model}",
        group=study,
        job_type="probesweep",
        dir=folder,
        settings=wandb.Settings(silent=True, console="off", disable_git=True, save_code=False),
    ) as run:
        if run.disabled:
            return
        write_record(path, sent.model_dump() | {"interrupted": True})
        run.define_metric(STEP_AXIS)
        run.define_metric("*", step_metric=STEP_AXIS)
        for step, values in rows.items():
            # Offline, a run does not know where it left off, so its rows are numbered here.
            run.log({STEP_AXIS: step, **values}, step=sent.rows, commit=True)
            sent.rows += 1
    sent.curves |= curves
    write_record(path, sent.model_dump())
