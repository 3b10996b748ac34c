"""Writing a report of synthetic scores, and using it in a browser."""

from selenium.webdriver.support.select import Select

from probesweep.report.figure_index import write_index
from probesweep.report.page import write_report
from probesweep.results.derive import write_derived_tables
from probesweep.study.figure_options import FigureOptions
from results.synthetic import write_folder
from support.browser import wait_for


def write_page(folder, scores, **options):
    """A report without figures, which are slow to draw."""
    write_folder(folder, scores)
    write_derived_tables(folder, FigureOptions(**options))
    write_index(folder / "figures", [])
    write_report(folder, FigureOptions(**options))
    return folder


def settle(page):
    wait_for(page, "document.getElementById('explorer-plots').ariaBusy == 'false'")


def choose(page, **choices):
    for choice, index in choices.items():
        Select(page.find_element("id", f"choose-{choice}")).select_by_index(index)
        settle(page)


def text_of(page, selector):
    return page.execute_script("return document.querySelector(arguments[0]).textContent", selector)
