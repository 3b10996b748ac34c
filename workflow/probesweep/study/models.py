"""Entries of `models`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from probesweep.study.base import Name, Natural, Positive, Section, refuse_repeats
from probesweep.study.training import TrainingRecipe

PYTHIA_STEPS = (0, *(2**power for power in range(10)), *range(1000, 143_001, 1000))
Pooling = Literal["mean", "cls", "last", "first"]
Dtype = Literal["float32", "bfloat16", "float16"]


def _layer_list(value: Any) -> Any:
    layers = value if isinstance(value, list) or value == "all" else [value]
    if layers != "all" and not (layers and all(n == "last" or (type(n) is int and n >= 0) for n in layers)):
        raise ValueError(f"expected `all` or a list of layer numbers such as [1, 6, last], not {value!r}.")
    return layers


Layers = Annotated[Literal["all"] | list[int | Literal["last"]], BeforeValidator(_layer_list)]


class CheckpointEntry(Section):
    revision: Name | None = None
    source: str | None = None
    step: Natural | None = None
    tokens: Natural | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_a_step(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"step": int(value)} if value.isdecimal() else {"revision": value}
        return value if isinstance(value, dict | cls) else {"step": value}

    @model_validator(mode="after")
    def _names_a_checkpoint(self) -> Self:
        if self.revision is None and self.step is None:
            raise ValueError("a checkpoint needs a `step` or a `revision`.")
        return self


class Checkpoints(Section):
    steps: list[CheckpointEntry] | None = Field(default=None, min_length=1)
    exclude: list[Natural | str] = []
    revision: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_for_steps(cls, value: Any) -> Any:
        return {"steps": value} if isinstance(value, str | list) else value

    @field_validator("steps", mode="before")
    @classmethod
    def _pythia_steps(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "pythia":
            raise ValueError(f"expected `pythia` or a list of steps, not {value!r}.")
        return list(PYTHIA_STEPS) if value == "pythia" else value

    @field_validator("exclude")
    @classmethod
    def _digits_are_steps(cls, values: list[int | str]) -> list[int | str]:
        return [int(value) if str(value).isdecimal() else value for value in values]

    @model_validator(mode="after")
    def _distinct_steps(self) -> Self:
        stages = {m[0] for entry in self.steps or () if (m := re.search(r"stage\d+", entry.revision or ""))}
        if len(stages) > 1 and any(entry.step is None or entry.tokens is None for entry in self.steps or ()):
            raise ValueError(
                "each stage counts its steps and tokens from zero. Give every entry its `step` and `tokens` "
                "from the start of training."
            )
        refuse_repeats((entry.step for entry in self.steps or () if entry.step is not None), "step")
        return self


class ModelSpec(Section):
    name: Name
    source: str | None = Field(default=None, min_length=1)
    train: TrainingRecipe | None = None
    checkpoints: Checkpoints | None = None
    tokens_per_step: Positive | None = None
    family: Name | None = None
    base: Annotated[str, Field(min_length=1)] | Literal[False] | None = None
    tokenizer: str | None = None
    chat_template: bool = False
    dtype: Dtype = "float32"
    pooling: Pooling | None = None
    layers: Layers | None = None
    max_length: Positive | None = Field(default=None, ge=4)
    trust_remote_code: bool = False
    allow_identical_weights: bool = False

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_a_source(cls, value: Any) -> Any:
        return {"name": value.rstrip("/").rpartition("/")[2], "source": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.source is None) == (self.train is None):
            raise ValueError("a model needs a `source` (a Hub id or a folder) or a `train` recipe, and not both.")
        if self.train and self.tokenizer and not self.train.text:
            raise ValueError("a model with a `train` recipe makes its own tokenizer, unless the recipe has `text`.")
        if self.train and self.tokenizer and "vocabulary" in self.train.settings():
            raise ValueError("`vocabulary` is the size of a trained tokenizer, and this model is given one.")
        if self.train and (self.base or self.chat_template):
            raise ValueError("a model with a `train` recipe has neither a `base` nor a `chat_template`.")
        return self
