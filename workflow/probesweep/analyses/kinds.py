"""The analyses of a layer's vectors, by the names in a study's `analyses`."""

from probesweep.analyses.analysis import Analysis
from probesweep.analyses.drift import Drift
from probesweep.analyses.geometry import Geometry

ANALYSES: dict[str, Analysis] = {analysis.name: analysis for analysis in (Geometry(), Drift())}
