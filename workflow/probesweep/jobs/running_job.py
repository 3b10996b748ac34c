"""What every job does: skip what is stored, go on past a result that fails, and delete used temporary files."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from probesweep.atomic import is_disk_full, remove
from probesweep.errors import UPGRADED, MachineError, ProbesweepError, UserFunctionError
from probesweep.formats import read_record, write_record
from probesweep.products.product import Product, StandaloneProduct
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.job_files import JobFile, JobOutput, LayersByKey, failure_notes, relative_to_store
from probesweep.store.layout import StoreListing

log = logging.getLogger(__name__)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ProbesweepError) else repr(error)


class FailureNotes:
    """Why a command failed, for the summary at the end of the run. Use it in a `with` block."""

    def __init__(self, job_file: Path) -> None:
        self._job_file = job_file
        self._path = failure_notes(job_file)
        self.reasons: list[str] = []
        # What the attempt before this one was working on, if it was killed.
        self.killed_at: str | None = (read_record(self._path) or {}).get("working_on")

    def __enter__(self) -> "FailureNotes":
        self._path.unlink(missing_ok=True)
        return self

    def working_on(self, subject: str) -> None:
        """A job that is killed cannot say so afterwards, so this says it in advance."""
        reason = f"{subject}: its job was killed while at work on it, perhaps for time or memory."
        write_record(self._path, {"reasons": [*self.reasons, reason], "working_on": subject})

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and (not self.reasons or isinstance(error, MachineError)):
            self.reasons.append(_reason(error))
        self._path.unlink(missing_ok=True)
        if self.reasons and self._job_file.exists():
            try:
                write_record(self._path, {"reasons": self.reasons})
            except (OSError, MachineError):
                log.warning("Could not write %s.", self._path)


class RunningJob:
    def __init__(self, path: Path, notes: FailureNotes, inputs: Iterable[Path] = (), on_failure: str = "stop") -> None:
        """`inputs` are earlier jobs' outputs. `on_failure` is as for the flag --on-failure."""
        self._file = JobFile.load(path)
        self._launched = path.stat().st_mtime
        self._resolved = ResolvedStudy.load(path.parent / self._file.study)
        self._forced = set(self._file.forced)
        self._on_failure = on_failure
        self.store = self._resolved.store
        self.notes = notes
        self.timing: dict[str, float] = {}
        self._products = self._products_of(self._file.work)

        failed_inputs = {key for output in inputs for key in JobOutput.load(output).failed}
        self._failed: set[str] = set()
        self._to_retry: set[str] = set()  # the failed results that make the job fail
        self._reported: set[object] = set()
        self._vanished: list[Product] = []  # training deleted their checkpoint while this job was waiting or at work
        self.to_do: list[Product] = []
        listing = StoreListing(self.store)
        # An earlier attempt, or another study, may have stored some of the work.
        for product in self._products:
            part = self._missing_part(product, listing)
            if part and any(needed.key in failed_inputs for needed in part.inputs):
                self._failed.add(part.key)
            elif part:
                self.to_do.append(part)

        # For each temporary file, the keys of the results that this job has yet to compute from it.
        self._readers: dict[Path, set[str]] = defaultdict(set)
        for product in self.to_do:
            for temporary in self._temporary_inputs(product):
                self._readers[temporary].add(product.key)

    def _products_of(self, parts: LayersByKey) -> list[Product]:
        products = self._resolved.products
        if not parts.keys() <= products.keys():
            raise ProbesweepError(UPGRADED)
        return [products[key].with_layers(layers) for key, layers in parts.items()]

    def is_forced(self, product: Product) -> bool:
        return product.key in self._forced

    def _missing_part(self, product: Product, listing: StoreListing) -> Product | None:
        files = product.find(listing)
        if self.is_forced(product):
            files = [path for path in files if path.stat().st_mtime >= self._launched]
        return product.missing_part(files)

    @contextmanager
    def trying(self, *products: Product) -> Iterator[None]:
        """An error in the block makes these results fail, and the job goes on with its others."""
        try:
            yield
        except Exception as error:
            if isinstance(error, MachineError) or is_disk_full(error):
                raise
            checkpoint = products[0].checkpoint
            if products[0].rule == "extract" and checkpoint and checkpoint.is_gone():
                log.warning("%s has been deleted, and is skipped.", checkpoint)
                self._vanished += products
                return
            keys = [product.key for product in products]
            self._failed.update(keys)
            retry_may_help = not isinstance(error, UserFunctionError)
            if self._on_failure == "stop" or (self._on_failure == "retry" and retry_may_help):
                self._to_retry.update(keys)
            self._report_failure(products[0], error)

    def _report_failure(self, product: Product, error: Exception) -> None:
        """The terminal gets each failure once, and the log file gets them all."""
        reason = f"{product}: {_reason(error)}"
        # A user's function tends to fail alike for every checkpoint and task, so that counts as one failure.
        failure = product.table_names() if isinstance(error, UserFunctionError) else reason
        if failure in self._reported:
            log.info("%s", reason)
            return
        self._reported.add(failure)
        self.notes.reasons.append(reason)
        log.error("%s", reason, exc_info=not isinstance(error, ProbesweepError))

    def _temporary_inputs(self, product: Product) -> list[Path]:
        paths = []
        for needed in product.inputs:
            paths += self._resolved.products[needed.key].temporary_paths(self.store)
        return paths

    def release_inputs(self, products: Sequence[Product]) -> None:
        """Call it when the work on these results has ended. It deletes the temporary files that no job needs now."""
        paths = set()
        for product in products:
            if product.key not in self._to_retry:
                for path in self._temporary_inputs(product):
                    self._readers[path].discard(product.key)
                    paths.add(path)
        for path in paths:
            if not self._readers[path] and self._other_jobs_are_done_with(path):
                remove(path)

    def _other_jobs_are_done_with(self, path: Path) -> bool:
        listing = StoreListing(self.store)
        for parts in self._file.other_readers.get(str(path.relative_to(self.store.root)), ()):
            if any(self._missing_part(product, listing) for product in self._products_of(parts)):
                return False
        return True

    def finish(self, output: Path) -> None:
        self.release_inputs(self._products)
        if self._to_retry:
            raise ProbesweepError(f"{len(self.notes.reasons)} of the job's parts failed; the others are stored.")
        listing = StoreListing(self.store)
        self._failed.update(product.key for product in self._vanished if self._missing_part(product, listing))
        files = {}
        for product in self._products:
            # After a forced result has failed, the store still holds the one that it was to replace.
            if product.key not in self._failed:
                files[product.key] = product.find(listing)
        JobOutput(relative_to_store(files, self.store.root), sorted(self._failed), self.timing).save(output)


def run_standalone(job: RunningJob) -> None:
    """The body of the rules `task`, `fetch`, `tokenize`, `train` and `download`."""
    for product in job.to_do:
        assert isinstance(product, StandaloneProduct)
        with job.trying(product):
            product.make(job.store, job.is_forced(product))
