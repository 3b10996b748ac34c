"""Which code scores which kind of probe."""

from probesweep.probes.cell import Cell, Score
from probesweep.probes.kinds import CvProbe, MlpProbe, RidgeProbe


def score_cell(cell: Cell, probe: MlpProbe | RidgeProbe | CvProbe) -> Score:
    # Imported on use: a job with only ridge cells need not load the compiler.
    match probe:
        case MlpProbe():
            from probesweep.probes.mlp import score_mlp

            return score_mlp(cell, probe)
        case RidgeProbe():
            from probesweep.probes.ridge import score_ridge

            return score_ridge(cell, probe)
        case CvProbe():
            from probesweep.probes.cross_validation import score_cv

            return score_cv(cell, probe)
