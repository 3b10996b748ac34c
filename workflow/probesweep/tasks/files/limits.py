"""How large a task file may be."""

from probesweep.tasks.files.source import Source

MOST = {"bytes": 200_000_000, "rows": 500_000, "cells": 20_000_000, "classes": 1_000}
MIN_GROUPS = 10


def check(source: Source, **counts: int) -> None:
    for what, count in counts.items():
        if count > MOST[what]:
            raise source.error(f"it has more than {MOST[what]:,} {what}, which is the limit. Use a part of it.")
