"""The vectors of one checkpoint for one task's examples, at every layer."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint
from probesweep.models.token_checks import TokenChecks
from probesweep.products.model_product import ModelProduct, forward_seconds
from probesweep.products.product import DISK_BYTES_PER_SECOND, Cost, Product
from probesweep.store.embeddings import read_header, writing_embeddings
from probesweep.store.layout import Store, StoreListing
from probesweep.tasks.rows import Examples
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.products.loaded_checkpoint import ExtractionContext, LoadedCheckpoint

log = logging.getLogger(__name__)

WINDOW_EXAMPLES = 8192
LOST_SPANS_NAMED = 5


class Vectors(ModelProduct):
    name = "extract"
    version = 1  # part of every encoder's fingerprint
    stored_as = "embeddings/*/*"
    needs_head = False

    def __init__(
        self, checkpoint: Checkpoint, task: Task, weights: Sequence[Product], format_1_names: Sequence[str] = ()
    ) -> None:
        """Format 1 named vectors by the whole task: `format_1_names` are the tasks with these examples."""
        self.checkpoint = checkpoint
        self.task = task
        self.inputs = weights
        self.encoder = checkpoint.encoder.with_pooling(task.pooling)
        self.corrected = task.examples in checkpoint.corrected_spans
        self._names = [fingerprint(task.examples, "corrected")] if self.corrected else [task.examples, *format_1_names]
        self.key = f"embeddings/{self.encoder.fingerprint}/{self._names[0]}"

    def estimate_cost(self, store: Store) -> Cost:
        shape = self.encoder.shape
        example_bytes = 4 * (shape.n_layers + 1) * shape.width
        size = example_bytes * self.task.n_vectors
        flops = 2 * shape.body_parameters * self.task.n_tokens
        seconds = forward_seconds(flops) + size / DISK_BYTES_PER_SECOND
        # One window of examples is being filled, one waits, and one is being written.
        memory = 3 * example_bytes * min(self.task.n_vectors, WINDOW_EXAMPLES)
        if store.keep_embeddings:
            return Cost(seconds, memory, kept_bytes=size, flops=flops)
        return Cost(seconds, memory, temporary_bytes=size, flops=flops)

    def path(self, store: Store) -> Path:
        """Where new vectors are written."""
        folder = store.root / "embeddings" if store.keep_embeddings else store.transient
        return folder / self.encoder.fingerprint / f"{self._names[0]}.safetensors"

    def find(self, listing: StoreListing) -> list[Path]:
        folders = ["embeddings"]
        if not listing.store.keep_embeddings:
            folders.append(f"transient/{listing.store.study_id}")
        files = []
        for folder in folders:
            for name in self._names:
                files += listing.files(f"{folder}/{self.encoder.fingerprint}/{name}", ".safetensors")
        complete = [path for path in files if read_header(path)]
        # A forced run may have written a second file.
        return [max(complete, key=lambda path: path.stat().st_mtime)] if len(complete) > 1 else complete

    def keys_to_keep(self, store: Store) -> list[str]:
        return [f"embeddings/{self.encoder.fingerprint}/{name}" for name in self._names]

    def temporary_paths(self, store: Store) -> list[Path]:
        return [] if store.keep_embeddings else [self.path(store)]

    def make(self, loaded: "LoadedCheckpoint", context: "ExtractionContext") -> None:
        from probesweep.models.embedding import embed_windows
        from probesweep.models.rounding import vector_rounding

        encoder = self.encoder
        examples = context.examples(self.task)
        tokenized = self._tokenized(loaded, context)
        details: dict[str, Any] = {"seconds": 0.0, "truncated": 0, "batch_tokens": math.inf}
        lost: list[int] = []
        checks = TokenChecks()
        with ExitStack() as file:
            shape = encoder.shape.n_layers + 1, len(examples), encoder.shape.width
            writer = file.enter_context(writing_embeddings(self.path(context.store), *shape))
            for window in embed_windows(
                loaded.model, examples, encoder.pooling, context.threads, encoder.batch_tokens, token_cache=tokenized
            ):
                # Waiting keeps windows from piling up in memory when the disk is slower than the model.
                context.wait_for_writes()
                context.write_in_background(partial(writer.add, window.vectors))
                details["seconds"] += window.model_seconds
                details["truncated"] += window.truncated
                details["batch_tokens"] = min(details["batch_tokens"], window.batch_tokens)
                lost += window.lost
                checks.add(window.checks)
                del window
            details["tokens"] = checks.record()
            details["rounding"] = vector_rounding(loaded.model, examples, encoder.pooling, context.threads)
            writer.extraction = loaded.record | details | {"lost": len(lost), "lost_spans": _quoted(examples, lost)}
            context.write_in_background(file.pop_all().close)
        context.model_seconds += details["seconds"]
        if details["truncated"] or lost:
            message = "%s: %d texts of %s were cut to %s tokens, and %d spans have no vector."
            log.info(message, self, details["truncated"], self.task.name, loaded.model.context, len(lost))
        log.info("%s: embedded %s (%d vectors) in %.1f s", self, self.task.name, len(examples), details["seconds"])

    def _tokenized(self, loaded: "LoadedCheckpoint", context: "ExtractionContext") -> dict[int, Any] | None:
        """A run's checkpoints differ only in their weights, so the job tokenizes each text once for all of them."""
        if context.tokenized is None:
            return None
        setup = loaded.record["setup"]
        for key in [key for key in context.tokenized if key[0] != setup]:
            del context.tokenized[key]
        encoder = self.encoder
        settings = (
            encoder.remote_code,
            encoder.chat_template,
            encoder.start_token,
            loaded.model.context,
            encoder.pooling,
        )
        return context.tokenized.setdefault((setup, *settings, self.task.examples), {})


def _quoted(examples: Examples, lost: list[int]) -> list[str]:
    """The first few spans that have no vector, for the warning."""
    quoted = []
    for index in lost[:LOST_SPANS_NAMED]:
        text, start, end = (examples.spans or [])[index]
        quoted.append(f"{examples.texts[text][start:end][:40]!r} in text {text + 1}")
    return quoted
