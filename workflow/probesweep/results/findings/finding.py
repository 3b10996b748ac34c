"""A row of findings.parquet. docs/results.md says what each column means for each kind."""

from dataclasses import dataclass
from typing import Any

from probesweep.results.score_grid import ScoreGrid


@dataclass(frozen=True, kw_only=True)
class Finding:
    study: str
    kind: str
    verdict: str
    model: str | None  # None if the finding is about a family
    family: str | None
    runs: int
    task: str | None  # None for induction
    probe: str | None  # None if the finding is about the model's own predictions
    analysis: str | None = None  # the intervention that it comes from
    metric: str | None = None
    layer: int | None = None
    layers: list[int] | None = None
    region: int | None = None
    head: int | None = None
    checkpoint: str | None = None
    checkpoint_low: str | None = None
    checkpoint_high: str | None = None
    step: int | None = None
    step_low: int | None = None
    step_high: int | None = None
    tokens: int | None = None
    tokens_low: int | None = None
    tokens_high: int | None = None
    value: float | None = None
    value_low: float | None = None
    value_high: float | None = None
    chance: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    p_value: float | None = None
    first_share: float | None = None
    final_share: float | None = None
    other: str | None = None  # the task, model, probe or control that it is compared with
    other_runs: int | None = None
    other_layers: list[int] | None = None
    other_value: float | None = None
    other_checkpoint: str | None = None
    other_step: int | None = None
    other_tokens: int | None = None
    count: int | None = None
    size: int | None = None  # in an order of tasks their rows, and in one of models their widths
    other_size: int | None = None

    @property
    def subject(self) -> tuple[str, int]:
        """The model or family, with its number of runs, because a run may have its family's name."""
        return str(self.model or self.family), self.runs


def finding(grid: ScoreGrid, kind: str, verdict: str, **columns: Any) -> Finding:
    """A finding about this grid's model or family, task and probe, and by default about its metric."""
    family = grid.any_cell["family"]
    keys: dict[str, Any] = {
        "study": grid.curves.study,
        "model": grid.runs[0] if len(grid.runs) == 1 else None,
        "family": family if isinstance(family, str) else None,
        "runs": len(grid.runs),
        "task": grid.task,
        "probe": grid.curves.probe,
        "metric": grid.curves.metric.name,
        "chance": grid.chance,
    }
    return Finding(kind=kind, verdict=verdict, **keys | columns)
