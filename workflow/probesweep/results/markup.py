"""Tables of plain text, and writing them as Markdown or LaTeX so that names stay text."""

import re
from dataclasses import dataclass

MISSING = "n/a"
# An underscore between two letters or digits is not emphasis, and reads better unescaped.
MARKDOWN_SPECIAL = re.compile(r"[\\`*{}\[\]<>|$&~#!=@:^]|(?<![^\W_])_|_(?![^\W_])")
LATEX_SPECIAL = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # A row that starts with one of these would be read as an argument of the line break before it.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        '"': r"{\ttfamily\char34}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class TextTable:
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the columns after these hold numbers


def escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(LATEX_SPECIAL))


def to_markdown(table: TextTable) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(escape_markdown, cells)) + " |"

    rule = "|" + "---|" * table.text_columns + "---:|" * (len(table.header) - table.text_columns)
    return "\n".join([escape_markdown(table.caption), "", line(table.header), rule, *map(line, table.rows), ""])


def to_latex(table: TextTable) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(escape_latex, cells)) + r" \\"

    alignment = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape_latex(table.caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\hline",
            line(table.header),
            r"\hline",
            *map(line, table.rows),
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )
