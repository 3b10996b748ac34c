import re

import pytest

from probesweep.assets import ROOT
from probesweep.products.probe_scores import CELL_COLUMNS
from probesweep.products.table_keys import TASK_COLUMNS
from probesweep.results.contrasts import Contrast
from probesweep.results.file_names import TABLES as WRITTEN
from probesweep.results.findings.finding import Finding
from probesweep.results.onsets import FAMILY_ONSET_COLUMNS, ONSET_COLUMNS
from probesweep.results.schema import COLLECTED_COLUMNS
from probesweep.results.summary import COMPARISON_COLUMNS, LAYER_GROUP_COLUMNS, SUMMARY_COLUMNS
from probesweep.store.parquet import columns_of

TABLES = COLLECTED_COLUMNS | {
    "layer_groups": LAYER_GROUP_COLUMNS,
    "summary": SUMMARY_COLUMNS,
    "comparison": COMPARISON_COLUMNS,
    "findings": columns_of(Finding),
    "contrasts": columns_of(Contrast),
    "pair_contrasts": columns_of(Contrast),
    "onsets": ONSET_COLUMNS,
    "family_onsets": FAMILY_ONSET_COLUMNS,
}
# A section may open by naming columns that another one describes.
OPENINGS = {
    "The cell's keys, without `layer` and `seed`": set(CELL_COLUMNS) - {"layer", "seed"},
    "The cell's keys": CELL_COLUMNS,
    "The checkpoint's keys": TASK_COLUMNS,
    "The columns of `contrasts.parquet`": columns_of(Contrast),
    "The columns of `onsets.parquet`, except `model`": set(ONSET_COLUMNS) - {"model"},
}


@pytest.mark.parametrize("table", [*WRITTEN, "comparison"])
def test_the_documented_columns_are_the_tables(table):
    page = "".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("results.md", "training.md"))
    assert f"\n## {table}.parquet\n" in page, f"describe the table in docs/results.md, under '## {table}.parquet'"
    section = page.split(f"\n## {table}.parquet\n")[1].split("\n## ")[0]
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))))
    for opening, names in OPENINGS.items():
        if section.lstrip().startswith(opening):
            documented.update(names)
            break
    assert set(TABLES[table]) == documented
