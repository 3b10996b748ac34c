"""`probesweep extract`: load each checkpoint of a batch once, and store all that needs its weights.

While the model computes, one thread reads the next checkpoint's files and another writes the last vectors.
"""

import gc
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch

from probesweep.atomic import remove
from probesweep.commands.job import Outcome
from probesweep.commands.loading import identify, load
from probesweep.environment import package_versions, process_seconds, processor
from probesweep.errors import ProbesweepError
from probesweep.formats import write_record
from probesweep.models.device import choose_device, set_precision
from probesweep.models.embedding import embed_windows
from probesweep.models.likelihood import sentence_scores
from probesweep.models.loading import LoadedModel
from probesweep.store.checkpoints import Encoder, Origin
from probesweep.store.embeddings import writing_embeddings
from probesweep.store.jobs import Extraction, ExtractJob
from probesweep.store.likelihoods import Likelihoods, likelihoods_path, write_likelihoods
from probesweep.store.tasks import read_rows
from probesweep.tasks.examples import Examples
from probesweep.tasks.task import Task

log = logging.getLogger(__name__)

LOST_SPANS_NAMED = 5


def _as_given(encoder: Encoder, weights: Sequence[Path]) -> Encoder:
    """With its downloaded and trained files taken from the job's inputs."""

    def given(origin: Origin) -> Origin:
        of_a_run = origin.kind == "trained" and origin.part == "model"
        name = Path(origin.folder.parent.name, origin.folder.name) if of_a_run else origin.key
        if folder := next(filter(Path.is_dir, (path / name for path in weights)), None):
            return origin.model_copy(update={"folder": folder})
        raise ProbesweepError(f"--weights lacks {name}, which is deleted once used. Run the `download` job first.")

    return encoder.model_copy(update={k: given(v) for k, v in encoder if isinstance(v, Origin) and v.kind != "local"})


def _read_ahead(encoder: Encoder) -> None:
    """Into the system's cache. Building the model here would change torch's default type under the running one."""
    buffer = bytearray(2**24)
    for origin in encoder.origins:
        for path in (*origin.folder.glob("*.safetensors"), *origin.folder.glob("pytorch_model*.bin")):
            with suppress(OSError), path.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass


class _Extractor:
    def __init__(self, job: ExtractJob, threads: int, outcome: Outcome, disk: ThreadPoolExecutor) -> None:
        self.job, self.threads, self.outcome, self._disk = job, threads, outcome, disk
        self.model_seconds = 0.0
        self._writes: deque[tuple[str, Future[None]]] = deque()
        self._examples: dict[str, Examples] = {}
        self._readings: dict[tuple[object, ...], dict[int, Any]] = {}

    def finish_writing(self, but: int = 0) -> None:
        while len(self._writes) > but:
            subject, write = self._writes.popleft()
            with self.outcome.trying(subject):
                write.result()

    def _write(self, subject: str, action: Callable[..., None], *arguments: Any) -> None:
        self._writes.append((subject, self._disk.submit(action, *arguments)))

    def _examples_of(self, task: Task) -> Examples:
        if task.examples not in self._examples:
            self._examples[task.examples] = read_rows(self.job.store.task(task.fingerprint)).examples
        return self._examples[task.examples]

    def _embed(self, item: Extraction, task: Task, loaded: LoadedModel, record: dict[str, Any]) -> None:
        subject, encoder = str(item.checkpoint), item.checkpoint.encoder.with_pooling(task.pooling)
        examples, path = self._examples_of(task), self.job.vectors(item, task)
        details: dict[str, Any] = {"seconds": 0.0, "truncated": 0, "batch_tokens": math.inf}
        lost: list[int] = []
        # A run's checkpoints differ in their weights alone, so the texts are tokenised once for all of them.
        key = (
            record["setup"],
            encoder.remote_code,
            encoder.chat_template,
            loaded.context,
            encoder.pooling,
            task.examples,
        )
        readings = self._readings.setdefault(key, {}) if len(self.job.extractions) > 1 else None
        with ExitStack() as file:
            shape = encoder.shape.n_layers + 1, len(examples), encoder.shape.width
            writer = file.enter_context(writing_embeddings(path, *shape))
            for window in embed_windows(
                loaded, examples, encoder.pooling, self.threads, encoder.batch_tokens, readings=readings
            ):
                self.finish_writing()
                self._write(subject, writer.add, window.vectors)
                details["seconds"] += window.model_seconds
                details["truncated"] += window.truncated
                details["batch_tokens"] = min(details["batch_tokens"], window.batch_tokens)
                lost += window.lost
                del window
            spans = [(examples.spans or [])[index] for index in lost[:LOST_SPANS_NAMED]]
            named = [f"{examples.texts[text][start:end][:40]!r} in text {text + 1}" for text, start, end in spans]
            writer.extraction = record | details | {"lost": len(lost), "lost_spans": named}
            self._write(subject, file.pop_all().close)
        self.model_seconds += details["seconds"]
        if details["truncated"] or lost:
            message = "%s: %d texts of %s were cut to %s tokens, and %d spans have no vector."
            log.warning(message, subject, details["truncated"], task.name, loaded.context, len(lost))
        log.info("%s: embedded %s (%d vectors) in %.1f s", subject, task.name, len(examples), details["seconds"])

    def _score_pairs(self, item: Extraction, task: Task, loaded: LoadedModel, record: dict[str, Any]) -> None:
        encoder, started, scores = item.checkpoint.encoder, time.perf_counter(), {}
        if loaded.head_kind:
            found = sentence_scores(loaded, self._examples_of(task).texts, self.threads, encoder.batch_tokens)
            scores = {name: [None if math.isnan(x) else x for x in row.tolist()] for name, row in found.items()}
            self.model_seconds += (seconds := time.perf_counter() - started)
            log.info("%s: scored the pairs of %s in %.1f s", item.checkpoint, task.name, seconds)
        likelihoods = Likelihoods(scores, None if loaded.head_kind else loaded.no_head, record)
        write_likelihoods(likelihoods_path(self.job.store, encoder, task), likelihoods)

    def extract(self, item: Extraction, weights: Sequence[Path]) -> None:
        encoder, store = _as_given(item.checkpoint.encoder, weights), self.job.store
        tf32 = set_precision(encoder.tf32)
        identify(encoder, store)
        loaded = load(encoder, with_head=bool(item.score_pairs))
        on_gpu = loaded.model.device.type == "cuda"
        # Again after loading, in case the files were being replaced meanwhile.
        record = identify(encoder, store) | {
            "device": f"cuda: {torch.cuda.get_device_name()}" if on_gpu else f"cpu: {processor()}",
            "dtype": encoder.dtype,
            "tf32": tf32,
            "parameters": loaded.parameters,
            "context": loaded.context,
            "warnings": [warning[:500] for warning in loaded.warnings[:10]],
            "packages": package_versions(["torch", "transformers", "tokenizers", "safetensors"]),
        }
        self._readings = {key: kept for key, kept in self._readings.items() if key[0] == record["setup"]}
        for task in item.embed:
            self._embed(item, task, loaded, record)
        for task in item.score_pairs:
            self._score_pairs(item, task, loaded, record)


def _delete_weights(job: ExtractJob, done: Extraction, waiting: Sequence[Extraction]) -> None:
    needed = {*job.shared, *(origin.key for item in waiting for origin in item.checkpoint.encoder.origins)}
    for origin in done.checkpoint.encoder.origins:
        if origin.key not in needed and origin.folder.parent == job.store.transient:
            remove(origin.folder)


def run(spec: Path, output: Path, outcome: Outcome, inputs: Sequence[Path], threads: int) -> None:
    job = ExtractJob.load(spec)
    torch.set_num_threads(1)
    choose_device()
    # A checkpoint that kills the process must not keep the others from their turn.
    items = sorted(job.unfinished(), key=lambda item: str(item.checkpoint) == outcome.killed_at)
    with ThreadPoolExecutor(1) as ahead, ThreadPoolExecutor(1) as disk:
        extractor = _Extractor(job, threads, outcome, disk)
        # Torch's objects never become garbage, and scanning them after each checkpoint would take longer than it.
        gc.freeze()
        for index, item in enumerate(items):
            if index + 1 < len(items):
                ahead.submit(_read_ahead, items[index + 1].checkpoint.encoder)
            if (subject := str(item.checkpoint)) not in outcome.left_out:
                outcome.note_start(spec, subject)
                with outcome.trying(subject):
                    extractor.extract(item, inputs)
                gc.collect()
            # The last vectors may yet fail to be written, and a retry would then need the weights.
            if index:
                extractor.finish_writing(but=2)
                retried = [a for a in items[:index] if str(a.checkpoint) in outcome.left_out and not outcome.leave_out]
                _delete_weights(job, items[index - 1], [*retried, *items[index:]])
        extractor.finish_writing()
    outcome.fail_unless_leaving_out()
    for item in job.extractions:
        _delete_weights(job, item, ())
    links = {f"{path.parent.name}/{path.name}": path for item in job.extractions for path in job.products(item)}
    outcome.write_links(output, {name: path for name, path in links.items() if path.exists()})
    seconds = process_seconds()
    timing = {"seconds": seconds, "model_seconds": extractor.model_seconds, "share": extractor.model_seconds / seconds}
    write_record(output / "timing.json", timing)
    log.info("%.1f%% of this job's %.0f s were spent in the model.", 100 * timing["share"], seconds)
