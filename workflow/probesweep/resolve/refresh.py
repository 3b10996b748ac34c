"""`probesweep refresh`: the one way in which a locked revision moves to a newer commit."""

from collections.abc import Collection, Iterator

from probesweep.errors import ProbesweepError, suggestion
from probesweep.formats import write_record
from probesweep.models.checkpoint import Origin
from probesweep.models.hub import Hub, MissingRevisionError
from probesweep.resolve.hub_datasets import refresh_datasets
from probesweep.resolve.origins import hub_key
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock


def refresh_revisions(resolved: ResolvedStudy, models: Collection[str] = ()) -> Iterator[str]:
    """Move each Hub revision to its newest commit, and yield a line for each that moved. Old results stay stored."""
    if resolved.study.pin:
        raise ProbesweepError("This study has a `pin`, which decides its commits. Drop that first.")
    names = [model.name for model in resolved.study.models]
    for name in models:
        if name not in names:
            raise ProbesweepError(f"The study has no model '{name}'. {suggestion(name, names)}")
    seen = set()
    for checkpoint in resolved.checkpoints:
        if models and checkpoint.model not in models:
            continue
        training = resolved.trainings.get(checkpoint.model)
        for origin in [*checkpoint.encoder.origins, *(training.origins if training else ())]:
            if origin.kind == "hub" and origin.key not in seen:
                seen.add(origin.key)
                yield from _refresh_origin(origin, resolved.store, checkpoint.encoder.remote_code)
    if not models:
        yield from refresh_datasets(resolved.study.tasks, resolved.store)


def _refresh_origin(origin: Origin, store: Store, remote_code: bool) -> Iterator[str]:
    lock = read_lock(store.lock(origin.key))
    old_commit = origin.commit or (lock and lock.commit)
    if not origin.revision or not old_commit:
        return
    try:
        commit = Hub(store.cache).listing(origin.source, origin.revision).commit
    except MissingRevisionError as error:
        yield f"{error} It stays at {old_commit[:12]}."
        return
    if commit != old_commit:
        key = hub_key(origin.source, origin.revision, origin.part, remote_code)
        write_record(store.refreshed(key), {"commit": commit})
        store.shape(origin.source, origin.revision).unlink(missing_ok=True)
        yield f"{origin.source} at '{origin.revision}' moved from {old_commit[:12]} to {commit[:12]}."
