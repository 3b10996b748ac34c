"""Bounding the disk: admitting checkpoints a few at a time, and deleting their files once used."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from probesweep.atomic import remove
from probesweep.planning.plan import Plan

DOWNLOADS_AT_ONCE = 2


class Gate:
    """Stands before the scheduler. Jobs are named as in the plan; any other name passes.

    A checkpoint holds a place from its first job to its last. If one of those fails, its files stay for the
    next run, but only until another checkpoint needs the place.
    """

    def __init__(self, plan: Plan, is_finished: Callable[[str], bool]) -> None:
        self.capacity = plan.study.max_checkpoints_on_disk
        self._is_finished = is_finished
        self._root = plan.store.transient
        self._users: dict[str, dict[Path, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._holder: dict[str, str] = {}
        for name, job in plan.jobs.items():
            paths = [plan.checkpoints[index].encoder.weights.folder for index in job.extract]
            if job.cells and job.checkpoint is not None and job.task is not None:
                encoder = plan.checkpoints[job.checkpoint].encoder.fingerprint
                paths.append(plan.store.embedding(encoder, plan.tasks[job.task].fingerprint).parent)
            for path in paths:
                if job.holder and path.parent == self._root:
                    self._users[job.holder][path].append(name)
                    for needed in (name, f"download/{job.holder}", f"extract/{job.holder}"):
                        self._holder[needed] = job.holder
        self._on_disk = [holder for holder, paths in self._users.items() if any(p.exists() for p in paths)]

    def sweep(self) -> None:
        """Delete what an interrupted run left and this one does not need."""
        needed = {path for paths in self._users.values() for path in paths}
        for path in self._root.iterdir() if self._root.is_dir() else ():
            if path not in needed:
                remove(path)

    def release_finished(self) -> None:
        for holder in list(self._on_disk):
            paths = self._users[holder]
            for path in [path for path, jobs in paths.items() if all(map(self._is_finished, jobs))]:
                remove(path)
                del paths[path]
            if not paths:
                self._on_disk.remove(holder)

    def _busy(self, jobs: Iterable[str]) -> set[str]:
        return {holder for job in jobs if (holder := self._holder.get(job)) in self._on_disk and holder}

    def admit(self, ready: Collection[str], running: Collection[str]) -> list[str]:
        """The ready jobs that may start."""
        self.release_finished()
        busy = self._busy([*ready, *running])
        admitted, downloads = set(busy), sum(job.startswith("download/") for job in running)
        result = []
        for job in sorted(ready, key=lambda job: (self._holder.get(job) not in busy, job)):
            holder, is_download = self._holder.get(job), job.startswith("download/")
            if is_download and downloads >= DOWNLOADS_AT_ONCE:
                continue
            if holder and holder not in admitted and len(admitted) >= self.capacity:
                continue
            admitted |= {holder} if holder else set()
            downloads += is_download
            result.append(job)
        return result

    def start(self, chosen: Collection[str], others: Collection[str]) -> None:
        """Make room for the chosen jobs. `others` are those ready or running."""
        for holder in filter(None, map(self._holder.get, chosen)):
            if holder not in self._on_disk:
                self._on_disk.append(holder)
        busy = self._busy([*chosen, *others])
        for holder in [holder for holder in self._on_disk if holder not in busy]:
            if len(self._on_disk) > self.capacity:
                self._on_disk.remove(holder)
                for path in self._users[holder]:
                    remove(path)
