# SHIM
from probesweep.study.figure_options import FigureOptions

__all__ = ["FigureOptions"]
