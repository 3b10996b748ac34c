# SHIM
from probesweep.training.grammar_model import train_on_grammar

__all__ = ["train_on_grammar"]
