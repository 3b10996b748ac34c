"""The analysis `pair_accuracy`: how often a model prefers the good sentence of a minimal pair.

Each sentence's log-probability is stored, and the accuracy is computed from those when the tables are made.
"""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint
from probesweep.products.model_product import ModelProduct, forward_seconds, read_with_digest, write_with_digest
from probesweep.products.product import Cost, Found, Product
from probesweep.products.table_keys import TASK_COLUMNS, checkpoint_keys, table_of
from probesweep.products.vectors import Vectors
from probesweep.store.layout import Store, StoreListing
from probesweep.store.parquet import schema_of
from probesweep.store.task_rows import read_rows
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    import pyarrow as pa

    from probesweep.products.loaded_checkpoint import ExtractionContext, LoadedCheckpoint

log = logging.getLogger(__name__)

KEY_COLUMNS = TASK_COLUMNS | {"scoring": str}
ACCURACY_COLUMNS = KEY_COLUMNS | {"accuracy": float, "accuracy_low": float, "accuracy_high": float, "pairs": int}
ACCURACY_COLUMNS |= {"margin": float, "margin_low": float, "margin_high": float}
SCORE_COLUMNS = KEY_COLUMNS | {"pair": int, "good": float, "bad": float, "group": int}


class PairScores(ModelProduct):
    name = "pair_accuracy"
    version = 1
    stored_as = "likelihoods/*/*"
    tables: ClassVar = {"pair_accuracy": ACCURACY_COLUMNS, "pair_scores": SCORE_COLUMNS}

    def __init__(self, checkpoint: Checkpoint, task: Task, weights: Sequence[Product], encoder: str) -> None:
        self.checkpoint = checkpoint
        self.task = task
        self.inputs = weights
        corrected = ["corrected"] if task.unpooled_examples in checkpoint.corrected_pairs else []
        self.key = f"likelihoods/{encoder}/{fingerprint(task.unpooled_examples, self.version, *corrected)}"
        self._keys = [self.key]
        if task.pooling and not corrected:
            # Release 0.2 stored a copy for each pooling of a task.
            self._keys.append(f"likelihoods/{encoder}/{fingerprint(task.examples, self.version)}")

    @classmethod
    def for_checkpoint(
        cls, checkpoint: Checkpoint, weights: Sequence[Product], vectors: Sequence[Vectors]
    ) -> list[Product]:
        encoder = checkpoint.encoder.pair_scores_fingerprint
        return [cls(checkpoint, item.task, weights, encoder) for item in vectors if item.task.minimal_pairs]

    def estimate_cost(self, store: Store) -> Cost:
        shape = self.checkpoint.encoder.shape
        tokens = self.task.n_tokens
        # A masked model reads a sentence once for each of its tokens, and some again with whole words masked.
        passes = 1 if shape.causal else 1.3 * tokens / self.task.n_rows
        flops = 2 * tokens * (passes * shape.body_parameters + shape.vocabulary * shape.width)
        return Cost(forward_seconds(flops), flops=flops)

    def find(self, listing: StoreListing) -> list[Path]:
        for key in self._keys:
            if files := listing.files(key, ".json"):
                return files
        return []

    def keys_to_keep(self, store: Store) -> list[str]:
        return self._keys

    def make(self, loaded: "LoadedCheckpoint", context: "ExtractionContext") -> None:
        from probesweep.models.likelihood import check_pairs, sentence_scores
        from probesweep.models.rounding import verdict_rounding

        model = loaded.model
        scores = {}
        record = dict(loaded.record)
        if model.head_kind:
            started = time.perf_counter()
            texts = context.examples(self.task).texts
            by_scoring = sentence_scores(model, texts, context.threads, self.checkpoint.encoder.batch_tokens)
            for scoring, values in by_scoring.items():
                scores[scoring] = [None if math.isnan(value) else value for value in values.tolist()]
            record["tokens"] = check_pairs(model, texts, by_words="pll_word_l2r" in by_scoring).record()
            record["rounding"] = verdict_rounding(model, texts, by_scoring, context.threads)
            seconds = time.perf_counter() - started
            context.model_seconds += seconds
            log.info("%s: scored the pairs of %s in %.1f s", self, self.task.name, seconds)
        content = {"scores": scores, "no_head": None if model.head_kind else model.no_head, "extraction": record}
        write_with_digest(context.store.root / f"{self.key}.json", "likelihoods", content)

    def read(self, files: Sequence[Path], store: Store) -> Found:
        """The content has, for each scoring, an array of pairs x (good, bad)."""
        import numpy as np

        stored = read_with_digest(files[0], "likelihoods")
        found = Found(self, {}, [{"extraction": stored["extraction"]}])
        model = self.checkpoint.model
        if stored["no_head"]:
            found.warnings.append(f"model '{model}' is left out of pair_accuracy: {stored['no_head']}.")
        for scoring, scores in stored["scores"].items():
            pairs = np.array(scores, float).reshape(-1, 2)
            found.content[scoring] = pairs
            if unscored := int((~np.isfinite(pairs).all(axis=1)).sum()):
                found.warnings.append(
                    f"model '{model}': pair_accuracy leaves out {unscored} pairs of task '{self.task.name}', "
                    "which are longer than its context or have no tokens."
                )
        return found

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        import numpy as np
        import pyarrow as pa

        from probesweep.probes.proportions import pair_metrics

        groups = {}
        accuracies = []
        scores = [table_of([], SCORE_COLUMNS)]
        for item in found:
            task = item.product.task
            for scoring, pairs in (item.content or {}).items():
                if task.name not in groups:
                    rows = task.rows or read_rows(store.task(task.fingerprint))
                    groups[task.name] = np.array(rows.groups[::2])
                keys = checkpoint_keys(study, item.product.checkpoint) | {"task": task.name, "scoring": scoring}
                good, bad = pairs.T
                scored = np.isfinite(good - bad)
                if scored.any():
                    accuracies.append(keys | pair_metrics(good[scored], bad[scored], groups[task.name][scored]))
                key_columns = table_of([keys], KEY_COLUMNS).take(np.zeros(len(pairs), int)).columns
                values = [np.arange(len(pairs)), pa.array(good, from_pandas=True), pa.array(bad, from_pandas=True)]
                scores.append(pa.table([*key_columns, *values, groups[task.name]], schema=schema_of(SCORE_COLUMNS)))
        return {"pair_accuracy": table_of(accuracies, ACCURACY_COLUMNS), "pair_scores": pa.concat_tables(scores)}
