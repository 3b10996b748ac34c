"""A `train` recipe once resolved: the text, tokenizer and teacher that it names, and what its files are stored as."""

from pathlib import Path

from pydantic import BaseModel

from probesweep.store.checkpoints import Checkpoint, Origin
from probesweep.store.layout import Store
from probesweep.store.locks import folder_hashes, read_lock
from probesweep.study.training import TrainingRecipe
from probesweep.training.text import Text


class Corpus(BaseModel):
    """A text as tokens, with its tokenizer. The models of one text share it."""

    key: str
    text: Text
    tokenizer: Origin | None  # None: one of the size `vocabulary` is trained on the text
    vocabulary: int
    remote_code: bool


class Training(BaseModel):
    key: str
    model: str
    recipe: TrainingRecipe
    corpus: Corpus | None = None  # None: the grammar
    teacher: Checkpoint | None = None

    @property
    def origins(self) -> list[Origin]:
        """Of the given tokenizer and of the teacher."""
        given = [self.corpus.tokenizer] if self.corpus and self.corpus.tokenizer else []
        return [*given, *(self.teacher.encoder.origins if self.teacher else ())]

    @property
    def keys(self) -> list[str]:
        """Of all that it keeps in the store."""
        return [self.key, *([self.corpus.key] if self.corpus else []), *(origin.key for origin in self.origins)]

    def unfinished(self, store: Store) -> Path:
        """Each study has its own, since two may train one recipe at once."""
        return store.trained(f"{self.key}.{store.user}")


def is_stored(store: Store, key: str) -> bool:
    """Whether a trained run or a corpus is exactly as it was made."""
    lock = read_lock(store.lock(key))
    return lock is not None and lock.hashes == folder_hashes(store.trained(key))
