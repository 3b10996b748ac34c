"""The entries of `models` in the study file, with their checkpoints and training recipes."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from probesweep.study.base import Name, Natural, Positive, Section, Size, as_list, refuse_repeats

PYTHIA_STEPS = (0, *(2**power for power in range(10)), *range(1000, 143_001, 1000))
Pooling = Literal["mean", "cls", "last", "first"]
Dtype = Literal["float32", "bfloat16", "float16"]

HEAD_WIDTH = 16
FINAL_LEARNING_RATE_SHARE = 0.1
SENTENCE_PAIR_OBJECTIVES = ("mlm_nsp", "mlm_sop", "cmlm")
# The only keys that a recipe without `text` can set.
GRAMMAR_KEYS = {"save_steps", "layers", "width", "batch", "context", "learning_rate", "warmup_steps", "seed"}
SHORTEST_CONTEXT = 8
START_TOKEN_WITH_CHAT = (
    "`start_token` cannot be combined with `chat_template`, because the template decides how each text starts. "
    "Remove one."
)

ObjectiveName = Literal["causal", "mlm", "mlm_nsp", "mlm_sop", "cmlm", "distill"]
Files = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


def _check_layers(value: Any) -> Any:
    if value == "all":
        return value
    layers = as_list(value)
    if not layers or not all(layer == "last" or (type(layer) is int and layer >= 0) for layer in layers):
        raise ValueError(f"expected `all` or a list of layer numbers such as [1, 6, last], not {value!r}.")
    return layers


Layers = Annotated[Literal["all"] | list[int | Literal["last"]], BeforeValidator(_check_layers)]


class CheckpointEntry(Section):
    """One checkpoint. A bare number is short for its `step`, and any other word for its `revision`."""

    revision: Name | None = None
    source: str | None = None
    step: Natural | None = None
    tokens: Natural | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"step": int(value)} if value.isdecimal() else {"revision": value}
        return value if isinstance(value, dict | cls) else {"step": value}

    @model_validator(mode="after")
    def _require_step_or_revision(self) -> Self:
        if self.revision is None and self.step is None:
            raise ValueError("a checkpoint needs a `step` or a `revision`.")
        return self


class Checkpoints(Section):
    """The `checkpoints` key of a model. A list, or the word `pythia`, is short for its `steps`."""

    steps: list[CheckpointEntry] | None = Field(default=None, min_length=1)
    exclude: list[Natural | str] = []
    revision: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"steps": value} if isinstance(value, str | list) else value

    @field_validator("steps", mode="before")
    @classmethod
    def _expand_pythia(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "pythia":
            raise ValueError(f"expected `pythia` or a list of steps, not {value!r}.")
        return list(PYTHIA_STEPS) if value == "pythia" else value

    @field_validator("exclude")
    @classmethod
    def _parse_step_numbers(cls, values: list[int | str]) -> list[int | str]:
        return [int(value) if str(value).isdecimal() else value for value in values]

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        entries = self.steps or []
        stages = set()
        for entry in entries:
            if stage := re.search(r"stage\d+", entry.revision or ""):
                stages.add(stage[0])
        if len(stages) > 1 and any(entry.step is None or entry.tokens is None for entry in entries):
            raise ValueError(
                "each stage counts its steps and tokens from zero. Give every entry its `step` and `tokens` "
                "from the start of training."
            )
        refuse_repeats((entry.step for entry in entries if entry.step is not None), "step")
        return self


class TrainingRecipe(Section):
    """The `train` key of a model. docs/training.md describes its keys."""

    save_steps: list[Natural] = Field(min_length=1)
    layers: Positive = 6
    width: Positive = 96
    batch: Positive = 16  # a step has `batch` x `context` tokens
    context: Positive = Field(default=32, ge=2)  # the longest input, in tokens
    learning_rate: float = Field(default=7e-4, gt=0)
    warmup_steps: Natural = 100
    seed: Natural = 0

    objective: ObjectiveName = "causal"
    architecture: Literal["bert", "rotary"] = "bert"  # of a masked model
    text: Files | None = None
    held_out: float = Field(default=0.05, gt=0, le=0.5)  # a share of the paragraphs
    held_out_from: Files | None = None
    vocabulary: Positive = Field(default=8192, ge=300)  # the 256 bytes are always tokens
    heads: Positive | None = None
    dropout: float = Field(default=0.1, ge=0, lt=1)
    precision: Literal["float32", "bfloat16"] = "float32"
    accumulate: Positive = 1  # gradient accumulation: the number of passes in a step
    threads: Positive = 1  # changes the order of floating-point sums, and so the last bits of each weight
    mask_share: float = Field(default=0.15, gt=0, lt=1)
    projections: Positive = 15
    teacher: str | None = Field(default=None, min_length=1)
    pretrain_steps: Natural | None = None

    @property
    def tokens_per_step(self) -> int:
        return self.batch * self.context

    @property
    def last_step(self) -> int:
        return max(self.save_steps)

    @property
    def steps_before_distilling(self) -> int:
        return self.last_step // 2 if self.pretrain_steps is None else self.pretrain_steps

    def learning_rate_at(self, step: int) -> float:
        """Linear warm-up, then cosine decay. Steps count from 1. The rate is never zero, so all checkpoints differ."""
        if step <= self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        progress = (step - self.warmup_steps) / (self.last_step - self.warmup_steps)
        cosine = (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * (FINAL_LEARNING_RATE_SHARE + (1 - FINAL_LEARNING_RATE_SHARE) * cosine)

    def settings(self) -> dict[str, Any]:
        """The keys that go into the fingerprint. Files and teachers are left out, since they count by content."""
        changed = self.model_dump(mode="json", exclude_defaults=True, exclude={"text", "held_out_from", "teacher"})
        if self.objective == "causal":  # Its GPT-NeoX is rotary whatever the key says.
            changed.pop("architecture", None)
        return self.model_dump(mode="json", include=GRAMMAR_KEYS) | changed

    @model_validator(mode="after")
    def _refuse_keys_without_effect(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        need_text = sorted(changed - GRAMMAR_KEYS)
        if need_text and not self.text:
            key = f"objective: {self.objective}" if "objective" in need_text else need_text[0]
            raise ValueError(f"`{key}` needs `text`. Without it, a causal model is trained on the synthetic grammar.")
        applies = {
            "mask_share": self.objective != "causal",
            "projections": self.objective == "cmlm",
            "teacher": self.objective == "distill",
            "pretrain_steps": self.objective == "distill",
        }
        for key in changed:
            if not applies.get(key, True):
                raise ValueError(f"`{key}` has no effect with `objective: {self.objective}`.")
        return self

    @model_validator(mode="after")
    def _check_key_combinations(self) -> Self:
        refuse_repeats(self.save_steps, "step")
        if self.heads and self.width % (8 * self.heads):
            raise ValueError(f"`width` must be a multiple of 8 x `heads`, which is {8 * self.heads}.")
        if not self.heads and self.width % HEAD_WIDTH:
            raise ValueError(f"`width` must be a multiple of {HEAD_WIDTH}, the width of an attention head.")
        if self.batch % self.accumulate:
            raise ValueError("`batch` must be a multiple of `accumulate`.")
        if self.text and self.context < SHORTEST_CONTEXT:
            raise ValueError(f"`context` must be at least {SHORTEST_CONTEXT}, to leave room beside special tokens.")
        if self.objective == "distill" and not self.teacher:
            raise ValueError("`objective: distill` needs a `teacher`: another model of the study, or a Hub id.")
        if self.objective == "distill" and self.steps_before_distilling >= self.last_step:
            raise ValueError("training would end before distillation starts. Save a step after `pretrain_steps`.")
        return self


class ModelSpec(Section):
    """One entry of `models`. A bare string is short for its `source`, whose last part is then the name."""

    name: Name
    source: str | None = Field(default=None, min_length=1)
    train: TrainingRecipe | None = None
    checkpoints: Checkpoints | None = None
    tokens_per_step: Positive | None = None
    family: Name | None = None
    base: Annotated[str, Field(min_length=1)] | Literal[False] | None = None
    tokenizer: str | None = None
    chat_template: bool = False
    start_token: bool = False
    dtype: Dtype = "float32"
    pooling: Pooling | None = None
    layers: Layers | None = None
    max_length: Positive | None = Field(default=None, ge=4)
    trust_remote_code: bool = False
    allow_identical_weights: bool = False
    gpus: Positive = 1
    max_memory: Size | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"name": value.rstrip("/").rpartition("/")[2], "source": value}
        return value

    @model_validator(mode="after")
    def _check_key_combinations(self) -> Self:
        if (self.source is None) == (self.train is None):
            raise ValueError("a model needs a `source` (a Hub id or a folder) or a `train` recipe, and not both.")
        if self.train and self.tokenizer and not self.train.text:
            raise ValueError("a model with a `train` recipe makes its own tokenizer, unless the recipe has `text`.")
        if self.train and self.tokenizer and "vocabulary" in self.train.settings():
            raise ValueError("`vocabulary` sizes a new tokenizer, but this model has a `tokenizer`. Remove one.")
        if self.train and (self.base or self.chat_template):
            raise ValueError("a model with a `train` recipe has neither a `base` nor a `chat_template`. Remove them.")
        if self.start_token and self.chat_template:
            raise ValueError(START_TOKEN_WITH_CHAT)
        if self.start_token and self.train and self.train.objective != "causal":
            raise ValueError(
                f"`start_token` is for causal models, but `objective: {self.train.objective}` trains a masked one. "
                "Drop `start_token`."
            )
        return self
