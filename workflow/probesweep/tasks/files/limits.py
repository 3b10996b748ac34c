"""How large a task file may be."""

from probesweep.tasks.files.source import Source

MAX_BYTES = 200_000_000  # on disk, and again when unpacked
MAX_ROWS = 500_000
MAX_CELLS = 20_000_000
MAX_CLASSES = 1_000
MIN_GROUPS = 10


def check_bytes(source: Source, size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise source.error(
            f"{what} is {size / 1e6:,.1f} MB, and the limit is {MAX_BYTES / 1e6:,.0f} MB. "
            "Save a sample of the rows, with only the columns that the task uses."
        )


def check_rows(source: Source, rows: int) -> None:
    if rows > MAX_ROWS:
        raise source.error(f"it has more than {MAX_ROWS:,} rows, which is the limit. Save a sample of them.")


def check_cells(source: Source, cells: int) -> None:
    if cells > MAX_CELLS:
        raise source.error(
            f"it has more than {MAX_CELLS:,} cells, which is the limit. "
            "Save only the rows and columns that the task uses."
        )
