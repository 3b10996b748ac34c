# SHIM
from probesweep.training.tokenization import tokenizer_properties, train_tokenizer

__all__ = ["train_tokenizer", "traits"]
traits = tokenizer_properties
