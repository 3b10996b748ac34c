"""What a language model knows, in which layer, and from when in its training.

Only the names in `__all__` are public. Everything else may change between releases.
"""

from probesweep.api.embed import embed
from probesweep.api.fitting import fit_probe
from probesweep.api.pairs import score_pairs
from probesweep.api.results import compare_cells, draw_figure, read_predictions, read_scores, read_vectors
from probesweep.api.scoring import score
from probesweep.api.tasks import load_task
from probesweep.errors import ProbesweepError
from probesweep.version import __version__

__all__ = [
    "ProbesweepError",
    "__version__",
    "compare_cells",
    "draw_figure",
    "embed",
    "fit_probe",
    "load_task",
    "read_predictions",
    "read_scores",
    "read_vectors",
    "score",
    "score_pairs",
]
