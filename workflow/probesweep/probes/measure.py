"""One way of scoring a layer: all that planning and the `probe` jobs need to know of a probe."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from probesweep.fingerprint import fingerprint
from probesweep.probes.kinds import ProbeSpec
from probesweep.probes.probe import Size, input_bytes
from probesweep.probes.score import Score
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.cell import Cell
    from probesweep.probes.source import Source

LabelControl = Literal["none", "shuffled_labels", "control_task"]
BAG_OF_WORDS_WIDTH = 2000  # at most, for all the parts of a row together


class Measure(BaseModel):
    probe: ProbeSpec
    seed: int
    control: LabelControl = "none"

    @cached_property
    def fingerprint(self) -> str:
        # The first two were a flag, and stored cells are named by it.
        control = {"none": False, "shuffled_labels": True}.get(self.control, self.control)
        return fingerprint(self.probe.fingerprint(), self.seed, control)

    @property
    def needs_model(self) -> bool:
        """Otherwise it scores the bag of words too. Controls are not crossed."""
        return self.control != "none" or self.probe.given is not None

    def applies_to(self, task: Task) -> bool:
        return self.control != "control_task" or task.has_spans

    def _size(self, task: Task, width: int) -> Size:
        return Size.of(task, 2 * width if self.probe.given else width)

    def seconds(self, task: Task, width: int) -> float:
        """Of one core, for one layer. `width` is that of one vector."""
        return self.probe.seconds(self._size(task, width))

    def memory_bytes(self, task: Task, width: int) -> int:
        """For each thread, with the layer that it reads."""
        # With `given`: two layers, and both side by side.
        return input_bytes(task, width) * (4 if self.probe.given else 1) + self.probe.memory_bytes(
            self._size(task, width)
        )

    def compute(self, source: "Source", layer: int) -> Score:
        if not self.probe.given:
            return self._score(source, source.cell(layer, self.seed))
        alone = source.once(self.fingerprint, lambda: self._score(source, source.cell_given_embedding(0, self.seed)))
        score = self._score(source, source.cell_given_embedding(layer, self.seed)) if layer else alone
        if score.codelength is None or alone.codelength is None:
            return score
        return replace(
            score, compression_given=alone.compression, bits_saved=(alone.codelength - score.codelength) / score.n
        )

    def _score(self, source: "Source", cell: "Cell") -> Score:
        if self.control == "shuffled_labels":
            cell = cell.with_shuffled_labels()
        elif self.control == "control_task":
            cell = cell.with_labels_by_type(source.word_types[source.kept])
        return self.probe.score(cell)
