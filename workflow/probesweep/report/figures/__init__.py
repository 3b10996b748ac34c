"""The figures of a results folder."""

from probesweep.report.figures.drawing import write_figure, write_figures

__all__ = ["write_figure", "write_figures"]
