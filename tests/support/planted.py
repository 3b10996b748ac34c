"""Whole studies with planted learning curves, scored by the real probes, to count how often each finding is false."""

import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from probesweep.formats import write_record
from probesweep.probes.kinds import PRESETS, probe_class
from probesweep.probes.probe_input import ProbeInput
from probesweep.probes.proportions import proportion
from probesweep.results.findings.findings_table import read_findings
from probesweep.results.folder import ResultsFolder
from probesweep.results.schema import COLLECTED_COLUMNS, table_from_rows, write_table
from support.simulated import Population

# The distance between the two classes, in standard deviations, at each of six checkpoints.
NONE = [0, 0, 0, 0, 0, 0]
FLAT = [2, 2, 2, 2, 2, 2]
# These two reach half of their saving together, and right at a checkpoint, where noise decides on which side they fall.
STEEP = [0, 0.8, 1.9, 3, 3, 3]
GENTLE = [0, 1.4, 1.9, 2.4, 3, 3]
LATE = [0, 0, 0, 0, 3, 3]
# Each model's and task's curves, by layer.
CURVES = {
    ("one", "noise"): [NONE, NONE, NONE],
    ("one", "flat"): [FLAT, FLAT, FLAT],
    ("one", "early"): [STEEP, STEEP, NONE],
    ("one", "twin"): [NONE, GENTLE, LATE],  # which of its layers ends higher is luck
    ("one", "late"): [NONE, NONE, LATE],
    ("one", "blip"): [NONE, [0, 0, 3, 0, 0, 0], NONE],
    ("one", "lower"): [NONE, [0, 1.2, 1.2, 1.2, 1.2, 1.2], NONE],  # never above `twin`, but sooner at its own peak
    ("two", "early"): [NONE, GENTLE, LATE],
    ("two", "late"): [NONE, STEEP, NONE],
}
# These tasks have only the final checkpoint. The last two have their own test rows, and `across` differs there.
FINAL_ONLY = {"faint": 0.5, "within": 2, "across": 2}
BAG_OF_WORDS = {"flat": 2, "early": 2}
# On minimal pairs, the model prefers the good sentence as often as an ideal probe would at these distances.
PREFERENCES = {"noise": NONE, "early": STEEP, "late": STEEP}


@dataclass(frozen=True)
class Design:
    probe: str
    population: Population
    seeds: int = 1
    runs: int = 1  # of a family, whose distances are each off by about 10%
    stretch: int = 1  # the number of checkpoints for each point of a curve
    persistence: float = 0  # the correlation of a row's noise from one checkpoint to the next
    layer_overlap: float = 0  # the share of a row's noise that is the same in every layer


class PlantedStudy:
    def __init__(self, design, seed):
        self.design = design
        self.rng = np.random.default_rng([4, seed])
        preset = PRESETS[design.probe]
        self.probe = probe_class(preset["kind"])(name="probe", **preset)
        # What one seed of a network finds holds for its initial weights, so every study then has the same ones.
        self.first_seed = 0 if self.probe.random_weights and design.seeds == 1 else seed * design.seeds
        self.tables = defaultdict(list)
        self.tasks = {}
        self.last_step = len(NONE) * design.stretch - 1
        for (model, task), layers in CURVES.items():
            for run in range(design.runs):
                self._add_run(model, run, task, np.repeat(layers, design.stretch, axis=1))
        for task, distance in FINAL_ONLY.items():
            for layer in range(3):
                keys = self._keys("one", 0, task, self.last_step) | {"layer": layer}
                self._score(keys, self._noise(task), distance, distance)
        for task, distance in BAG_OF_WORDS.items():
            self._score({"task": task, "control": "bag_of_words"}, self._noise(task), distance, distance)
        self.findings = self._findings()

    def _task(self, task):
        if task not in self.tasks:
            self.tasks[task] = self.design.population.task(self.rng)
        return self.tasks[task]

    def _noise(self, task):
        return self.design.population.noise(self.rng, self._task(task)[1])

    def _keys(self, model, run, task, step):
        family = model if self.design.runs > 1 else None
        names = {"model": f"{model}-{run}" if family else model, "family": family, "task": task, "control": "none"}
        return names | {"checkpoint": f"step{step}", "step": step, "n_layers": 2}

    def _add_run(self, model, run, task, distances):
        strength = self.rng.normal(1, 0.1) if self.design.runs > 1 else 1
        kept = self.design.persistence
        overlap = self.design.layer_overlap
        common = self._noise(task)
        for layer, curve in enumerate(distances):
            own = self._noise(task)
            for step, distance in enumerate(curve):
                own = kept * own + (1 - kept**2) ** 0.5 * self._noise(task)
                noise = overlap**0.5 * common + (1 - overlap) ** 0.5 * own
                self._score(self._keys(model, run, task, step) | {"layer": layer}, noise, distance, strength * distance)
        if self.design.population.groups == "pairs" and model == "one" and task in PREFERENCES:
            pairs = self.design.population.rows // 2
            for step, distance in enumerate(np.repeat(PREFERENCES[task], self.design.stretch)):
                wins = self.rng.random(pairs) < ndtr(strength * distance)
                accuracy = proportion(wins.astype(float), np.arange(pairs))
                columns = dict(zip(("accuracy", "accuracy_low", "accuracy_high"), accuracy, strict=True))
                self.tables["pair_accuracy"].append(
                    self._keys(model, run, task, step) | columns | {"scoring": "causal"}
                )

    def _score(self, keys, noise, planted, distance):
        labels, groups = self._task(keys["task"])
        is_test = groups % 2 == 1
        axes = labels + 2 * (is_test & (keys["task"] == "across"))
        x = noise + distance / 2**0.5 * np.eye(noise.shape[1])[axes]
        splits = np.where(is_test, "test", "train") if keys["task"] in ("within", "across") else None
        for seed in range(self.design.seeds):
            data = ProbeInput(x.astype(np.float32), labels, 2, groups, self.first_seed + seed, splits)
            setting = {"study": "planted", "probe": "probe", "probe_kind": self.probe.kind, "seed": seed}
            cell = keys | setting | asdict(self.probe.score(data))
            self.tables["scores"].append(cell | {"layer_group": "last", "planted": planted})

    def _findings(self):
        self.tables["deviations"] = self.tables["scores"]
        for task, (labels, groups) in self.tasks.items():
            for label in (0, 1):
                test_rows = int((labels[groups % 2 == 1] == label).sum()) if task in ("within", "across") else None
                counts = {"rows": int((labels == label).sum()), "test_rows": test_rows}
                self.tables["labels"].append({"task": task, "label": str(label)} | counts)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for table, rows in self.tables.items():
                write_table(folder / f"{table}.parquet", table_from_rows(rows, COLLECTED_COLUMNS[table]))
            write_record(folder / "provenance.json", {"partial": False, "tasks": []})
            return read_findings(ResultsFolder(folder))

    def about(self, kind, task, model="one"):
        """The findings of a kind on a model. For a family, those on the family or else on its first run."""
        rows = [row for row in self.findings if (row.kind, row.task) == (kind, task)]
        of_family = [row for row in rows if (row.model, row.family) == (None, model)]
        return of_family or [row for row in rows if row.model in (model, f"{model}-0")]

    def says(self, kind, task, *verdicts, model="one", other=None):
        rows = [row for row in self.about(kind, task, model) if other in (None, row.other)]
        return any(row.verdict in verdicts for row in rows)
