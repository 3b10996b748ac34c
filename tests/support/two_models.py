"""Two simulated models, scored by the real probes, to count how often one is falsely called the better."""

import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from probesweep.api.scoring import probe_for
from probesweep.formats import write_record
from probesweep.probes.probe_input import ProbeInput
from probesweep.results.contrasts import probe_contrasts
from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import COLLECTED_COLUMNS, table_from_rows, write_table
from probesweep.results.score_grid import final_grids, model_grids
from support.simulated import Population


@dataclass(frozen=True)
class TwoModels:
    probe: object
    population: Population
    regression: bool = False
    seeds: int = 1
    layers: tuple = (8, 1)  # the first has more tries at being lucky

    def study(self, seed, strengths):
        """The contrast and the findings, if every layer of each model has a signal of that model's strength."""
        rng = np.random.default_rng([5, seed])
        labels, groups = self.population.task(rng)
        signal = labels - 0.5
        if self.regression:
            labels = signal = self.population.noise(rng, groups)[:, 0] / 2
        probe = probe_for(self.probe, "numbers" if self.regression else "classes")
        tables = defaultdict(list, labels=[{"task": "t", "label": "0", "rows": len(labels)}] * 2)
        for model, layers, strength in zip("ab", self.layers, strengths, strict=True):
            for layer in range(1, layers + 1):
                x = self.population.noise(rng, groups)
                x[:, 0] += strength * signal
                for probe_seed in range(self.seeds):
                    classes = 0 if self.regression else 2
                    data = ProbeInput(x.astype(np.float32), labels, classes, groups, self.seeds * seed + probe_seed)
                    keys = {"study": "s", "model": model, "checkpoint": "main", "layer": layer, "n_layers": layers}
                    keys |= {"task": "t", "probe": "p", "probe_kind": probe.kind, "seed": probe_seed, "control": "none"}
                    tables["scores"].append(keys | {"layer_group": "last"} | asdict(probe.score(data)))
        tables["deviations"] = tables["scores"]
        with tempfile.TemporaryDirectory() as name:
            for table, rows in tables.items():
                write_table(Path(name, f"{table}.parquet"), table_from_rows(rows, COLLECTED_COLUMNS[table]))
            write_record(Path(name, "provenance.json"), {"partial": False, "tasks": []})
            results = ResultsFolder(Path(name))
            (contrast,) = probe_contrasts(final_grids(model_grids(results)))
            return contrast, read_findings(results)
