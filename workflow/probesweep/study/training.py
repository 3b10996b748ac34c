"""The `train` key of a model: the recipe of the demo's small GPT-NeoX."""

from pydantic import Field

from probesweep.study.base import Natural, Positive, Section


class TrainingRecipe(Section):
    save_steps: list[Natural] = Field(min_length=1)
    layers: Positive = 6
    width: Positive = 64
    batch: Positive = 64
    learning_rate: float = Field(default=2e-3, gt=0)
    seed: Natural = 0
