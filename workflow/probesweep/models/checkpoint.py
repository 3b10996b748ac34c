"""A model's checkpoints once they are resolved: where their files come from, and what identifies their vectors."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from probesweep.fingerprint import fingerprint
from probesweep.models.files import Part
from probesweep.models.shape import Shape

# Which of a model's results a release before 0.6 stored wrongly. "head" is those that need its head.
Correction = Literal["all", "all but pair scores", "head"]


class Origin(BaseModel):
    """Where the files of a model or a tokenizer come from."""

    kind: Literal["hub", "local", "trained"]
    part: Part
    key: str  # a fingerprint of the Hub name, of the files' content, or of the recipe
    source: str
    folder: Path
    revision: str | None = None
    commit: str | None = None  # set when pinned or refreshed
    weights_sha256: str | None = None  # known in advance for local models


class Encoder(BaseModel):
    """Everything that determines a text's vectors: the weights, the tokenizer and the extraction settings."""

    version: int  # of the extraction code
    identity: Any  # what identifies the weights
    weights: Origin
    tokenizer: Origin | None  # None: it comes with the weights
    shape: Shape
    dtype: str
    pooling: str
    max_length: int | None
    untrained: bool
    remote_code: bool
    tf32: bool
    batch_tokens: int | None
    chat_template: bool = False
    start_token: bool = False
    base: Origin | None = None  # set if `weights` is an adapter
    ignore_adapter: bool = False  # whether to ignore an adapter that lies beside full weights
    code: Origin | None = None  # remote code from another repository
    corrected_poolings: tuple[str, ...] = ()  # those for which release 0.1 stored wrong vectors of this model
    corrected: Correction | None = None
    saved_parameters: int | None = None  # known before the download for safetensors files
    # Where the weights are placed changes no result, so these two are in no fingerprint.
    gpus: int = 1
    max_memory: int | None = None

    @cached_property
    def fingerprint(self) -> str:
        settings = [self.dtype, self.pooling, self.max_length, self.remote_code, self.tf32]
        # The batch size changes only rounding, but training a probe amplifies that.
        if self.batch_tokens:
            settings.append(self.batch_tokens)
        if self.chat_template:
            settings.append("chat_template")
        if self.start_token:
            settings.append("start_token")
        if self.pooling in self.corrected_poolings:
            settings.append("mended")  # keeps the wrong vectors of release 0.1 from being reused
        if self.corrected in ("all", "all but pair scores"):
            settings.append("corrected")
        return fingerprint(self.version, self.identity, self.tokenizer and self.tokenizer.key, settings)

    @cached_property
    def model_fingerprint(self) -> str:
        """For results of the model itself, such as sentence scores. Pooling and `start_token` affect only vectors."""
        if self.start_token:
            return self.changed(start_token=False).model_fingerprint
        of_vectors = self.with_pooling("mean").fingerprint
        return fingerprint(of_vectors, "corrected") if self.corrected == "head" else of_vectors

    @property
    def pair_scores_fingerprint(self) -> str:
        return (self.changed(corrected=None) if self.corrected == "all but pair scores" else self).model_fingerprint

    def changed(self, **fields: Any) -> "Encoder":
        """A copy with other fields. `model_copy` would keep the cached fingerprint."""
        return Encoder(**{name: getattr(self, name) for name in Encoder.model_fields} | fields)

    def with_pooling(self, pooling: str | None) -> "Encoder":
        """The encoder for a task, which may have its own pooling."""
        return self if pooling in (None, self.pooling) else self.changed(pooling=pooling)

    @property
    def parameters(self) -> int:
        """The estimate from the shape is far too low for a mixture of experts."""
        return self.saved_parameters or self.shape.parameters

    @property
    def origins(self) -> list[Origin]:
        return [origin for origin in (self.weights, self.tokenizer, self.base, self.code) if origin]

    @property
    def local_files(self) -> dict[str, str]:
        """The fingerprint of each part that comes from a user's folder."""
        return {origin.part: origin.key for origin in self.origins if origin.kind == "local"}


class Checkpoint(BaseModel):
    model: str
    name: str
    step: int | None
    tokens: int | None
    layers: list[int]
    encoder: Encoder
    family: str | None = None  # runs of one family are replicates
    pinned_weights: str | None = None
    allow_identical_weights: bool = False
    last_step: int | None = None  # of the whole run, if it is a well-known one
    warnings: tuple[str, ...] = ()
    in_local_run: bool = False  # if so, training may delete its files at any time
    deleted: bool = False  # at planning already, so that only its stored results remain
    # The examples, by fingerprint, whose vectors or whose pair scores a release before 0.6 stored wrongly.
    corrected_spans: frozenset[str] = frozenset()
    corrected_pairs: frozenset[str] = frozenset()

    def is_gone(self) -> bool:
        """Whether training has deleted its files by now."""
        if self.deleted or not self.in_local_run:
            return self.deleted
        return any(origin.kind == "local" and not origin.folder.is_dir() for origin in self.encoder.origins)

    def __hash__(self) -> int:
        return hash((self.model, self.name))

    def __str__(self) -> str:
        return f"{self.model} {self.name}"
