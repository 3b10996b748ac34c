import numpy as np
import pandas as pd
import pytest
from PIL import Image

from probesweep import ProbesweepError
from probesweep.formats import read_record, write_record
from probesweep.report.figure_index import read_index
from probesweep.report.figures.drawing import draw_charts, safe_file_name, write_figure, write_figures
from probesweep.report.figures.plot_data import PlotData
from probesweep.report.figures.style import GROUP_STYLES, REFERENCE_STYLES, drawable
from probesweep.results.derive import write_derived_tables
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import read_table
from probesweep.study.figure_options import FigureOptions
from report.reading import band, chart, legend, lines, texts, ticks
from results.synthetic import ALL_CONTROLS, Model, Task, make_scores, write_folder

pytestmark = pytest.mark.filterwarnings("error")

QUICK = FigureOptions(formats=["png"], dpi=30)
LAST = {"layers", "acquisition", "last_layer", "last_layer_log"}
GROUPS = {"layers", "acquisition", "group_medians", "group_medians_log", "group_bands", "group_bands_log"}
LAYERS = {"layer_profile", "loss_by_size"}


def draw(folder, scores, tasks=None, **provenance):
    data = PlotData(ResultsFolder(write_folder(folder, scores, tasks, **provenance)), QUICK)
    return {name.split("-")[0]: drawn.figure for name, drawn in draw_charts(data)}


@pytest.mark.parametrize(
    ("model", "kind", "expected"),
    [
        (Model(), "ridge", LAST | GROUPS | LAYERS | {"heat_map"}),
        (Model(steps=[None]), "mlp", LAYERS),
        (Model(layers=[4]), "ridge", LAST | {"final_scores", "loss_by_size"}),
        (Model(layers=[2]), "ridge", GROUPS | {"final_scores", "loss_by_size"}),
        (Model(steps=[None], layers=[4]), "cv", {"comparison", "label_distribution"}),
    ],
)
def test_only_the_figures_that_suit_the_study_are_drawn(tmp_path, model, kind, expected):
    assert set(draw(tmp_path, make_scores([model], probes={"p": kind}, controls=ALL_CONTROLS))) == expected


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A long run, a run without tokens and a lone checkpoint, with seeds and controls."""
    folder = tmp_path_factory.mktemp("mixed")
    models = [
        Model("z", 12, [143000, 0, 512], 2_097_152),
        Model("steps", tokens_per_step=None),
        Model("lone", steps=[143000], tokens_per_step=2_097_152),
    ]
    tasks = [Task(bag_of_words=2, labels=(900, 100))]
    scores = make_scores(models, tasks, seeds=(0, 1, 2), controls=ALL_CONTROLS, noise=0.2)
    figures = draw(folder, scores, tasks)
    write_derived_tables(folder, QUICK)
    return figures, scores, read_table(folder / "layer_groups.parquet").query("metric == 'compression'")


def test_lines_and_bands_are_the_layer_group_table(mixed):
    figures, _, table = mixed
    axes = figures["group_bands"].axes[0]
    rows = table.query("model == 'z' and control == 'none' and layer_group == 'bottom'").sort_values("step")
    (line,) = lines(axes, **GROUP_STYLES["bottom"])
    assert line.get_xydata() == pytest.approx(rows[["tokens", "median"]].to_numpy(dtype=float))
    band = np.unique(axes.collections[0].get_paths()[0].vertices[:, 1])
    assert band == pytest.approx(np.unique(rows[["q1", "q3"]]))


def test_whiskers_span_the_medians_of_single_seeds(mixed):
    figures, scores, _ = mixed
    cells = scores.query("model == 'z' and control == 'none' and layer_group == 'top' and step == 143000")
    medians = cells.groupby("seed")["compression"].median()
    (whiskers,) = lines(figures["group_bands"].axes[0], marker="_", color=GROUP_STYLES["top"]["color"])
    assert whiskers.get_ydata()[-3:-1] == pytest.approx([medians.min(), medians.max()])


@pytest.mark.parametrize("kind", ["last_layer", "layer_profile"])
def test_chance_and_controls_are_drawn_at_their_levels(mixed, kind):
    figures, scores, _ = mixed
    axes = figures[kind].axes[0]
    last = scores.query("model == 'z' and layer == 12")
    levels = {
        "-.": scores.query("control == 'bag_of_words'")["compression"].mean(),
        "--": last.query("control == 'untrained'")["compression"].mean(),
        ":": last.query("control == 'shuffled_labels' and step == 143000")["compression"].mean(),
    }
    assert {style: lines(axes, linestyle=style)[0].get_ydata()[-1] for style in levels} == pytest.approx(levels)
    (chance,) = lines(axes, color=REFERENCE_STYLES["chance"]["color"])
    assert chance.get_ydata()[0] == pytest.approx(2.132, abs=1e-3)


def test_each_model_has_its_own_time_axis_in_the_order_of_the_study(mixed):
    tokens, steps = mixed[0]["last_layer"].axes
    assert [axes.get_title() for axes in (tokens, steps)] == ["z", "steps"]
    assert ticks(tokens) == ["0", "100B", "200B", "300B"]
    assert steps.get_xlabel() == "training steps"
    assert mixed[0]["last_layer_log"].axes[0].get_xlim()[0] < 0


def test_models_that_share_a_panel_share_a_unit(mixed):
    (axes,) = mixed[0]["models"].axes
    assert axes.get_xlabel() == "training steps (log)"
    assert [list(line.get_xdata()) for line in axes.lines[:2]] == [[0, 512, 143000], [0, 10, 100]]


def test_a_ratio_has_no_unit(mixed):
    assert mixed[0]["last_layer"].axes[0].get_ylabel() == "compression"


def test_each_level_of_chance_has_its_own_line_and_the_heat_map_allows_for_it(tmp_path):
    tasks = [Task("even", 0), Task("nearly", 0, labels=(55, 45)), Task("uneven", 0, labels=(900, 100))]
    write_folder(tmp_path, make_scores(tasks=tasks), tasks)
    (axes,) = chart(tmp_path, "last_layer-ridge").figure.axes
    chances = lines(axes, linewidth=REFERENCE_STYLES["chance"]["linewidth"])
    assert [line.get_ydata()[0] for line in chances] == pytest.approx([1, 1.0073, 2.1322], abs=1e-4)
    assert [line.get_color() for line in chances] == [line.get_color() for line in lines(axes, zorder=2.5)]
    even, _, uneven = (axes.images[0].get_array() for axes in chart(tmp_path, "heat_map-ridge").figure.axes[1:])
    assert (even == uneven).all()


def test_the_profile_of_a_word_task_shows_what_word_identity_gives(tmp_path):
    scores = make_scores([Model(steps=[None])], [Task("pos", 6, 3)], controls=["bag_of_words", "control_task"])
    write_folder(tmp_path, scores.assign(compression_given=2.5))
    record = read_record(tmp_path / "provenance.json")
    write_record(tmp_path / "provenance.json", record | {"tasks": [{"name": "pos", "has_spans": True}]})
    figure = chart(tmp_path, "layer_profile-ridge").figure
    assert {"control task", "the word alone", "layer 0 alone"} <= set(legend(figure))
    control, given = (
        lines(figure.axes[0], color=REFERENCE_STYLES[name]["color"])[0] for name in ("control_task", "given")
    )
    assert list(control.get_ydata()) == list(scores.query("control == 'control_task'")["compression"])
    assert given.get_ydata()[0] == 2.5


def test_the_heat_map_runs_from_first_to_last_checkpoint(mixed):
    pixels = next(axes for axes in mixed[0]["heat_map"].axes if axes.images).images[0].get_array()
    assert pixels.shape[:2] == (13, 3)
    greens = pixels[7, :, 1].tolist()  # viridis grows greener with the value
    assert greens[0] < greens[1] < greens[2]


def test_loss_is_per_label_and_leaves_out_the_uniform_block(mixed):
    figures, scores, _ = mixed
    (line,) = lines(figures["loss_by_size"].axes[0], **GROUP_STYLES["last"])
    cells = scores.query("model == 'z' and control == 'none' and layer == 12 and step == 143000")
    learnt = 2000 / 2060
    assert (line.get_xdata()[0], line.get_xdata()[-1]) == (4, 2000)
    assert line.get_ydata()[-1] == pytest.approx((1 - learnt + learnt / cells["compression"]).mean())


def test_bars_are_the_scores_of_their_model_and_task(tmp_path):
    models = [Model(name, steps=[None], layers=[4]) for name in "za"]
    scores = make_scores(models, [Task("t"), Task("s", 1)], {"head": "cv"})
    (axes,) = draw(tmp_path, scores)["comparison"].axes
    bars = sorted(axes.patches, key=lambda bar: bar.get_x())
    assert [bar.get_height() for bar in bars] == list(scores["f1_weighted"].iloc[[0, 2, 1, 3]])
    assert ticks(axes) == ["t", "s"]


def test_names_stay_text_and_every_partial_figure_says_so(tmp_path):
    names = ["_hidden", r"$\broken{$", "chance"]
    scores = make_scores([Model("<i>'m'", layers=[4])], [Task(name) for name in names], {"=1": "cv"})
    figures = draw(tmp_path, scores, partial=True)
    assert legend(figures["last_layer"]) == [*names, "chance"]
    assert all(any("PARTIAL" in text for text in texts(figure)) for figure in figures.values())
    write_figures(tmp_path, QUICK)  # mathtext would refuse the second name


def test_a_character_without_a_glyph_is_spelt_out():
    assert drawable("Привет \U00013000") == "Привет [U+13000]"


def test_file_names_are_safe_and_distinct():
    names = ["a", "A", "a b", "a-b", "a/b", "../a", "中", "文", "a" * 200, "a" * 199, safe_file_name("A")]
    parts = [safe_file_name(name) for name in names]
    assert len({part.lower() for part in parts}) == len(names)
    assert all(set(part) <= set("abcdefghijklmnopqrstuvwxyz0123456789-") and len(part) < 60 for part in parts)


def test_the_folder_is_replaced_whole_and_reproducibly(tmp_path):
    write_folder(tmp_path, make_scores([Model(steps=[None], layers=[4])]))
    figures = tmp_path / "figures"
    figures.mkdir()
    (figures / "stale.png").touch()
    options = FigureOptions(formats=["png", "pdf", "svg"], dpi=30)
    write_figures(tmp_path, options)
    first = {path.name: path.read_bytes() for path in figures.iterdir()}
    assert set(first) == {"captions.json", *(name for entry in read_index(figures) for name in entry.files)}
    assert len(first) == 9
    with Image.open(figures / "final_scores-ridge.png") as image:
        assert image.info["dpi"][0] == pytest.approx(30, abs=0.1)
    write_figures(tmp_path, options)
    assert {path.name: path.read_bytes() for path in figures.iterdir()} == first


def test_one_figure_is_drawn_by_its_file_name(tmp_path):
    scores = make_scores([Model(steps=[None])])
    write_folder(tmp_path, scores)
    for suffix in ("pdf", "csv"):
        write_figure(tmp_path, QUICK, tmp_path / f"one/layer_profile-ridge.{suffix}")
    assert (tmp_path / "one/layer_profile-ridge.pdf").read_bytes().startswith(b"%PDF")
    data = pd.read_csv(tmp_path / "one/layer_profile-ridge.csv").query("control == 'none'")
    assert data[["layer", "value"]].to_numpy() == pytest.approx(scores[["layer", "compression"]].to_numpy(dtype=float))
    with pytest.raises(ProbesweepError, match=r"no figure 'heat_map-ridge'.*layer_profile-ridge, loss_by_size-ridge\."):
        write_figure(tmp_path, QUICK, tmp_path / "one/heat_map-ridge.png")
    with pytest.raises(ProbesweepError, match=r"ends in \.png"):
        write_figure(tmp_path, QUICK, tmp_path / "one/layer_profile-ridge.jpg")
    assert len(list((tmp_path / "one").iterdir())) == 2


def test_a_small_compression_does_not_look_like_chance_beside_a_large_one(tmp_path):
    scores = make_scores([Model(steps=[0, 10], layers=[1, 2])]).assign(compression=[0.3, 1, 1.56, 40])
    bar, axes = chart(write_folder(tmp_path, scores), "heat_map-ridge").figure.axes
    _, chance, small, large = np.asarray(axes.images[0].get_array()).reshape(4, 4) / 255
    assert np.linalg.norm(small - chance) > 0.3
    assert np.linalg.norm(small - large) > 0.3
    assert ticks(bar) == ["1", "1.3", "2", "3.7", "40"]


def test_a_cross_marks_the_layers_that_do_not_beat_chance(tmp_path):
    scores = make_scores([Model(steps=[None])]).assign(compression=[0.9, 0.95, 0.99, 2, 3], compression_chance=0.95)
    drawn = chart(write_folder(tmp_path, scores), "layer_profile-ridge")
    (crosses,) = lines(drawn.figure.axes[0], marker="x")
    assert list(crosses.get_xdata()) == [0, 1]
    assert "no better than chance" in legend(drawn.figure)
    assert "whose compression is no better than chance" in drawn.caption


def test_accuracy_is_drawn_with_its_interval(tmp_path):
    scores = make_scores()
    scores = scores.assign(accuracy_low=scores["accuracy"] - 0.03, accuracy_high=scores["accuracy"] + 0.02)
    write_folder(tmp_path, scores)
    (ends,) = scores.query("layer == 2 and step == 100")[["accuracy_low", "accuracy_high"]].to_numpy()
    for name, x in [("layers-ridge", 100), ("layer_profile-ridge", 2)]:
        figure = chart(tmp_path, name, metric="accuracy", x="steps", layers=[2]).figure
        assert band(figure.axes[0], 0, x) == pytest.approx(ends)
        assert "95% interval" in legend(figure)
