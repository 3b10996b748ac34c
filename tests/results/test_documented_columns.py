import re

import pytest

from probesweep.assets import ROOT
from probesweep.results import schema
from probesweep.results.comparison import COMPARISON_SCHEMA
from probesweep.results.layer_groups import LAYER_GROUPS_SCHEMA
from probesweep.results.summary import SUMMARY_SCHEMA

TABLES = {
    "scores": schema.SCORES,
    "blocks": schema.BLOCKS,
    "folds": schema.FOLDS,
    "labels": schema.LABELS,
    "models": schema.MODELS,
    "layer_groups": LAYER_GROUPS_SCHEMA,
    "summary": SUMMARY_SCHEMA,
    "comparison": COMPARISON_SCHEMA,
}


@pytest.mark.parametrize("table", TABLES)
def test_every_column_is_documented(table):
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {table}.parquet\n")[1].split("\n## ")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))))
    if section.lstrip().startswith("The cell's keys"):
        documented |= {name for name, _ in schema.CELL_KEYS}
    assert set(TABLES[table].names) <= documented
