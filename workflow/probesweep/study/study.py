"""The top level of a study file."""

import re
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from probesweep.study.base import Name, Names, Natural, Positive, Section, Size, refuse_repeats
from probesweep.study.figure_options import FigureOptions
from probesweep.study.model_specs import Layers, ModelSpec, Pooling
from probesweep.study.task_specs import TaskSpec
from probesweep.user_code import IMPORT_PATH

RESERVED_NAMES = ("store", "reference")


class UserAnalysisSpec(Section):
    """An entry of `analyses` that names a user's own function."""

    name: str
    vectors: str | None = None  # a function of a layer's vectors and labels
    model: str | None = None  # a function of a loaded model and its tokenizer

    @property
    def function(self) -> str:
        return self.vectors or self.model or ""

    @field_validator("name")
    @classmethod
    def _usable_as_a_file_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.-]{0,59}", name):
            raise ValueError("the name becomes a file name, so use at most 60 letters, digits, _ . and -.")
        return name

    @field_validator("vectors", "model")
    @classmethod
    def _names_a_function(cls, path: str | None) -> str | None:
        if path is not None and not IMPORT_PATH.fullmatch(path):
            raise ValueError(f"expected a module and a function, such as my_module:norms, not {path!r}.")
        return path

    @model_validator(mode="after")
    def _has_one_function(self) -> Self:
        if (self.vectors is None) == (self.model is None):
            raise ValueError("your own analysis needs either `vectors` or `model`, to name its function.")
        return self


class TransferSpec(Section):
    """An entry of `transfer`: probes are fitted on each task of `from`, and tested on each task of `to`."""

    sources: Names = Field(alias="from")
    to: Names


class ExportOptions(Section):
    """The `export` key: the dashboards that get the study's curves."""

    tensorboard: str | None = Field(default=None, min_length=1)  # a folder
    wandb: str | None = None  # a project, or entity/project

    @property
    def destinations(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)

    @field_validator("wandb")
    @classmethod
    def _names_a_project(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"([^/\\#?%:]+/)?[^/\\#?%:]+", name):
            raise ValueError(f"expected a project, or entity/project, without \\ # ? % or :, not {name!r}.")
        return name


class StudyFile(Section):
    """The entries of `probes` and `analyses` are checked by its subclass `Study`, which knows their kinds."""

    name: Name
    store: str = Field(default="results/store", min_length=1)
    models: list[ModelSpec] = Field(min_length=1)
    tasks: list[TaskSpec] = []
    probes: list[Any]
    layers: Layers = "all"
    pooling: Pooling = "mean"
    seeds: list[Natural] = Field(default=[0], min_length=1)
    controls: list[Literal["shuffled_labels", "bag_of_words", "untrained", "control_task"]] = []
    analyses: list[Any] = []
    transfer: list[TransferSpec] = []
    keep_predictions: bool = False
    checkpoints_per_job: Literal["auto"] | int = "auto"
    layers_per_job: Literal["all"] | int = "all"
    keep_weights: bool = False
    keep_embeddings: bool = True
    max_checkpoints_on_disk: Positive | None = None
    max_disk: Size | None = None
    batch_tokens: Positive | None = None
    tf32: bool = False
    pin: str | None = None
    figures: FigureOptions = FigureOptions()
    export: ExportOptions = ExportOptions()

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

    @field_validator("seeds", "controls")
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
