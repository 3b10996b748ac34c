"""How likely a language model finds each sentence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.batching import Strand
from probesweep.models.forward import Inputs, run_batches
from probesweep.models.head import Head
from probesweep.models.loading import LoadedModel
from probesweep.models.scorings import SCORINGS, VERSION, Prediction, causal_predictions, masked_predictions
from probesweep.models.tokens import Tokenized, tokenize_plainly

__all__ = ["VERSION", "sentence_scores"]

# A text's masked copies grow with the square of its length, so only this many of their tokens are held at once.
WINDOW_TOKENS = 2**22


def _windows(loaded: LoadedModel, texts: Sequence[Tokenized]) -> Iterator[list[tuple[int, Prediction]]]:
    """The predictions of the texts that fit the context, each with its text's index."""
    predict = causal_predictions if loaded.head_kind == "causal" else masked_predictions
    window: list[tuple[int, Prediction]] = []
    size, context = 0, loaded.context or math.inf
    for index, text in enumerate(texts):
        for prediction in predict(text):
            if len(prediction.shown) > context:
                break
            window.append((index, prediction))
            size += len(prediction.shown)
        if size > WINDOW_TOKENS:
            yield window
            window, size = [], 0
    yield window


def _log_probabilities(
    loaded: LoadedModel, head: Head, predictions: Sequence[Prediction], threads: int, batch_tokens: int | None
) -> NDArray[np.float32]:
    """Predictions from the same input share one pass."""
    sharing = defaultdict[tuple[int, ...], list[int]](list)
    for index, prediction in enumerate(predictions):
        sharing[prediction.shown].append(index)
    sharers, found = list(sharing.values()), np.empty(len(predictions), np.float32)

    def predict(batch: list[Strand], inputs: Inputs) -> None:
        wanted = [
            (index, number * len(batch[0].tokens) + path[predictions[index].place], predictions[index].token)
            for number, strand in enumerate(batch)
            for row, path in strand.paths.items()
            for index in sharers[row]
        ]
        indices, places, tokens = torch.tensor(wanted, device=loaded.model.device).T
        found[indices.tolist()] = head.log_probabilities(inputs, places, tokens).cpu().numpy()

    run_batches(loaded, dict(enumerate(sharing)), predict, threads, head.batch_tokens(batch_tokens))
    loaded.require_finite(found)
    return found


def sentence_scores(
    loaded: LoadedModel, texts: Sequence[str], threads: int = 1, batch_tokens: int | None = None
) -> dict[str, NDArray[np.float64]]:
    """Each text's log-probability in nats, under each scoring that suits the model's head, and no chat template.

    A text that is longer than the context, or has no token to predict, scores NaN.
    """
    if loaded.head_kind is None:
        raise ProbesweepError(
            f"The model cannot score sentences: {loaded.no_head or 'it was loaded without its head'}."
        )
    if loaded.head_kind == "masked" and loaded.tokenizer.mask_token_id is None:
        raise ProbesweepError("The model cannot score sentences: its tokenizer has no mask token.")
    inputs = tokenize_plainly(loaded, texts)
    # Texts of the same tokens are scored once, so that rounding cannot break their tie.
    distinct = {tuple(text.ids): text for text in inputs}
    sums, scored = {name: np.zeros(len(distinct)) for name in SCORINGS[loaded.head_kind]}, np.zeros(len(distinct), bool)
    with Head(loaded.language_model) as head:
        for window in _windows(loaded, list(distinct.values())):
            found = _log_probabilities(loaded, head, [prediction for _, prediction in window], threads, batch_tokens)
            for (index, prediction), term in zip(window, found.tolist(), strict=True):
                sums[prediction.scoring][index] += term
                scored[index] = True
    numbers = {ids: number for number, ids in enumerate(distinct)}
    order = [numbers[tuple(text.ids)] for text in inputs]
    return {name: np.where(scored, total, np.nan)[order] for name, total in sums.items()}
