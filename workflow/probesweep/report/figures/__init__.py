"""The figures of a results folder."""

from probesweep.report.figures.write import write_figure, write_figures

__all__ = ["write_figure", "write_figures"]
