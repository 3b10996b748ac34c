"""The checkpoints of a model that the study trains from a recipe, and their losses on held-out text."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from probesweep.atomic import remove
from probesweep.environment import package_versions
from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256
from probesweep.formats import read_record, write_record
from probesweep.models.checkpoint import Checkpoint
from probesweep.products.downloads import TeacherDownload
from probesweep.products.held_out_tables import GAIN_COLUMNS, LOSS_COLUMNS, gain_rows, loss_rows
from probesweep.products.product import CPU_FLOPS, GPU_FLOPS, Cost, Found, Product, StandaloneProduct
from probesweep.products.table_keys import table_of
from probesweep.products.tokenized_corpus import TokenizedCorpus
from probesweep.store.layout import Store, StoreListing
from probesweep.store.locks import Lock, folder_hashes, matches_lock, read_lock, write_lock
from probesweep.training import HELD_OUT_FILE
from probesweep.training.runs import Corpus, TrainingRun

if TYPE_CHECKING:
    import pyarrow as pa

# Assumed and not measured: a GPU's gain from bfloat16, and the shortest time that one layer's pass takes on a GPU.
BFLOAT16_GAIN = 8
LAYER_SECONDS = 0.003
# Weights, gradients and Adam's two moments, and a copy of them while they are saved.
BYTES_PER_PARAMETER = 32
# A layer keeps about this many numbers for each token and unit of width, until the backward pass.
ACTIVATIONS = 24


class TrainedModel(StandaloneProduct):
    name = "train"
    version = 1
    rule = "train"
    stored_as = "trained/*"
    tables: ClassVar = {"held_out_loss": LOSS_COLUMNS, "held_out_gain": GAIN_COLUMNS}

    def __init__(self, run: TrainingRun, checkpoint: Checkpoint | None = None) -> None:
        """One job trains the whole run. `checkpoint` chooses the losses that `read` gives."""
        self.run = run
        self.checkpoint = checkpoint
        self.job_name = run.model
        self.key = f"trained/{run.key}"
        inputs: list[Product] = []
        if run.teacher_run:
            inputs.append(TrainedModel(run.teacher_run))
        if run.teacher and any(origin.kind == "hub" for origin in run.teacher.encoder.origins):
            inputs.append(TeacherDownload(run.teacher, run.model))
        if run.corpus:
            inputs.append(TokenizedCorpus(run.corpus, run.model))
        self.inputs = inputs

    def __str__(self) -> str:
        return f"model '{self.run.model}'"

    def estimate_cost(self, store: Store) -> Cost:
        recipe = self.run.recipe
        vocabulary = self.run.corpus.vocabulary if self.run.corpus else 0
        parameters = 12 * recipe.layers * recipe.width**2 + vocabulary * recipe.width
        teacher_parameters = self.run.teacher.encoder.parameters if self.run.teacher else 0

        steps_taught = recipe.last_step - recipe.steps_before_distilling
        flops = recipe.tokens_per_step * (6 * parameters * recipe.last_step + 2 * teacher_parameters * steps_taught)
        if not recipe.text or os.environ.get("PROBESWEEP_DEVICE") == "cpu":
            seconds = flops / CPU_FLOPS / recipe.threads
        else:
            rate = GPU_FLOPS * (BFLOAT16_GAIN if recipe.precision == "bfloat16" else 1)
            seconds = max(flops / rate, LAYER_SECONDS * recipe.layers * recipe.accumulate * recipe.last_step)

        # Enough for training on the CPU, whose memory then also holds what a GPU would.
        bytes_per_token = 4 * (ACTIVATIONS * recipe.layers * recipe.width + 3 * vocabulary)
        activations = bytes_per_token * recipe.tokens_per_step // recipe.accumulate
        memory = BYTES_PER_PARAMETER * parameters + 6 * teacher_parameters + activations
        return Cost(seconds, memory, kept_bytes=4 * parameters * len(recipe.save_steps), flops=flops)

    def find(self, listing: StoreListing) -> list[Path]:
        return [listing.store.trained(self.run.key)] if _is_stored(listing.store, self.run.key) else []

    def unfinished_folder(self, store: Store) -> Path:
        """Each study has its own, since two studies may train the same recipe at once."""
        return store.trained(f"{self.run.key}.{store.study_id}")

    def make(self, store: Store, forced: bool) -> None:
        unfinished = self.unfinished_folder(store)
        new = unfinished / "run"
        with _only_job_in(unfinished):
            if self.run.corpus:
                self._train_on_text(self.run.corpus, store, new, unfinished / "resume")
            else:
                from probesweep.training.grammar_model import train_on_grammar

                remove(new)
                train_on_grammar(self.run.recipe, new)
            hashes = folder_hashes(new)
            # Another study may have finished first, and may be reading its own copy.
            if forced or not _is_stored(store, self.run.key):
                folder = store.trained(self.run.key)
                write_lock(store.lock(self.run.key), Lock("trained", None, hashes))
                remove(folder)
                new.rename(folder)
        remove(unfinished)

    def _train_on_text(self, corpus: Corpus, store: Store, folder: Path, resume: Path) -> None:
        from probesweep.products.loaded_checkpoint import identify_files, load_encoder
        from probesweep.training.loop import train_on_corpus

        run = self.run
        for key in [corpus.key, *([run.teacher_run.key] if run.teacher_run else [])]:
            if not _is_stored(store, key):
                raise ProbesweepError(f"{store.trained(key)} is missing or damaged. Run Snakemake again to remake it.")
        teacher = None
        teacher_record = None
        if run.teacher:
            teacher = load_encoder(run.teacher.encoder, with_head=True)
            names = {"model": run.teacher.model, "checkpoint": run.teacher.name}
            teacher_record = names | identify_files(run.teacher.encoder, store)
        train_on_corpus(run.recipe, store.trained(corpus.key), folder, resume, teacher)
        record = {
            "recipe": run.recipe.model_dump(mode="json"),
            "text": corpus.text.model_dump(mode="json"),
            "teacher": teacher_record,
            "packages": package_versions(["torch", "transformers", "tokenizers"]),
        }
        write_record(folder / "training.json", record, indent=1)

    def read(self, files: Sequence[Path], store: Store) -> Found:
        """A run that was deleted after it was probed gets a warning, and is not trained again for its losses."""
        assert self.checkpoint
        if not self.run.corpus:
            return Found(self)
        name = f"{self.checkpoint.name}/{HELD_OUT_FILE}"
        path = store.trained(self.run.key) / name
        lock = read_lock(store.lock(self.run.key))
        if lock and path.exists() and lock.hashes[name] == file_sha256(path):
            return Found(self, read_record(path))
        warning = (
            f"{self}: held_out_loss lacks checkpoints, since its run in the store is missing or damaged. "
            "`--forcerun extract` trains it again."
        )
        return Found(self, warnings=[warning])

    @classmethod
    def make_tables(cls, found: Sequence[Found], study: str, store: Store) -> dict[str, "pa.Table"]:
        losses = table_of(loss_rows(found, study), LOSS_COLUMNS)
        return {"held_out_loss": losses, "held_out_gain": table_of(gain_rows(found, study), GAIN_COLUMNS)}


def _is_stored(store: Store, key: str) -> bool:
    return matches_lock(store.trained(key), store.lock(key))


@contextmanager
def _only_job_in(folder: Path) -> Iterator[None]:
    """A cluster job can outlive the Snakemake that started it, and would then meet the next run's job."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "busy").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ProbesweepError(f"Another job is still training in {folder}. Wait for it, or cancel it.") from None
        except OSError:
            pass  # a file system without locks
        yield
