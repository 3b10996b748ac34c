"""What a model can be trained to do, a module each. To add one, name it here and in study/training.py."""

from probesweep.study.training import ObjectiveName
from probesweep.training.objectives.causal import Causal
from probesweep.training.objectives.cmlm import ConditionalMlm
from probesweep.training.objectives.distill import Distillation
from probesweep.training.objectives.mlm import Mlm
from probesweep.training.objectives.mlm_nsp import NextSentence
from probesweep.training.objectives.mlm_sop import SentenceOrder
from probesweep.training.objectives.objective import Objective

OBJECTIVES: dict[ObjectiveName, type[Objective]] = {
    "causal": Causal,
    "mlm": Mlm,
    "mlm_nsp": NextSentence,
    "mlm_sop": SentenceOrder,
    "cmlm": ConditionalMlm,
    "distill": Distillation,
}
