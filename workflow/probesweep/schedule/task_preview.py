"""A few rows of each task as they were read, so that `probesweep plan` shows a misread file at once."""

from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.task_rows import find_rows
from probesweep.tasks.rows import TaskRows
from probesweep.tasks.task import Task

CONTEXT = 35  # the characters that are shown on each side of a span, and twice that of a text


def preview_lines(resolved: ResolvedStudy) -> list[str]:
    """Of a suite, only the first task is shown."""
    lines = []
    suites = set()
    for task in resolved.tasks:
        if task.suite and task.suite in suites:
            continue
        suites.add(task.suite)
        rows = task.rows or find_rows(resolved.store.task(task.fingerprint))
        if rows is None:
            lines.append(f"Task {task.name}: built in, and read when the study runs")
            continue
        target = f"{len(rows.classes):,} classes" if rows.classes else "numbers as targets"
        lines.append(f"Task {task.name}: {len(rows.labels):,} rows in {len(set(rows.groups)):,} groups, with {target}")
        # A file that goes wrong part of the way through shows it in its last row.
        lines += [f"  {_row(task, rows, row)}" for row in (0, 1, len(rows.labels) // 2, len(rows.labels) - 1)]
    return lines


def _row(task: Task, rows: TaskRows, row: int) -> str:
    label = task.classes(rows)[rows.labels[row]] if rows.classes else rows.labels[row]
    text, second = rows.context_of(row)
    shown = _start_of(text, 2 * CONTEXT)
    if rows.spans:
        _, start, end = rows.spans[rows.example_of(row)]
        before = ("..." if start > CONTEXT else "") + text[max(start - CONTEXT, 0) : start]
        shown = f"{before}[[{_start_of(text[start:end], CONTEXT)}]]{_start_of(text[end:], CONTEXT)}"
    # `repr` shows the characters that would otherwise be invisible, or would act on the terminal.
    pair = f" and {_start_of(second, 2 * CONTEXT)!r}" if second else ""
    return f"{label!r:12} {shown!r}{pair}" + (f" ({rows.splits[row]})" if rows.splits else "")


def _start_of(text: str, length: int) -> str:
    return text[:length] + ("..." if len(text) > length else "")
