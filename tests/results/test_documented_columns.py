import re

import pytest

from probesweep.assets import ROOT
from probesweep.results import schema
from probesweep.results.file_names import TABLES as WRITTEN
from probesweep.results.onsets import FAMILY_ONSETS, ONSETS
from probesweep.results.summary import COMPARISON_SCHEMA, LAYER_GROUPS_SCHEMA, SUMMARY_SCHEMA

TABLES = schema.SCHEMAS | {
    "layer_groups": LAYER_GROUPS_SCHEMA,
    "summary": SUMMARY_SCHEMA,
    "comparison": COMPARISON_SCHEMA,
    "onsets": ONSETS,
    "family_onsets": FAMILY_ONSETS,
}
OPENINGS = {
    "The cell's keys": [name for name, _ in schema.CELL_KEYS],
    "The checkpoint's keys": [name for name, _ in schema.CHECKPOINT_KEYS],
    "The columns of `onsets.parquet`": ONSETS.names,
}


@pytest.mark.parametrize("table", [*WRITTEN, "comparison"])
def test_every_column_is_documented(table):
    page = "".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("results.md", "training.md"))
    assert f"\n## {table}.parquet\n" in page, f"describe the table in docs/results.md, under '## {table}.parquet'"
    section = page.split(f"\n## {table}.parquet\n")[1].split("\n## ")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))))
    documented.update(*(names for opening, names in OPENINGS.items() if section.lstrip().startswith(opening)))
    assert set(TABLES[table].names) <= documented
