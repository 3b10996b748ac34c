"""The `train` key of a model: the recipe of the demo's small GPT-NeoX."""

from typing import Self

from pydantic import Field, model_validator

from probesweep.study.base import Natural, Positive, Section, refuse_repeats

HEAD_WIDTH = 16


class TrainingRecipe(Section):
    """The learning rate rises over `warmup_steps`, then falls along a cosine until the last saved step."""

    save_steps: list[Natural] = Field(min_length=1)
    layers: Positive = 6
    width: Positive = 96
    batch: Positive = 16  # rows in a step
    context: Positive = Field(default=32, ge=2)  # tokens in a row
    learning_rate: float = Field(default=7e-4, gt=0)
    warmup_steps: Natural = 100
    seed: Natural = 0

    @property
    def tokens_per_step(self) -> int:
        return self.batch * self.context

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        refuse_repeats(self.save_steps, "step")
        if self.width % HEAD_WIDTH:
            raise ValueError(f"`width` must be a multiple of {HEAD_WIDTH}, the width of an attention head.")
        return self
