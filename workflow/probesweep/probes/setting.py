"""One way of scoring a layer: a probe with its options, a seed and a control."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, model_validator

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.probes.kinds import ProbeSpec
from probesweep.probes.probe import FOLDS, ProblemSize, input_bytes
from probesweep.probes.score import Score
from probesweep.tasks.task import Task

if TYPE_CHECKING:
    from probesweep.probes.layer_inputs import LayerInputs
    from probesweep.probes.probe_input import ProbeInput

LabelControl = Literal["none", "shuffled_labels", "control_task"]
PROJECTION_FLOPS = 3e10
BAG_OF_WORDS_WIDTH = 2000  # at most, for all the parts of a row together


class ProbeSetting(BaseModel):
    probe: ProbeSpec
    seed: int
    control: LabelControl = "none"
    # Set when the study is resolved, so that only the jobs that run a user's probe have to import it.
    fingerprint: str = ""

    @model_validator(mode="after")
    def _set_fingerprint(self) -> Self:
        self.fingerprint = self.fingerprint or self.current_fingerprint()
        return self

    def current_fingerprint(self) -> str:
        # The first two controls count as False and True, so that the fingerprints of stored cells stay valid.
        control = {"none": False, "shuffled_labels": True}.get(self.control, self.control)
        return fingerprint(self.probe.fingerprint(), self.seed, control)

    def require_unchanged(self) -> None:
        """A user's own probe can be edited while its job is in the queue."""
        if self.current_fingerprint() != self.fingerprint:
            raise ProbesweepError(
                f"The probe '{self.probe.name}' changed after this job was planned. Run Snakemake again."
            )

    def _size(self, task: Task, width: int) -> ProblemSize:
        size = ProblemSize.of(task, 2 * width if self.probe.given else width)
        return replace(size, width=self.probe.input_width(size.width))

    def fit_seconds(self, task: Task, width: int) -> float:
        """The estimated time of one fit to most of the rows, which is about that of all the fits of an online code."""
        projecting = 2 * task.n_rows * width * task.vectors_per_row * (self.probe.project or 0) / PROJECTION_FLOPS
        return projecting + self.probe.seconds(self._size(task, width))

    def seconds(self, task: Task, width: int) -> float:
        """The estimated time to score one layer on one core. `width` is the width of one vector."""
        return (FOLDS if task.target == "numbers" else 1) * self.fit_seconds(task, width)

    def memory_bytes(self, task: Task, width: int) -> int:
        """The estimated memory of one thread, including the layer that it reads."""
        # With `given`, it holds two layers and a copy of both side by side. A projection or a fold is one more copy.
        copies = 4 if self.probe.given else 1
        copies += bool(self.probe.project) + (task.target == "numbers")
        return copies * input_bytes(task, width) + self.probe.memory_bytes(self._size(task, width))

    def probe_input(self, inputs: "LayerInputs", layer: int) -> "ProbeInput":
        if self.probe.given:
            return inputs.input_given_embedding(layer, self.seed)
        return inputs.probe_input(layer, self.seed)

    def compute(self, inputs: "LayerInputs", layer: int) -> Score:
        def score_of(layer: int) -> Score:
            return self._score(inputs, self.probe_input(inputs, layer))

        if not self.probe.given:
            return score_of(layer)
        alone = inputs.shared(self.fingerprint, lambda: score_of(0))
        score = score_of(layer) if layer else alone
        if score.codelength is None or alone.codelength is None:
            return score
        bits_saved = (alone.codelength - score.codelength) / score.n
        return replace(score, compression_given=alone.compression, bits_saved=bits_saved)

    def _score(self, inputs: "LayerInputs", data: "ProbeInput") -> Score:
        if self.control == "shuffled_labels":
            data = data.with_shuffled_labels()
        elif self.control == "control_task":
            data = data.with_labels_by_type(inputs.word_types[inputs.kept])
        return self.probe.score(data)
