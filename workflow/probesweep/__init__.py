"""What a language model knows, in which layer, and from when in its training.

Only the names in `__all__` are public. Everything else may change between releases.
"""

from probesweep.api.embedding import embed
from probesweep.api.results import read_scores
from probesweep.api.scoring import score
from probesweep.errors import ProbesweepError

__version__ = "0.1.0"
__all__ = ["ProbesweepError", "__version__", "embed", "read_scores", "score"]
