"""The top level of a study file."""

from typing import Any, Literal

from pydantic import ByteSize, Field, ValidationInfo, field_validator

from probesweep.study.base import Name, Natural, Positive, Section, refuse_repeats
from probesweep.study.figures import FigureOptions
from probesweep.study.models import Layers, ModelSpec, Pooling
from probesweep.study.tasks import TaskSpec

RESERVED_NAMES = ("store", "reference")


class StudyFile(Section):
    name: Name
    store: str = Field(default="results/store", min_length=1)
    models: list[ModelSpec] = Field(min_length=1)
    tasks: list[TaskSpec] = Field(min_length=1)
    probes: list[Any]
    layers: Layers = "all"
    pooling: Pooling = "mean"
    seeds: list[Natural] = Field(default=[0], min_length=1)
    controls: list[Literal["shuffled_labels", "bag_of_words", "untrained", "control_task"]] = []
    analyses: list[Literal["pair_accuracy", "geometry", "drift"]] = []
    checkpoints_per_job: Literal["auto"] | int = "auto"
    layers_per_job: Literal["all"] | int = "all"
    keep_weights: bool = False
    keep_embeddings: bool = True
    max_checkpoints_on_disk: Positive | None = None
    max_disk: ByteSize | None = None
    batch_tokens: Positive | None = None
    tf32: bool = False
    pin: str | None = None
    figures: FigureOptions = FigureOptions()

    @field_validator("name")
    @classmethod
    def _usable_as_a_folder(cls, name: str) -> str:
        # Snakemake reads { } and < > in a path as placeholders.
        if name.startswith(".") or set(name) & set("/\\{}<>") or name != name.strip() or len(name.encode()) > 200:
            raise ValueError(
                "the name is a folder in results/, so it takes at most 200 bytes, has none of / \\ { } < >, "
                "and starts with neither a dot nor a space."
            )
        if name.lower() in RESERVED_NAMES:
            raise ValueError(f"results/{name} is reserved. Choose another name.")
        return name

    @field_validator("models", "tasks", "probes")
    @classmethod
    def _distinct_names(cls, entries: list[Any]) -> list[Any]:
        refuse_repeats((entry.name for entry in entries), "name")
        return entries

    @field_validator("seeds", "controls", "analyses")
    @classmethod
    def _distinct_values(cls, values: list[Any], info: ValidationInfo) -> list[Any]:
        refuse_repeats(values, "seed" if info.field_name == "seeds" else "entry")
        return values

    @field_validator("layers_per_job", "checkpoints_per_job", mode="before")
    @classmethod
    def _the_default_or_a_count(cls, value: Any, info: ValidationInfo) -> Any:
        default = cls.model_fields[str(info.field_name)].default
        if value != default and not (type(value) is int and value > 0):
            raise ValueError(f"expected `{default}` or a number above 0, not {value!r}.")
        return value

    @field_validator("max_disk")
    @classmethod
    def _has_a_unit(cls, size: ByteSize | None) -> ByteSize | None:
        if size is not None and size < 10_000:
            raise ValueError(f"that is {int(size)} bytes. Give a unit, as in 100GB.")
        return size
