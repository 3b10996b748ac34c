"""A model's checkpoints once resolved: where their files come from, and what names their vectors."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from probesweep.fingerprint import STAGE_VERSIONS, fingerprint
from probesweep.models.files import Part
from probesweep.models.shape import Shape
from probesweep.store.layout import slug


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
    """All that determines a text's vectors."""

    identity: Any  # of the weights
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
    base: Origin | None = None  # set if `weights` is an adapter
    ignore_adapter: bool = False  # one that lies beside full weights
    code: Origin | None = None  # from another repository
    mended_poolings: tuple[str, ...] = ()  # under which an earlier release stored wrong vectors

    @cached_property
    def fingerprint(self) -> str:
        settings = [self.dtype, self.pooling, self.max_length, self.remote_code, self.tf32]
        # Batches change only rounding, but training a probe amplifies that.
        settings += [self.batch_tokens] if self.batch_tokens else []
        settings += ["chat_template"] if self.chat_template else []
        settings += ["mended"] if self.pooling in self.mended_poolings else []
        return fingerprint(STAGE_VERSIONS["extract"], self.identity, self.tokenizer and self.tokenizer.key, settings)

    def changed(self, **fields: Any) -> "Encoder":
        """Unlike `model_copy`, this forgets the fingerprint."""
        return Encoder(**{name: getattr(self, name) for name in Encoder.model_fields} | fields)

    def with_pooling(self, pooling: str | None) -> "Encoder":
        """A task may have its own."""
        return self if pooling in (None, self.pooling) else self.changed(pooling=pooling)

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
    last_step: int | None = None  # of a well-known run
    warnings: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{slug(self.model)}/{slug(self.name)}"

    def __str__(self) -> str:
        return f"{self.model} {self.name}"
