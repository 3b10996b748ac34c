"""The report's layout, figures and tables, in a real browser with the network off."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from probesweep.report.figure_index import read_index, write_index
from probesweep.report.figures.drawing import write_figures
from probesweep.report.page import write_report
from probesweep.results.derive import write_derived_tables
from probesweep.study.figure_options import FigureOptions
from report.pages import text_of, write_page
from report.reading import LONG_NAMES
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder
from support.analyses import DEMO_STEPS, write_analyses
from support.browser import open_report, resize

pytestmark = pytest.mark.slow

OPEN_ALL = "for (const details of document.querySelectorAll('details')) details.open = true"


@pytest.fixture(scope="module")
def long_names(tmp_path_factory):
    models = [Model(name, steps=[0, 10, 20, 100]) for name in LONG_NAMES]
    tasks = [Task(f"t{name}", bag_of_words=9) for name in LONG_NAMES]
    scores = make_scores(models, tasks, {LONG_NAMES[0]: "ridge", "head": "cv"}, controls=ALL_CONTROLS)
    return write_page(tmp_path_factory.mktemp("long"), scores)


@pytest.fixture(scope="module")
def with_figures(tmp_path_factory):
    """Its first figure is wider than a window, and its last is narrower."""
    folder = tmp_path_factory.mktemp("figures")
    tasks = [Task(f"task-{number}") for number in range(4)]
    scores = make_scores([Model(steps=[None])], tasks, {"ridge": "ridge"})
    write_analyses(write_folder(folder, scores), scores)
    for write in (write_derived_tables, write_figures, write_report):
        write(folder, FigureOptions(dpi=40))
    return folder


def box(browser, element):
    """Its place in the window."""
    return browser.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element)


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def test_the_first_screen_of_a_study_like_the_demo_has_all_of_its_findings(browser, tmp_path):
    names = ["transitivity", "subject_verb", "reflexive"]
    models = [Model("grammar-lm", 6, DEMO_STEPS), Model("pythia-70m", 6, [None])]
    tasks = [Task(name, 40, bag_of_words=30 if name == "reflexive" else 0, pace=0.01) for name in names]
    scores = make_scores(models, tasks, {"paper": "mlp", "ridge": "ridge"}, controls=ALL_CONTROLS)
    study = {"tasks": [{"name": name, "grammar": name} for name in names]}
    write_index(tmp_path / "figures", [])
    write_analyses(write_folder(tmp_path, scores, study=study), scores)
    for write in (write_derived_tables, write_report):
        write(tmp_path, FigureOptions(x="steps"))
    open_report(browser, tmp_path / "report.html")
    assert "pythia-70m" in text_of(browser, "#findings")
    assert "synthetic grammar" in text_of(browser, "#findings")
    assert "compression" in text_of(browser, "#how-to-read")
    assert len(browser.find_elements("css selector", "#overview tbody tr")) == 6
    for part in browser.find_elements("css selector", "#findings, #how-to-read, #overview"):
        assert box(browser, part)["bottom"] < 800


@pytest.mark.parametrize("width", [400, 1070, 1280])
def test_no_text_lies_off_the_screen(browser, long_names, width):
    resize(browser, width)
    open_report(browser, long_names / "report.html")
    browser.execute_script(OPEN_ALL)
    outside = browser.execute_script("""
        const edge = document.documentElement.clientWidth;
        const parts = [...document.querySelectorAll("html, th, td, h3, p, li, summary, select, pre")];
        const isCut = (part) => part.getBoundingClientRect().right > edge || part.scrollWidth > part.clientWidth + 1;
        return parts.filter(isCut).map((part) => part.outerHTML.slice(0, 80));
    """)
    assert outside == []
    assert browser.find_element("css selector", "#overview .finding").rect["width"] > 300
    assert browser.find_element("css selector", "#overview tbody th").text == LONG_NAMES[0]


def test_on_a_phone_each_cell_has_its_heading(browser, long_names):
    resize(browser, 400)
    open_report(browser, long_names / "report.html")
    browser.execute_script(OPEN_ALL)
    script = "return getComputedStyle(document.querySelector(arguments[0]), '::before').content"
    assert browser.execute_script(script, "#overview td[data-heading]") == '"Layer: "'
    assert browser.execute_script(script, "#layer-groups td:last-child") == '"Over untrained: "'


@pytest.mark.parametrize("width", [400, 1000])
def test_the_menu_hides_no_heading(browser, with_figures, width):
    resize(browser, width, 400)
    open_report(browser, with_figures / "report.html")
    menu = browser.find_element("tag name", "nav")
    for link in menu.find_elements("tag name", "a"):
        link.send_keys(Keys.ENTER)
        heading = browser.find_element("css selector", ":target")
        assert max(box(browser, menu)["bottom"], 0) <= box(browser, heading)["top"] < 400
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", [400, 1440])
def test_a_click_or_enter_enlarges_a_figure_and_escape_closes_it_without_javascript(browser, with_figures, width):
    resize(browser, width)
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        browser.get((with_figures / "report.html").as_uri())
        assert "needs JavaScript" in browser.find_element("tag name", "body").text
        assert not browser.find_element("css selector", ".explore a").is_displayed()
        first, *_, last = browser.find_elements("css selector", "figure img")
        for image in (first, last):
            small = image.rect["width"]
            image.click()
            assert image.rect["width"] > 1.4 * small
            assert box(browser, image)["left"] >= 0
            assert image.is_displayed()
            press(browser, Keys.ESCAPE)
            assert image.rect["width"] == small
            press(browser, Keys.ENTER)
            assert image.rect["width"] > 1.4 * small
            press(browser, Keys.ESCAPE)
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_a_figure_is_embedded_once_and_its_files_can_be_saved(browser, with_figures, tmp_path):
    entries = read_index(with_figures / "figures")
    page = (with_figures / "report.html").read_text(encoding="utf-8").partition("<script")[0]
    assert page.count("data:image/png") == len(entries)
    open_report(browser, with_figures / "report.html")
    links = browser.find_elements("css selector", "figcaption a")
    files = [with_figures / "figures" / name for entry in entries for name in entry.files]
    assert [link.get_attribute("href") for link in links] == [file.as_uri() for file in files]
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    table = next(file for file in files if file.suffix == ".csv")
    browser.find_element("link text", table.name).click()
    WebDriverWait(browser, 20, 0.05).until(lambda _: (tmp_path / table.name).exists())
    assert (tmp_path / table.name).read_bytes() == table.read_bytes()
    browser.get_log("performance")  # the reader asked for that file


def test_tab_reaches_every_control_and_shows_where_it_is(browser, with_figures):
    open_report(browser, with_figures / "report.html")
    count = browser.execute_script(f"""
        {OPEN_ALL};
        window.unreached = new Set(document.querySelectorAll("a[href], summary, select, button"));
        document.addEventListener("focusin", ({{ target }}) => {{
            if (getComputedStyle(target).outlineStyle != "none") unreached.delete(target);
        }});
        return unreached.size;
    """)
    press(browser, Keys.TAB * count)
    assert browser.execute_script("return [...unreached].map((part) => part.outerHTML.slice(0, 80))") == []


def test_the_page_has_one_unit_and_one_name_but_the_files_keep_raw_names(browser, tmp_path):
    labels = {"small": "Model A", "agreement": "Task A", "head": "Head A", "f1_weighted": "Score A"}
    scores = make_scores(probes={"ridge": "ridge", "head": "cv"})
    open_report(browser, write_page(tmp_path, scores, x="steps", labels=labels) / "report.html")
    # The provenance records the study as it was written.
    browser.execute_script("for (const record of document.querySelectorAll('#provenance ~ details')) record.remove()")
    browser.execute_script(OPEN_ALL)
    text = browser.find_element("tag name", "body").text
    for raw in ("small", "agreement", "head", "tokens", "step100", "weighted F1,"):
        assert raw not in text
    assert "Model A step 100 4 of 4 Head A" in text
    assert "small" in (tmp_path / "comparison.md").read_text(encoding="utf-8")


def test_warnings_are_counted_and_nothing_is_shown_raw_or_empty(browser, tmp_path):
    scores = make_scores([Model(steps=[None])], [Task(bag_of_words=9)], controls=ALL_CONTROLS)
    write_folder(tmp_path, scores, warnings=["Set `max_length`."])
    write_index(tmp_path / "figures", [])
    for write in (write_derived_tables, write_report):
        write(tmp_path, FigureOptions())
    open_report(browser, tmp_path / "report.html")
    browser.execute_script(OPEN_ALL)
    warnings = [item.text for item in browser.find_elements("css selector", "#warnings ~ ul li")]
    assert warnings[1:] == ["Set max_length."]
    assert text_of(browser, "nav a[href='#warnings']") == "Warnings (2)"
    assert "commit" not in browser.find_element("tag name", "body").text
