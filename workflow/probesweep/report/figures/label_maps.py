"""Square maps with named rows and columns, as of transfer between tasks or of confusion between labels."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable

from probesweep.report.figures.bars import shortened
from probesweep.report.figures.panel import Panel

MOST_WRITTEN = 8  # with more columns than this, the numbers do not fit into their cells


def draw_named_map(panel: Panel, values: pd.DataFrame, colours: ScalarMappable, written: pd.DataFrame) -> None:
    """`values` give the colours, and NaN is grey. `written` has the text of each cell."""
    pixels = colours.to_rgba(np.ma.masked_invalid(values.to_numpy(float)), bytes=True)
    panel.axes.imshow(pixels, aspect="auto", interpolation="none")
    panel.axes.grid(False)
    panel.y_names = [shortened(panel.data.label(name)) for name in values.index]
    panel.x_names = [shortened(panel.data.label(name)) for name in values.columns]
    if len(values.columns) > MOST_WRITTEN:
        return
    for (row, column), text in np.ndenumerate(written.to_numpy()):
        is_dark = pixels[row, column, :3].mean() < 128
        panel.axes.text(column, row, text, ha="center", va="center", size=7, color="white" if is_dark else "black")
