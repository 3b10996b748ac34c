# SHIM
from probesweep.study.model_specs import SENTENCE_PAIR_OBJECTIVES, TrainingRecipe

__all__ = ["SENTENCE_PAIR_OBJECTIVES", "TrainingRecipe"]
