import html
import re

import pytest
from markdown_it import MarkdownIt

from probesweep.results.derive import write_derived_tables
from probesweep.results.file_names import COMPARISON_FILES
from probesweep.results.schema import read_table
from probesweep.results.text_tables import TextTable, to_latex, to_markdown
from probesweep.study.figure_options import FigureOptions
from results.synthetic import Model, Task, make_scores, write_folder

HEADS = {"cv-simple": "cv", "cv-layers": "cv"}


def compare(folder, scores):
    write_derived_tables(write_folder(folder, scores), FigureOptions())
    return read_table(folder / "comparison.parquet")


def markdown(folder):
    return re.sub(" +", " ", (folder / "comparison.md").read_text())


def test_it_holds_the_real_scores_of_the_last_checkpoint_and_deepest_layer(tmp_path):
    models = [Model("z", steps=[100, 20, 0]), Model("a", 12, [None], layers=[1, 6])]
    tasks = [Task("t", labels=(5, 3, 2)), Task("s")]
    scores = make_scores(models, tasks, {**HEADS, "r": "ridge"}, (0, 1), ["shuffled_labels", "untrained"], 0.3)
    table = compare(tmp_path, scores)

    assert list(zip(table["model"], table["checkpoint"], table["layer"], strict=True)) == (
        [("z", "step100", 4)] * 4 + [("a", "main", 6)] * 4
    )
    for row in table.to_dict("records"):
        same = (scores[key] == row[key] for key in ("model", "checkpoint", "layer", "task", "probe"))
        cells = scores[scores["control"] == "none"]
        for mask in same:
            cells = cells[mask.fillna(False)[cells.index]]
        first, second = cells["f1_weighted"]
        assert row["f1_weighted"] == pytest.approx((first + second) / 2)
        assert row["f1_weighted_seed_sd"] == pytest.approx(abs(first - second) / 2**0.5)
        assert row["f1_weighted_fold_sd"] == pytest.approx(0.015)
    assert list(table["qwk"].notna()) == list(table["task"] == "t")
    cells = [f"{value:.3f} ± 0.015" for value in table.query("model == 'z' and probe == 'cv-simple'")["f1_weighted"]]
    assert f"| z | step100 | 4 of 4 | cv-simple | {' | '.join(cells)} |" in markdown(tmp_path)


def test_an_unfinished_cell_is_a_gap_and_not_an_earlier_checkpoint(tmp_path):
    scores = make_scores(tasks=[Task("t"), Task("s")], probes=HEADS)
    late = (scores["step"] == 100) & (scores["task"] == "s") & (scores["probe"] == "cv-layers")
    assert list(compare(tmp_path, scores[~late])["checkpoint"]) == ["step100"] * 3
    assert re.search(r"cv-layers \| [^|]+ \| n/a \|", markdown(tmp_path))


def test_its_files_go_when_the_cv_probes_do(tmp_path):
    compare(tmp_path, make_scores(probes=HEADS))
    assert all((tmp_path / name).exists() for name in COMPARISON_FILES)
    write_derived_tables(write_folder(tmp_path, make_scores()), FigureOptions())
    assert not any((tmp_path / name).exists() for name in COMPARISON_FILES)


def test_names_stay_text_in_markdown():
    names = [
        "a|b",
        r"c\|d",
        "<b>x</b>",
        "_x_",
        "a_b",
        "*y* `z`",
        "[l](u)",
        "&amp;",
        "~~s~~",
        "=1+1",
        "007",
        "1e3",
        "$x$ 中文",
    ]
    page = MarkdownIt("js-default").render(to_markdown(TextTable("t", ["h"], [[name] for name in names], 1)))
    assert re.findall("<td[^>]*>(.*)</td>", page) == [html.escape(name) for name in names]


def test_names_stay_text_in_latex():
    table = TextTable("Scores", ["a_b", "a_b"], [[r"[a] $5 & 10% \input{x} <#>--", "0.50"]], 1)
    assert to_latex(table).splitlines() == [
        r"\begin{table}",
        r"\centering",
        r"\caption{Scores}",
        r"\begin{tabular}{lr}",
        r"\hline",
        r"{a\_b} & {a\_b} \\",
        r"\hline",
        r"{[a] \$5 \& 10\% \textbackslash input\{x\} \texttt{<}\#\texttt{>}\texttt{-}-} & {0.50} \\",
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
