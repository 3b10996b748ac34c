"""Tables as the page shows them: with the study's labels, and with the width that they need."""

from dataclasses import replace

from probesweep.report.wording import Wording
from probesweep.results.metrics import HELD_OUT_METRICS, METRICS
from probesweep.results.summary import comparison_table
from probesweep.results.text_tables import TextTable, comparison_texts, models_text

LONGEST_WORD = 16  # a longer one may be broken anywhere
# In pixels, for a wide font.
CHARACTER_WIDTH = 8
CELL_PADDING = 12


def comparison_tables(words: Wording) -> list[TextTable]:
    """Labels go on last, because two models or tasks may share one."""
    results = words.results
    comparison = comparison_table(results.scores, results.folds)
    tables = []
    for table in comparison_texts(comparison, METRICS[words.options.metric], results.partial):
        caption = table.caption
        for metric in HELD_OUT_METRICS:
            caption = caption.replace(f" {metric.label},", f" {words.metric(metric.name)},")
        header = [*table.header[: table.text_columns], *map(words.label, table.header[table.text_columns :])]
        rows = []
        for model, checkpoint, layer, probe, *scores in table.rows:
            when = words.time(checkpoint, *results.checkpoint_times[model, checkpoint])
            rows.append([words.label(model), when, layer, words.label(probe), *scores])
        tables.append(replace(table, caption=caption, header=header, rows=rows))
    return tables


def model_table(words: Wording) -> TextTable:
    table = models_text(words.results.models, words.results.partial)
    return replace(table, rows=[[words.label(model), *facts] for model, *facts in table.rows])


def has_long_word(text: str) -> bool:
    return any(len(word) > LONGEST_WORD for word in text.split())


def least_width(table: TextTable) -> int:
    """About how many pixels the table needs if all of its text is wrapped. Numbers are not wrapped."""
    width = 0
    for column, heading in enumerate(table.header):
        cells = [row[column] for row in table.rows]
        is_text = column < table.text_columns
        words = " ".join([heading, *cells] if is_text else [heading]).split()
        lengths = [min(len(word), LONGEST_WORD) for word in words]
        if not is_text:
            lengths += map(len, cells)
        width += CHARACTER_WIDTH * max(lengths, default=0) + CELL_PADDING
    return width
