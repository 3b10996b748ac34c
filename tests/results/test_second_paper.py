import subprocess
import sys

from probesweep.assets import ROOT


def test_the_page_shows_the_committed_result_tables():
    command = [sys.executable, "-m", "benchmarks.second_paper"]
    tables = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split("\n\n")
    page = (ROOT / "docs/reproduction-objectives.md").read_text(encoding="utf-8")
    assert len(tables) > 1
    assert [table for table in tables if table not in page] == []
