"""The report's explorer, in a real browser with the network off."""

import json

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from probesweep import ProbesweepError
from probesweep.report.figure_index import write_index
from probesweep.report.page import write_report
from probesweep.results.derive import write_derived_tables
from probesweep.results.folder import ResultsFolder
from probesweep.study.figure_options import FigureOptions
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder
from support.browser import offline_browser, open_report, programs, wait_for

pytestmark = pytest.mark.slow

MARKUP = "</script><b>a</b>  &amp; <a href='x'>%{y}</a><br>$x$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer")
    runs = [Model(name, family="runs", pace=pace) for name, pace in [("one", 1), ("two", 2)]]
    models = [Model(steps=[0, 10, 100, 1000]), Model(MARKUP, steps=[None]), *runs]
    scores = make_scores(models, [Task(), Task(MARKUP, 2)], {"ridge": "ridge", MARKUP: "cv"}, controls=ALL_CONTROLS)
    scores["checkpoint"] = scores["checkpoint"].replace("main", MARKUP)
    write_folder(folder, scores)
    options = FigureOptions(labels={"agreement": "Agreement"})
    write_derived_tables(folder, options)
    write_index(folder / "figures", [])
    write_report(folder, options)
    return folder


@pytest.fixture(scope="module")
def browser():
    try:
        programs()
    except ProbesweepError as error:
        pytest.skip(str(error))
    with offline_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, folder):
    open_report(browser, folder / "report.html")
    yield browser
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith(("data:", "blob:", "chrome"))} == {browser.current_url}


def choose(page, **choices):
    for choice, index in choices.items():
        Select(page.find_element("id", f"choose-{choice}")).select_by_index(index)
        settle(page)


def settle(page):
    wait_for(page, "document.getElementById('explorer-plots').ariaBusy == 'false'")


def offered(page, choice):
    return page.execute_script(f"return [...document.getElementById('choose-{choice}')].map((o) => o.textContent)")


def curve(page, plot):
    return page.execute_script(f"return document.getElementById('{plot}').data.at(-1).y")


def point_at(page, row, rows, column, columns):
    area = page.find_element("css selector", "#heat-map .nsewdrag")
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
    x, y = area.rect["width"] * ((column + 0.5) / columns - 0.5), area.rect["height"] * (0.5 - (row + 0.5) / rows)
    ActionChains(page).move_to_element_with_offset(area, int(x), int(y)).perform()
    return wait_for(page, "document.querySelector('#heat-map .hovertext')?.textContent")


def cells(folder, query):
    return ResultsFolder(folder).scores.query(f"control == 'none' and {query}")


def test_hovering_gives_a_cell_s_interval_and_a_click_its_layer_s_curve(page, folder):
    ridge = cells(folder, "model == 'small' and task == 'agreement' and probe == 'ridge'")
    (cell,) = ridge.query("layer == 1 and step == 10").itertuples()
    assert point_at(page, 1, 5, 1, 4) == (
        f"layer 1, step10compression {cell.compression:.3f}95% interval {cell.mean_low:.3f} to {cell.mean_high:.3f}"
    )
    assert "Layer 2 over training" in page.find_element("id", "layer-curve").text
    ActionChains(page).click().perform()
    wait_for(page, "document.getElementById('layer-curve').textContent.includes('Layer 1 over training')")
    settle(page)
    assert curve(page, "layer-curve") == pytest.approx(list(ridge.query("layer == 1")["compression"]), abs=5e-4)
    assert curve(page, "checkpoint-curve") == pytest.approx(list(ridge.query("step == 10")["compression"]), abs=5e-4)


def test_the_menus_offer_what_has_results(page, folder):
    assert offered(page, "model") == ["small", MARKUP, "runs", "one", "two"]
    assert offered(page, "task") == ["Agreement", MARKUP]
    choose(page, task=1, probe=1, metric=1, layer=4)
    assert offered(page, "metric") == ["accuracy", "macro F1", "weighted F1"]
    expected = cells(folder, "model == 'small' and task != 'agreement' and probe != 'ridge' and layer == 4")
    assert curve(page, "layer-curve") == pytest.approx(list(expected["f1_macro"]), abs=5e-4)
    assert "no interval" in page.find_element("id", "chosen-cell").text
    choose(page, model=2)
    assert "range over 2 runs" in page.find_element("id", "chosen-cell").text


def test_names_stay_text(page):
    choose(page, model=1, task=1, probe=1)
    title = page.execute_script("return document.querySelector('#heat-map .gtitle').textContent")
    assert title == f"{MARKUP}, {MARKUP}, probe {MARKUP}"
    assert point_at(page, 0, 5, 0, 1).startswith(f"layer 0, {MARKUP}")
    assert page.find_elements("css selector", "#explorer-plots a, #explorer-menus b, #chosen-cell b") == []
    assert not page.find_element("id", "layer-curve").is_displayed()
    choose(page, model=0)
    assert page.find_element("id", "layer-curve").is_displayed()
