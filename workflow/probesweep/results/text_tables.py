"""Tables for people to read, as Markdown or LaTeX, and two of them: the cross-validated comparison and the models."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probesweep.results.metrics import F1_WEIGHTED, HELD_OUT_METRICS, Metric

PARTIAL = "PARTIAL RESULTS. "
MISSING = "n/a"
FORMULA = re.compile(r"\s*(?![-+]?\d+(\.\d*)?$)[=+\-@]")  # a plain number is none
# pandas escapes no Markdown. An underscore between two letters or digits is not emphasis, and reads better as it is.
MARKDOWN_SPECIAL = re.compile(r"[\\`*{}\[\]<>|$&~#!=@:^]|(?<![^\W_])_|_(?![^\W_])")
# Characters that pandas does not escape, and that LaTeX's default text font would draw as other symbols.
LATEX_REDRAWN = re.compile(r"""[<>|"]|-(?=-)""")


@dataclass(frozen=True)
class TextTable:
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the columns after these hold numbers

    @property
    def alignment(self) -> list[str]:
        return ["left" if column < self.text_columns else "right" for column in range(len(self.header))]


def to_csv(table: pd.DataFrame) -> str:
    """A spreadsheet would run a name such as `=1+1` as a formula. An apostrophe before it makes it text."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    names = {name: column.map(as_text) for name, column in table.items() if not pd.api.types.is_numeric_dtype(column)}
    return table.assign(**{str(name): column for name, column in names.items()}).to_csv(index=False)


def to_markdown(table: TextTable) -> str:
    def escaped(text: str) -> str:
        return MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)

    frame = pd.DataFrame(table.rows, columns=list(map(escaped, table.header))).map(escaped)
    body = frame.to_markdown(index=False, disable_numparse=True, colalign=table.alignment if table.rows else None)
    return f"{escaped(table.caption)}\n\n{body}\n"


def to_latex(table: TextTable) -> str:
    """The table needs no LaTeX package."""

    def grouped(escaped: object) -> str:
        # Without braces, a row that starts with [ or * would be an argument of the line break before it.
        return "{" + LATEX_REDRAWN.sub(r"\\texttt{\g<0>}", str(escaped)) + "}"

    style = pd.DataFrame(table.rows, columns=table.header).style.hide(axis="index")
    style.format(grouped, escape="latex").format_index(grouped, escape="latex", axis="columns")
    style.set_table_styles([{"selector": f"{rule}rule", "props": ":hline;"} for rule in ("top", "mid", "bottom")])
    columns = "".join(side[0] for side in table.alignment)
    caption = pd.DataFrame([table.caption]).style.format(escape="latex").hide(axis="index").hide(axis="columns")
    latex = style.to_latex(column_format=columns, caption=caption.to_string().strip(), position_float="centering")
    return latex.replace("\N{SUPERSCRIPT TWO}", r"\textsuperscript{2}")


def formatted(value: Any, pattern: str) -> str:
    return MISSING if pd.isna(value) else format(value, pattern)


def comparison_texts(comparison: pd.DataFrame, wanted_metric: Metric, partial: bool) -> list[TextTable]:
    """One table for each metric of comparison.parquet, with the figures' metric first."""
    metrics = dict.fromkeys([wanted_metric if wanted_metric in HELD_OUT_METRICS else F1_WEIGHTED, *HELD_OUT_METRICS])
    return [_comparison_text(comparison, metric, partial) for metric in metrics if comparison[metric.name].count()]


def _comparison_text(comparison: pd.DataFrame, metric: Metric, partial: bool) -> TextTable:
    tasks = list(comparison["task"].unique())
    rows = []
    for _, cells in comparison.groupby(["model", "probe"], sort=False):
        scores = {cell["task"]: _mean_and_deviation(cell, metric.name) for cell in cells.to_dict("records")}
        first = cells.iloc[0]
        names = [first["model"], first["checkpoint"], f"{first['layer']} of {first['n_layers']}", first["probe"]]
        rows.append(names + [scores.get(task, MISSING) for task in tasks])
    seeds = comparison["seeds"].max()
    caption = (
        f"{PARTIAL if partial else ''}Cross-validated {metric.label}, as mean ± standard deviation "
        f"over folds{f', each averaged over {seeds} seeds' if seeds > 1 else ''}."
    )
    return TextTable(caption, ["Model", "Checkpoint", "Layer", "Head", *tasks], rows, text_columns=4)


def _mean_and_deviation(cell: dict[Any, Any], metric: str) -> str:
    mean = formatted(cell[metric], ".3f")
    deviation = cell[f"{metric}_fold_sd"]
    return mean if pd.isna(deviation) else f"{mean} ± {deviation:.3f}"


def models_text(models: pd.DataFrame, partial: bool) -> TextTable:
    columns = {
        "model": ("Model", ""),
        "device": ("Device", ""),
        "parameters": ("Parameters", ",d"),
        "n_layers": ("Layers", "d"),
        "width": ("Width", "d"),
        "extract_seconds": ("Extraction (s)", ".1f"),
        "relative_time": ("Relative time", ".2f"),
        "truncated_texts": ("Truncated texts", ",d"),
    }
    rows = []
    for model in models.to_dict("records"):
        rows.append([formatted(model[column], pattern) for column, (_, pattern) in columns.items()])
    caption = (
        f"{PARTIAL if partial else ''}The models. Extraction covers all tasks at one checkpoint, "
        "and relative time is against the slowest model."
    )
    return TextTable(caption, [heading for heading, _ in columns.values()], rows, text_columns=2)
