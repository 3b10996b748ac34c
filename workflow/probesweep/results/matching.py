"""Whether scores can be compared. The same signal scores higher in narrower vectors, and in a task with more rows."""

from collections.abc import Iterable

# A sample of whole groups falls a little short of `rows`, and that matters little.
MOST_SIZE_RATIO = 1.1

WIDTH_ADVICE = "Narrower vectors score higher for the same signal, so set `project` on the probe to match the widths."
SIZE_ADVICE = (
    "A task with more rows scores higher for the same signal, so set `rows` on the tasks to match their sizes."
)


def width_caution(widths: Iterable[int | None]) -> str | None:
    known = [width for width in widths if width]
    return f"the models' vectors differ in width ({_span(known)})" if len(set(known)) > 1 else None


def size_caution(sizes: Iterable[int | None]) -> str | None:
    known = [size for size in sizes if size]
    is_unmatched = known and max(known) > MOST_SIZE_RATIO * min(known)
    return f"the tasks differ in size ({_span(known)} rows)" if is_unmatched else None


def rows_caution(counts: Iterable[int | None]) -> str | None:
    known = [count for count in counts if count]
    return f"the models were scored on different rows ({_span(known)})" if len(set(known)) > 1 else None


def _span(counts: list[int]) -> str:
    return f"{counts[0]:,} and {counts[1]:,}" if len(counts) == 2 else f"{min(counts):,} to {max(counts):,}"


def caution_sentences(widths: Iterable[int | None] = (), sizes: Iterable[int | None] = ()) -> list[str]:
    """For the caption of a table or figure that sets models or tasks side by side."""
    cautions = ((width_caution(widths), WIDTH_ADVICE), (size_caution(sizes), SIZE_ADVICE))
    return [f"Caution: {caution}. {advice}" for caution, advice in cautions if caution]
