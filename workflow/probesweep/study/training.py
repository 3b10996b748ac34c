"""The `train` key of a model: the recipe that it is trained from."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from probesweep.study.base import Natural, Positive, Section, refuse_repeats

HEAD_WIDTH = 16
FINAL_LEARNING_RATE_SHARE = 0.1
SENTENCE_PAIR_OBJECTIVES = ("mlm_nsp", "mlm_sop", "cmlm")
# All that a recipe without `text` can set.
GRAMMAR_KEYS = {"save_steps", "layers", "width", "batch", "context", "learning_rate", "warmup_steps", "seed"}
SHORTEST_CONTEXT = 8

ObjectiveName = Literal["causal", "mlm", "mlm_nsp", "mlm_sop", "cmlm", "distill"]
Files = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class TrainingRecipe(Section):
    save_steps: list[Natural] = Field(min_length=1)
    layers: Positive = 6
    width: Positive = 96
    batch: Positive = 16  # a step has `batch` x `context` tokens
    context: Positive = Field(default=32, ge=2)  # the longest input
    learning_rate: float = Field(default=7e-4, gt=0)
    warmup_steps: Natural = 100
    seed: Natural = 0

    objective: ObjectiveName = "causal"
    text: Files | None = None
    held_out: float = Field(default=0.05, gt=0, le=0.5)  # a share of the paragraphs
    held_out_from: Files | None = None
    vocabulary: Positive = Field(default=8192, ge=300)  # every byte is a token
    heads: Positive | None = None
    dropout: float = Field(default=0.1, ge=0, lt=1)
    precision: Literal["float32", "bfloat16"] = "float32"
    accumulate: Positive = 1  # the passes that a step is divided into
    threads: Positive = 1  # the order of a sum, and so the last bits of each weight, depends on them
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
        """It rises, then falls along a cosine. Steps count from 1, and it is never zero, so all checkpoints differ."""
        if step <= self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        progress = (step - self.warmup_steps) / (self.last_step - self.warmup_steps)
        cosine = (1 + math.cos(math.pi * progress)) / 2
        return self.learning_rate * (FINAL_LEARNING_RATE_SHARE + (1 - FINAL_LEARNING_RATE_SHARE) * cosine)

    def settings(self) -> dict[str, Any]:
        """For the fingerprint. Files and teachers count by their content, and not by these names for them."""
        changed = self.model_dump(mode="json", exclude_defaults=True, exclude={"text", "held_out_from", "teacher"})
        return self.model_dump(mode="json", include=GRAMMAR_KEYS) | changed

    @model_validator(mode="after")
    def _every_key_has_an_effect(self) -> Self:
        changed = self.model_dump(exclude_defaults=True).keys()
        if not self.text and (keys := sorted(changed - GRAMMAR_KEYS)):
            key = f"objective: {self.objective}" if "objective" in keys else keys[0]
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
    def _can_be_trained(self) -> Self:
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
            raise ValueError("the student would never meet its teacher: save a step after `pretrain_steps`.")
        return self
