"""The report of a study of the paper's size, with synthetic scores. Needs chromium and chromedriver."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.common import timed
from probesweep import read_scores
from probesweep.report.figure_index import read_index
from probesweep.report.figures.drawing import write_figures
from probesweep.report.page import write_report
from probesweep.study.figure_options import FigureOptions
from support.analyses import write_paper_like
from support.browser import offline_browser, open_report

OPENINGS = 3


def run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, options = write_paper_like(Path(scratch)), FigureOptions(formats=["png"])
        scores = read_scores(folder)
        drawing, _ = timed(lambda: write_figures(folder, options))
        writing, _ = timed(lambda: write_report(folder, options))
        openings = []
        for _ in range(OPENINGS):
            # A new browser each time, so that no compiled script is reused.
            with offline_browser() as browser:
                openings.append(open_report(browser, folder / "report.html"))
        cells, figures = (scores["control"] == "none").sum(), len(read_index(folder / "figures"))
        print(f"  {cells:,} cells: {figures} figures drawn in {drawing:.1f} s, and the page written in {writing:.1f} s")
        print(f"  report.html: {(folder / 'report.html').stat().st_size / 1e6:.1f} MB (target: under 15)")
        print(f"  explorer usable after {statistics.median(openings):.2f} s, median of {OPENINGS} (target: under 3)")
