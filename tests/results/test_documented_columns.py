import re

import pytest

from probesweep.assets import ROOT
from probesweep.results import schema
from probesweep.results.comparison import COMPARISON_SCHEMA
from probesweep.results.file_names import TABLES as WRITTEN
from probesweep.results.held_out_loss import HELD_OUT_LOSS
from probesweep.results.layer_groups import LAYER_GROUPS_SCHEMA
from probesweep.results.onset_columns import FAMILY_ONSETS, ONSETS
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
    "deviations": schema.DEVIATIONS,
    "pair_accuracy": schema.PAIR_ACCURACY,
    "pair_scores": schema.PAIR_SCORES,
    "geometry": schema.GEOMETRY,
    "drift": schema.DRIFT,
    "held_out_loss": HELD_OUT_LOSS,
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
    section = page.split(f"\n## {table}.parquet\n")[1].split("\n## ")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))))
    documented.update(*(names for opening, names in OPENINGS.items() if section.lstrip().startswith(opening)))
    assert set(TABLES[table].names) <= documented
