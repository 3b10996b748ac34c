"""From a column of measurements to the numbers of a regression."""

import math

from probesweep.tasks.files.class_labels import as_number, check_thousands_separators, normalize_label, warn_of_totals
from probesweep.tasks.files.table import TaskTable, counted, quoted


def read_values(table: TaskTable) -> list[float]:
    """The column that `value` names has the role `label`."""
    spellings = table.values("label")
    labels = [normalize_label(spelling) for spelling in spellings]
    numbers = [as_number(label) for label in labels]
    values = [math.nan if number is None else float(number) for number in numbers]
    if wrong := [row for row, value in enumerate(values) if not math.isfinite(value)]:
        raise table.file.error(
            f"`value` needs numbers, and {quoted(spellings[wrong[0]])} is not one ({counted(len(wrong), 'row')} in "
            "all). Correct it, or list it in `unlabelled` to leave its rows out. For classes, use `label`.",
            table.locations[wrong[0]],
        )
    check_thousands_separators(table, labels)
    warn_of_totals(table, values)
    return values
