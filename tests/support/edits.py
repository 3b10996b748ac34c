"""Edits to a finished study, each with the work that it may cause."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from support import tiny
from support.project import task


@dataclass
class Edit:
    apply: Callable
    vectors: int = 0
    new_cells: int = 0

    def check(self, project, scratch):
        before = project.stored()
        self.apply(project)
        run = project.run()
        after = project.stored()
        assert run.work == (self.vectors, self.new_cells), run.output
        assert (bool(run.jobs["extract"]), bool(run.jobs["probe"])) == (self.vectors > 0, self.new_cells > 0)
        assert {path: after[path] for path in before} == before
        new = [project.store / path for path in after.keys() - before.keys() if path.suffix == ".parquet"]
        assert sum(pq.read_metadata(path).num_rows for path in new) == self.new_cells
        project.assert_equals_a_fresh_run(scratch)


def setting(**keys):
    return lambda project: project.study.update(keys)


def touch_comment_and_reorder(project):
    for pattern in ("*.csv", "run/*/*", "other/*", "Snakefile", "envs/*"):
        for path in project.folder.glob(pattern):
            os.utime(path)
    project.comment = "# a comment\n"
    project.study["models"].reverse()
    project.study["tasks"].reverse()


def model_named(project, name):
    return next(model for model in project.study["models"] if model["name"] == name)


def replace_weights_keeping_their_time(project):
    path = project.folder / "other/model.safetensors"
    before = path.stat()
    path.write_bytes((tiny.save_model(project.folder / "scratch", seed=99) / path.name).read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def move_and_forget(project):
    project.folder = Path(shutil.move(project.folder, project.folder.with_name("moved here")))
    shutil.rmtree(project.folder / ".snakemake")


def upgrade_raising(**versions):
    """As if the package had been upgraded to one in which these kinds of probe have higher versions."""

    def apply(project):
        lines = ["import probesweep.version", "probesweep.version.__version__ += '.1'"]
        lines.append("from probesweep.probes.kinds import KINDS")
        lines += [f"KINDS[{kind!r}].version = {version}" for kind, version in versions.items()]
        project.inject("\n".join(lines))

    return apply


# The study before each: 2 checkpoints x 2 tasks x 2 layers x ridge.
EDITS = {
    "nothing": Edit(lambda project: None),
    "touch, comment, reorder": Edit(touch_comment_and_reorder),
    "add a model": Edit(lambda p: p.study["models"].append("third"), vectors=2, new_cells=4),
    "add a checkpoint": Edit(lambda p: model_named(p, "run").pop("checkpoints"), vectors=2, new_cells=4),
    "add a task": Edit(lambda p: p.study["tasks"].append(task("c")), vectors=2, new_cells=4),
    "add a seed": Edit(setting(seeds=[0, 1]), new_cells=8),
    "add a probe": Edit(setting(probes=["ridge", "paper"]), new_cells=8),
    "change a probe": Edit(setting(probes=[{"name": "ridge", "portions": [50, 100]}]), new_cells=8),
    "add layers": Edit(lambda p: model_named(p, "other").update(layers="all"), new_cells=4),
    "edit a task": Edit(lambda p: tiny.save_task(p.folder / "b.csv", 9), vectors=2, new_cells=4),
    "change pooling": Edit(lambda p: model_named(p, "run").update(pooling="last"), vectors=2, new_cells=4),
    "replace weights": Edit(replace_weights_keeping_their_time, vectors=2, new_cells=4),
    "upgrade": Edit(upgrade_raising(mlp=99)),
    "remove things": Edit(setting(tasks=[task("b")], layers=[2], models=["other"], layers_per_job=1)),
    "rename": Edit(setting(name="another", probes=[{"name": "linear", "kind": "ridge"}])),
    "move": Edit(move_and_forget),
}
