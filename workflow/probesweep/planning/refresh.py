"""`probesweep refresh`: the one way in which a locked revision moves to a newer commit."""

from collections.abc import Collection, Iterator

from probesweep.errors import ProbesweepError, suggestion
from probesweep.formats import write_record
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.planning.datasets import refresh_datasets
from probesweep.planning.origins import hub_key
from probesweep.store.locks import read_lock
from probesweep.store.resolved import ResolvedStudy


def refresh(plan: ResolvedStudy, models: Collection[str] = ()) -> Iterator[str]:
    """Yields a line for each revision that moved. What was stored for the old commit stays."""
    if plan.study.pin:
        raise ProbesweepError("This study has a `pin`, which decides its commits. Drop that first.")
    names = [model.name for model in plan.study.models]
    for name in set(models) - set(names):
        raise ProbesweepError(f"The study has no model '{name}'. {suggestion(name, names)}")
    hub, store, seen = Hub(plan.store.cache), plan.store, set()
    for checkpoint in plan.checkpoints:
        training = plan.trainings.get(checkpoint.model)
        origins = [*checkpoint.encoder.origins, *(training.origins if training else ())]
        for origin in origins if checkpoint.model in (models or names) else ():
            lock = read_lock(store.lock(origin.key))
            known = origin.commit or (lock and lock.commit)
            if origin.kind != "hub" or not origin.revision or not known or origin.key in seen:
                continue
            seen.add(origin.key)
            try:
                commit = hub.listing(origin.source, origin.revision).commit
            except MissingRevisionError as error:
                yield f"{error} It stays at {known[:12]}."
                continue
            if commit != known:
                key = hub_key(origin.source, origin.revision, origin.part, checkpoint.encoder.remote_code)
                write_record(store.refreshed(key), {"commit": commit})
                store.shape(origin.source, origin.revision).unlink(missing_ok=True)
                yield f"{origin.source} at '{origin.revision}' moved from {known[:12]} to {commit[:12]}."
    if not models:
        yield from refresh_datasets(plan.study.tasks, store)
