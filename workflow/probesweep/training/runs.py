"""A `train` recipe once it is resolved: the text, tokenizer and teacher that it names."""

from pydantic import BaseModel

from probesweep.models.checkpoint import Checkpoint, Origin
from probesweep.study.model_specs import TrainingRecipe
from probesweep.training.text import TrainingText


class Corpus(BaseModel):
    """A text with its tokenizer. Models that are trained on the same text share it."""

    key: str
    text: TrainingText
    tokenizer: Origin | None  # None: a tokenizer of the size `vocabulary` is trained on the text
    vocabulary: int
    remote_code: bool


class TrainingRun(BaseModel):
    key: str
    model: str
    recipe: TrainingRecipe
    corpus: Corpus | None = None  # None: the model is trained on the synthetic grammar
    teacher: Checkpoint | None = None
    teacher_run: "TrainingRun | None" = None  # set if the study trains the teacher too

    @property
    def origins(self) -> list[Origin]:
        """The files of the given tokenizer and of the teacher."""
        origins = [self.corpus.tokenizer] if self.corpus and self.corpus.tokenizer else []
        return origins + (self.teacher.encoder.origins if self.teacher else [])
