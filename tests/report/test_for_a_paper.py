"""Sizes, fonts, words that fit, and the Python API."""

import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from pypdf import PdfReader

from probesweep import ProbesweepError
from probesweep.api.results import draw_figure
from probesweep.report.figures.style import text_width, wrap
from probesweep.results.schema import read_table, write_table
from report.reading import LONG_NAMES, legend, texts, ticks
from results.synthetic import Model, Task, make_scores, write_folder
from support.analyses import write_analyses, write_demo_like

pytestmark = pytest.mark.filterwarnings("error")

LONG = "regular_plural_subject_verb_agreement_1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    tasks = [Task(LONG), Task("passive", labels=tuple(range(100, 1800, 100))), Task("mix")]
    write_demo_like(folder, tasks=tasks, study={"figures": {"x": "steps", "labels": {"run-0": "Small"}}})
    return folder


@pytest.mark.parametrize(("width", "points"), [("column", 218.16), ("page", 453.6), (5.5, 396)])
def test_an_edited_figure_is_saved_at_its_width_with_embedded_fonts(folder, tmp_path, width, points):
    figure = draw_figure(folder, "last_layer-ridge", width=width)
    figure.axes[0].set_ylabel("edited")
    figure.savefig(tmp_path / "edited.pdf")
    (page,) = PdfReader(tmp_path / "edited.pdf").pages
    assert page.mediabox.width == pytest.approx(points)
    assert "edited" in page.extract_text()
    fonts = [font.get_object() for font in page["/Resources"]["/Font"].values()]
    assert {font["/Subtype"] for font in fonts} == {"/Type0"}
    assert all("/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"] for font in fonts)


@pytest.mark.parametrize(
    ("name", "width"),
    [
        *((f"{name}-ridge", "column") for name in ("acquisition", "pair_accuracy", "heat_map", "layer_profile")),
        ("last_layer_log-ridge", "column"),
        ("label_distribution", "column"),
        ("drift-run-0", "page"),
        ("group_bands-ridge", "auto"),
    ],
)
def test_words_are_legible_inside_the_figure_and_apart(folder, name, width, monkeypatch):
    legible_texts(draw_figure(folder, name, width=width, dpi=100), monkeypatch)


def legible_texts(figure, monkeypatch):
    """The texts that are drawn, after checking that each can be read."""
    boxes, draw = [], Text.draw

    def note(text, renderer):
        if text.get_visible() and text.get_text():
            boxes.append((text, text.get_window_extent(renderer)))
        draw(text, renderer)

    monkeypatch.setattr(Text, "draw", note)
    FigureCanvasAgg(figure).draw()
    assert min(text.get_size() for text, _ in boxes) >= 7
    assert figure.get_figheight() < 9
    page = figure.bbox.padded(1)
    assert [text for text, box in boxes if not (page.contains(*box.p0) and page.contains(*box.p1))] == []
    assert [(a, b) for (a, one), (b, two) in itertools.combinations(boxes, 2) if one.padded(-1).overlaps(two)] == []
    return [text.get_text() for text, _ in boxes]


@pytest.fixture(scope="module")
def long_names(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    models = [Model(name, steps=[0, 10, 20, 100]) for name in LONG_NAMES]
    scores = make_scores(models, [Task(f"t{name}") for name in LONG_NAMES], {"ridge": "ridge", "head": "cv"})
    write_analyses(write_folder(folder, scores), scores)
    labels = read_table(folder / "labels.parquet")
    write_table(folder / "labels.parquet", labels.assign(label=[f"{'a class ' * 10}{n}" for n in "ABAB"]))
    return folder


@pytest.mark.parametrize("name", ["comparison", "layers-ridge", "acquisition-ridge", "models-ridge", "heat_map-ridge"])
def test_long_names_are_drawn_whole(long_names, name, monkeypatch):
    drawn = [text.replace("\n", "") for text in legible_texts(draw_figure(long_names, name), monkeypatch)]
    for model in LONG_NAMES:
        assert any(text.startswith(model) for text in drawn)
        assert any(f"t{model}" in text for text in drawn)


def test_long_classes_keep_their_ends(long_names):
    assert [tick[-1] for tick in ticks(draw_figure(long_names, "label_distribution").axes[0])] == ["A", "B"]


def test_a_word_is_broken_only_when_no_line_can_hold_it(folder):
    assert LONG in legend(draw_figure(folder, "last_layer-ridge", width="column"))
    assert wrap("one subject_verb two", text_width("one subject_v", 8), 8) == "one\nsubject_verb\ntwo"
    assert wrap("subject_verb", text_width("subject_ve", 8), 8) == "subject_\nverb"
    assert wrap("aaaaa", text_width("aaa", 8), 8) == "aaa\naa"


def test_the_options_are_the_study_s_unless_they_are_given(folder):
    figure = draw_figure(folder, "last_layer-ridge")
    assert "The last layer over training: probe ridge" in texts(figure)
    assert (figure.axes[0].get_title(), ticks(figure.axes[0])) == ("Small", ["0", "500", "1k"])

    labels = {"passive": "Passive voice", "mix": "Passive voice", "compression": "MDL", "chance": "Prior"}
    figure = draw_figure(str(folder), "last_layer-ridge", titles=False, x="tokens", labels=labels)
    assert figure.texts == []
    assert legend(figure).count("Passive voice") == 2
    assert "Prior" in legend(figure)
    assert (figure.axes[0].get_ylabel(), ticks(figure.axes[0])) == ("MDL", ["0", "500k", "1M"])


def test_models_tasks_and_the_scale_can_be_chosen(folder):
    assert [
        axes.get_title() for axes in draw_figure(folder, "layer_profile-ridge", models="lone", tasks=["mix"]).axes
    ] == ["mix"]
    scales = [
        draw_figure(folder, "layers-ridge", tasks="mix", scale=s).axes[0].get_xscale() for s in ("auto", "linear")
    ]
    assert scales == ["symlog", "linear"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"widht": "page"}, "widht: unknown key. Did you mean 'width'"),
        ({"width": "colum"}, "width: expected auto, column, page"),
        ({"width": 300}, "inches from 2.5 to 20"),
        ({"tasks": ["pasive"]}, "Did you mean 'passive'"),
        ({"models": ["lon"]}, "Did you mean 'lone'"),
        ({"models": ["lone"]}, "no figure 'layers-ridge'. Its figures are: pair_accuracy-ridge, "),
    ],
)
def test_a_wrong_argument_is_named(folder, arguments, words):
    with pytest.raises(ProbesweepError, match=words):
        draw_figure(folder, "layers-ridge", **arguments)
