"""The report's explorer, in a real browser with the network off."""

import numpy as np
import pytest
from matplotlib import colormaps
from selenium.webdriver import ActionChains, Keys

from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from report.pages import choose, settle, text_of, write_page
from report.reading import LONG_NAMES
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores
from support.analyses import DEMO_STEPS
from support.browser import open_report, resize, wait_for

pytestmark = pytest.mark.slow

MARKUP = "</script><b>a</b>  &amp; <a href='x'>%{y}</a><br>$x$"
CHOICES = ("model", "task", "probe", "metric", "layer", "checkpoint")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    runs = [Model(name, family="runs", pace=pace) for name, pace in [("one", 1), ("two", 2)]]
    models = [Model(steps=[0, 10, 100, 1000]), Model(MARKUP, steps=[None]), *runs]
    scores = make_scores(models, [Task(), Task(MARKUP, 2)], {"ridge": "ridge", MARKUP: "cv"}, controls=ALL_CONTROLS)
    scores["checkpoint"] = scores["checkpoint"].replace("main", MARKUP)
    accuracy = scores["accuracy"].where(scores["probe"] == "ridge")
    scores = scores.assign(accuracy_low=accuracy - 0.03, accuracy_high=accuracy + 0.02)
    return write_page(tmp_path_factory.mktemp("explorer"), scores, labels={"agreement": "Agreement"})


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """A run has its family's name, and the study's first probe has no intervals."""
    runs = [Model(name, 4, DEMO_STEPS, family="lm", pace=1 + n / 9) for n, name in enumerate(["lm", "b", "c"])]
    tasks = [Task("easy", 40, pace=0.01), Task("never", 0), Task("early", 6)]
    scores = make_scores(runs, tasks, {"paper": "mlp", "ridge": "ridge"})
    scores.loc[scores["task"] == "early", "compression"] += 1
    scores["codelength"] = scores["n"] / scores["compression"]
    return write_page(tmp_path_factory.mktemp("family"), scores, x="steps", labels={"lm": "LM"})


@pytest.fixture
def page(browser, folder):
    open_report(browser, folder / "report.html")
    return browser


def shown(page):
    """The text of each menu, after checking that the plots show the same."""
    settle(page)
    script = "return document.getElementById('choose-' + arguments[0]).selectedOptions[0].title"
    model, task, probe, metric, layer, checkpoint = menus = [page.execute_script(script, name) for name in CHOICES]
    assert text_of(page, "#heat-map-title") == f"{model}, {task}, probe {probe}"
    assert text_of(page, "#chosen-cell").startswith(f"layer {layer}, {checkpoint}; {metric} ")
    hover_texts = plot(page, "layer-curve", "data.at(-1).text")
    assert text_of(page, "#chosen-cell").split("; ")[1] in "".join(hover_texts)
    return menus


def plot(page, name, part):
    return page.execute_script(f"return document.getElementById('{name}').{part}")


def offered(page, choice, part="textContent"):
    return page.execute_script(f"return [...document.getElementById('choose-{choice}')].map((o) => o.{part})")


def curve(page, name):
    return plot(page, name, "data.at(-1).y")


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
        f"layer 1, 10k tokenscompression {cell.compression:.3f}95% interval {cell.mean_low:.3f} to {cell.mean_high:.3f}"
    )
    assert text_of(page, "#layer-curve-title") == "Layer 2 over training"
    ActionChains(page).click().perform()
    wait_for(page, "document.getElementById('layer-curve-title').textContent.includes('Layer 1 over training')")
    settle(page)
    assert curve(page, "layer-curve") == pytest.approx(list(ridge.query("layer == 1")["compression"]), abs=5e-4)
    assert curve(page, "checkpoint-curve") == pytest.approx(list(ridge.query("step == 10")["compression"]), abs=5e-4)


def test_the_menus_offer_what_has_results(page, folder):
    assert offered(page, "model", "title") == ["small", MARKUP, "runs (2 runs)", "one", "two"]
    assert offered(page, "task", "title") == ["Agreement", MARKUP]
    choose(page, task=1, probe=1, metric=1, layer=4)
    assert offered(page, "metric") == ["accuracy", "macro F1", "weighted F1"]
    expected = cells(folder, "model == 'small' and task != 'agreement' and probe != 'ridge' and layer == 4")
    assert curve(page, "layer-curve") == pytest.approx(list(expected["f1_macro"]), abs=5e-4)
    assert "no interval" in page.find_element("id", "chosen-cell").text
    choose(page, model=2)
    assert "range over 2 runs" in page.find_element("id", "chosen-cell").text


def test_names_stay_text(page):
    choose(page, model=1, task=1, probe=1)
    assert text_of(page, "#heat-map-title") == f"{MARKUP}, {MARKUP}, probe {MARKUP}"
    assert point_at(page, 0, 5, 0, 1).startswith(f"layer 0, {MARKUP}")
    assert page.find_elements("css selector", "#explorer-plots :is(a, b), #explorer-menus b, #chosen-cell b") == []
    assert not page.find_element("id", "layer-curve").is_displayed()
    choose(page, model=0)
    assert page.find_element("id", "layer-curve").is_displayed()


def test_accuracy_is_shown_with_its_interval(page, folder):
    choose(page, metric=offered(page, "metric").index("accuracy"), layer=1)
    rows = cells(folder, "model == 'small' and task == 'agreement' and probe == 'ridge' and layer == 1")
    for trace, end in enumerate(["accuracy_low", "accuracy_high"]):
        assert plot(page, "layer-curve", f"data[{trace}].y") == pytest.approx(list(rows[end]), abs=5e-4)
    assert f"95% interval {rows['accuracy_low'].iloc[-1]:.3f} to " in text_of(page, "#chosen-cell")


def test_menus_and_plots_agree_after_back_and_forward(page, folder):
    opening = shown(page)
    page.find_elements("css selector", ".explore a")[-1].click()
    choose(page, model=2, task=0, layer=3)
    chosen = shown(page)
    page.find_element("css selector", "nav a[href='#warnings']").click()
    page.get("about:blank")
    page.back()
    assert shown(page) == chosen
    page.refresh()
    assert shown(page) == chosen
    page.back()
    page.back()
    assert shown(page) == opening != chosen
    page.forward()
    assert shown(page) == chosen


def test_a_view_can_be_linked_to_and_a_stale_link_shows_what_is_left(page, folder):
    choose(page, task=1, layer=4, checkpoint=1)
    chosen = shown(page)
    open_report(page, folder / "report.html", page.execute_script("return location.hash"))
    assert shown(page) == chosen
    assert 0 < page.execute_script("return document.getElementById('explorer').getBoundingClientRect().top") < 200
    open_report(page, folder / "report.html", "#explorer?model=two&task=gone&layer=99&checkpoint=%")
    assert shown(page)[:4] == ["two", "Agreement", "ridge", "compression"]


def test_each_row_of_the_overview_links_to_its_finding_and_the_explorer_opens_on_the_first(browser, family):
    open_report(browser, family / "report.html")
    opening = shown(browser)
    views = []
    for row in browser.find_elements("css selector", "#overview tbody tr")[:6]:
        model, task, finding, layer = (cell.text for cell in row.find_elements("css selector", "th, td")[:4])
        browser.execute_script("arguments[0].click()", row.find_element("link text", "Explore"))
        views.append(shown(browser))
        assert views[-1][:2] == [model, task]
        assert finding.endswith(f"Probe: {views[-1][2]}.")
        assert layer in ("", views[-1][4])
        onset = row.find_element("css selector", "[data-heading='Half learnt by']").text.partition("\n")[0]
        assert not onset or f"by {onset.removeprefix('rise: ')} (" in text_of(browser, "#chosen-onset")
    assert opening == views[0]
    assert {view[0] for view in views} == {"LM (3 runs)", "LM"}

    # Back returns to the overview, and a link also works if the address does not change.
    browser.execute_script("scrollTo(0, 0)")
    browser.find_element("link text", "Explore").click()
    browser.back()
    wait_for(browser, "scrollY == 0")
    row.find_element("link text", "Explore").click()
    wait_for(browser, "document.getElementById('explorer').getBoundingClientRect().top < 200")


def test_the_explorer_opens_on_a_probe_with_intervals(browser, tmp_path):
    scores = make_scores(probes={"paper": "mlp", "ridge": "ridge"})
    open_report(browser, write_page(tmp_path, scores) / "report.html")
    assert "95% interval" in text_of(browser, "#chosen-cell")


def test_a_run_with_its_family_s_name_can_be_chosen_beside_the_family(browser, family):
    open_report(browser, family / "report.html", "#explorer?model=lm&task=easy&probe=ridge&layer=2")
    assert offered(browser, "model") == ["LM (3 runs)", "LM", "b", "c"]
    assert offered(browser, "checkpoint") == [f"step {step:,}" for step in DEMO_STEPS]
    rows = cells(family, "task == 'easy' and probe == 'ridge' and layer == 2")
    assert curve(browser, "layer-curve") == pytest.approx(list(rows.query("model == 'lm'")["compression"]), abs=5e-4)
    choose(browser, model=0)
    assert curve(browser, "layer-curve") == pytest.approx(list(rows.groupby("step")["compression"].mean()), abs=5e-4)


@pytest.mark.parametrize(
    ("model", "runs", "task", "kind", "words"),
    [("lm+(3+runs)", 3, "easy", "onset", "onset"), ("lm", 1, "early", "further_rise", "further rise")],
)
def test_an_onset_is_marked_with_its_interval(browser, family, model, runs, task, kind, words):
    findings = read_findings(ResultsFolder(family))
    (onset,) = [f for f in findings if (f.subject, f.task, f.probe, f.kind) == (("lm", runs), task, "ridge", kind)]
    open_report(browser, family / "report.html", f"#explorer?model={model}&task={task}&probe=ridge")
    *_, span, dot = plot(browser, "heat-map", "layout.shapes")
    steps = [onset.step_low, onset.step, onset.step_high]
    assert [DEMO_STEPS[column] for column in (span["x0"], dot["xanchor"], span["x1"])] == steps
    assert dot["yanchor"] == onset.layer
    band, line = plot(browser, "layer-curve", "layout.shapes")
    assert [band["x0"], line["x0"], band["x1"]] == [step or 2.5 for step in steps]  # the log axis has 0 at 2.5
    for name in ("heat-map", "layer-curve"):
        assert f"{words} (layer {onset.layer})" in text_of(browser, f"#{name} .legend")
    assert f"by step {onset.step} (95% interval: " in text_of(browser, "#chosen-onset")


def test_a_verdict_without_a_time_is_written_on_the_plots(browser, family):
    open_report(browser, family / "report.html", "#explorer?model=lm&probe=ridge")
    for task, words in [(1, "never found"), (2, "already there")]:
        choose(browser, task=task)
        assert text_of(browser, "#heat-map .annotation") == text_of(browser, "#layer-curve .annotation") == words


def test_a_small_compression_does_not_look_like_chance_beside_a_large_one(browser, tmp_path):
    scores = make_scores([Model(steps=[None])]).assign(compression=[0.3, 1, 1.56, 10, 40])
    open_report(browser, write_page(tmp_path, scores) / "report.html")
    trace = plot(browser, "heat-map", "data[0]")
    shades = (np.ravel(trace["z"]) - trace["zmin"]) / (trace["zmax"] - trace["zmin"])
    _, chance, small, _, large = colormaps["viridis"](shades)
    assert np.linalg.norm(small - chance) > 0.3
    assert np.linalg.norm(small - large) > 0.3
    ticks = dict(zip(trace["colorbar"]["ticktext"], trace["colorbar"]["tickvals"], strict=True))
    assert (ticks["1"], ticks["40"]) == (trace["z"][1][0], trace["z"][4][0])


def test_a_click_keeps_the_zoom_and_a_double_click_keeps_the_selection(browser, family):
    def ranges():
        return [end for axis in "xy" for end in plot(browser, "heat-map", f"_fullLayout.{axis}axis.range")]

    open_report(browser, family / "report.html", "#explorer?model=lm")
    opening, whole = shown(browser), ranges()
    area = browser.find_element("css selector", "#heat-map .nsewdrag")
    drag = ActionChains(browser, duration=20).move_to_element_with_offset(area, -90, 10).click_and_hold()
    drag.move_by_offset(50, 50).move_by_offset(50, 50).release().pause(0.5).perform()
    zoomed = ranges()
    assert zoomed[1] < whole[1] - 2
    assert shown(browser) == opening

    ActionChains(browser, duration=20).move_to_element(area).pause(0.2).click().perform()
    wait_for(browser, "location.hash.includes('layer=1')")
    clicked = shown(browser)
    assert ranges() == zoomed

    ActionChains(browser, duration=20).move_to_element_with_offset(area, 80, 90).pause(0.2).double_click().perform()
    ActionChains(browser).pause(0.8).perform()
    assert ranges() == pytest.approx(whole, abs=0.1)  # the selection's outline takes some room
    assert shown(browser) == clicked


def test_the_keyboard_goes_from_a_finding_to_the_menus(page):
    page.find_element("link text", "Explore").send_keys(Keys.ENTER)
    ActionChains(page).send_keys(Keys.TAB * 5, Keys.DOWN, Keys.DOWN).perform()
    assert shown(page)[4] == "4"


def test_a_short_log_axis_has_labels(browser, tmp_path):
    scores = make_scores([Model(steps=[2000, 4000, 8000])])
    open_report(browser, write_page(tmp_path, scores, x="steps", scale="log") / "report.html")
    assert [tick.text for tick in browser.find_elements("css selector", "#layer-curve .xtick")] == ["2k", "8k"]


def test_long_names_can_be_told_apart_in_menus_and_titles(browser, tmp_path):
    tasks = [Task(f"{'before_' * 6}{middle}{'_after' * 6}") for middle in ("one", "two")]
    scores = make_scores([Model(name, steps=[None]) for name in LONG_NAMES], tasks)
    resize(browser, 400)
    open_report(browser, write_page(tmp_path, scores) / "report.html")
    assert [text[-6:] for text in offered(browser, "model")] == [name[-6:] for name in LONG_NAMES]
    one, two = offered(browser, "task")
    assert "_one_" in one
    assert "_two_" in two
    for menu in browser.find_elements("css selector", "select"):
        width = menu.rect["width"]
        browser.execute_script("arguments[0].style.maxWidth = 'none'", menu)
        assert menu.rect["width"] == width
    assert shown(browser)[:2] == [LONG_NAMES[0], tasks[0].name]


def test_the_plots_fill_their_places_when_one_comes_or_goes(page):
    for model in (1, 0):
        choose(page, model=model)
        for name in ("heat-map", "checkpoint-curve"):
            assert plot(page, name, "_fullLayout.width") == pytest.approx(plot(page, name, "clientWidth"), abs=1)
    resize(page, 900)
    wait_for(page, "document.getElementById('heat-map')._fullLayout.width > 420")
