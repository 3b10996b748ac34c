"""Tables of plain text, and writing them as Markdown or LaTeX so that names stay text."""

import re
from dataclasses import dataclass

import pandas as pd

MISSING = "n/a"
# pandas escapes no Markdown. An underscore between two letters or digits is not emphasis, and reads better as it is.
MARKDOWN_SPECIAL = re.compile(r"[\\`*{}\[\]<>|$&~#!=@:^]|(?<![^\W_])_|_(?![^\W_])")
# What pandas leaves, and LaTeX's default text font would draw as something else.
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


def to_markdown(table: TextTable) -> str:
    def escaped(text: str) -> str:
        return MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)

    frame = pd.DataFrame(table.rows, columns=list(map(escaped, table.header))).map(escaped)
    body = frame.to_markdown(index=False, disable_numparse=True, colalign=table.alignment if table.rows else None)
    return f"{escaped(table.caption)}\n\n{body}\n"


def to_latex(table: TextTable) -> str:
    """It needs no package. The caption is the product's own text, and is not escaped."""

    def grouped(escaped: object) -> str:
        # Without braces, a row that starts with [ or * would be an argument of the line break before it.
        return "{" + LATEX_REDRAWN.sub(r"\\texttt{\g<0>}", str(escaped)) + "}"

    style = pd.DataFrame(table.rows, columns=table.header).style.hide(axis="index")
    style.format(grouped, escape="latex").format_index(grouped, escape="latex", axis="columns")
    style.set_table_styles([{"selector": f"{rule}rule", "props": ":hline;"} for rule in ("top", "mid", "bottom")])
    columns = "".join(side[0] for side in table.alignment)
    return style.to_latex(column_format=columns, caption=table.caption, position_float="centering")
