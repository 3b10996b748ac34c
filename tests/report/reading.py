"""Drawing one figure, and reading what is on it."""

from matplotlib.text import Text

from probesweep.report.figures.drawing import draw_chart
from probesweep.report.figures.plot_data import PlotData
from probesweep.results.folder import ResultsFolder
from probesweep.study.figure_options import FigureOptions

LONG_NAMES = [f"{'pretrained_on_child_directed_speech_' * 2}__seed_{seed}" for seed in (1, 2)]  # of 80 characters


def chart(folder, name, **options):
    return draw_chart(PlotData(ResultsFolder(folder), FigureOptions(**options)), name)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def ticks(axes):
    left, right = axes.get_xlim()
    return [tick.get_text() for tick in axes.get_xticklabels() if left <= tick.get_position()[0] <= right]


def lines(axes, **style):
    return [line for line in axes.lines if all(getattr(line, f"get_{k}")() == v for k, v in style.items())]


def band(axes, index, x):
    """The two ends of a band at one x."""
    corners = axes.collections[index].get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return [heights.min(), heights.max()]
