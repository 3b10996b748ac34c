"""The analysis `induction`: each head's induction score, and the model's loss on random tokens that are repeated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from probesweep.interventions.requirements import require_head
from probesweep.products.intervention import Intervention
from probesweep.products.model_product import forward_seconds
from probesweep.products.product import MB, Cost
from probesweep.store.layout import Store

if TYPE_CHECKING:
    from probesweep.interventions.repeated_tokens import RepeatScores
    from probesweep.models.loading import LoadedModel
    from probesweep.products.loaded_checkpoint import ExtractionContext

SEQUENCES = 32
COPY_TOKENS = 50


@dataclass(frozen=True)
class InductionRow:
    layer: int
    head: int
    score: float
    score_low: float
    score_high: float
    score_uniform: float
    loss_first: float
    loss_second: float
    loss_drop: float
    loss_drop_low: float
    loss_drop_high: float


class Induction(Intervention):
    name = "induction"
    version = 1
    row = InductionRow

    def estimate_cost(self, store: Store) -> Cost:
        shape = self.checkpoint.encoder.shape
        # One pass gives the attention, and another the loss.
        flops = 2 * SEQUENCES * (2 * COPY_TOKENS + 1) * (2 * shape.body_parameters + shape.vocabulary * shape.width)
        return Cost(forward_seconds(flops), memory_bytes=200 * MB, flops=flops)

    def compute(self, model: "LoadedModel", context: "ExtractionContext", warnings: list[str]) -> list[InductionRow]:
        from probesweep.interventions.repeated_tokens import repeat_scores, repeated_sequences

        require_head(model, causal=True)
        sequences = repeated_sequences(model, SEQUENCES, COPY_TOKENS)
        if (length := len(sequences[0]) // 2) < COPY_TOKENS:
            warnings.append(f"its context or vocabulary allows copies of only {length} tokens, not {COPY_TOKENS}")
        return summarise(repeat_scores(model, sequences, context.threads, self.checkpoint.encoder.batch_tokens))


def summarise(found: "RepeatScores") -> list[InductionRow]:
    import numpy as np

    from probesweep.probes.proportions import group_mean, median

    # Medians over the sequences, because a token that a model never saw can cost hundreds of nats.
    first, second = found.losses.mean(axis=2, dtype=float).T
    losses = {"loss_first": median(first).value, "loss_second": median(second).value}
    losses |= median(first - second).columns("loss_drop")
    table = []
    for layer, scores in enumerate(found.scores, start=1):
        for head, of_head in enumerate(scores.T):
            score = group_mean(of_head, np.arange(len(of_head))).columns("score")
            table.append(InductionRow(layer=layer, head=head, **score, score_uniform=found.chance, **losses))
    return table
