"""A sentence's log-probability under a causal model, or its pseudo-log-likelihood under a masked one."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.forward import BatchRow, Inputs, flat_positions, run_batches
from probesweep.models.loading import LoadedModel
from probesweep.models.memory import BATCH_TOKENS
from probesweep.models.token_checks import TokenChecks
from probesweep.models.tokenizer_loading import start_token_id
from probesweep.models.tokens import TokenizedInput, tokenize_without_template
from probesweep.models.words import word_ends

# The scorings that each kind of head allows.
SCORINGS = {"causal": ("causal",), "masked": ("pll", "pll_word_l2r")}
# A text's masked copies grow with the square of its length, so only about this many of their tokens are held at once.
WINDOW_TOKENS = 2**22
# The number of logits that a thread holds at once.
MAX_LOGITS = {"cpu": 2**23, "cuda": 2**28}


class TokenPrediction(NamedTuple):
    """One term of a sentence's score: the log-probability of `token` at `position` of the model's output."""

    scoring: str
    input_ids: tuple[int, ...]
    position: int
    token: int


def _causal_predictions(text: TokenizedInput) -> Iterator[TokenPrediction]:
    """Predict each of the sentence's tokens after a start token. If there is none, the first token is not scored."""
    positions = text.text_positions
    if not positions:
        return
    start = start_token_id(text.tokenizer)
    prefix = text.ids[: positions[0]] or ([] if start is None else [start])
    tokens = (*prefix, *(text.ids[position] for position in positions))
    input_ids = tokens[:-1]
    for position in range(max(1, len(prefix)), len(tokens)):
        yield TokenPrediction("causal", input_ids, position - 1, tokens[position])


def _masked_predictions(text: TokenizedInput) -> Iterator[TokenPrediction]:
    """Predict each of the sentence's tokens twice: masked alone, and masked with the rest of its word."""
    ends = word_ends(text)
    mask_id = text.tokenizer.mask_token_id
    for position in text.text_positions:
        for scoring, mask_end in (("pll", position + 1), ("pll_word_l2r", ends[position])):
            masks = [mask_id] * (mask_end - position)
            input_ids = (*text.ids[:position], *masks, *text.ids[mask_end:])
            yield TokenPrediction(scoring, input_ids, position, text.ids[position])


class ChunkedHead:
    """Applies a language model's head only at the positions to be predicted, and to a chunk of those at a time.

    The logits come from the model's own forward pass, so any scaling or capping in it still applies. A hook replaces
    the states that enter the output embeddings. In a batch's forward pass, the hook keeps the states at the wanted
    positions and passes on the first chunk of them. Each further chunk takes a forward pass over one dummy token.
    """

    def __init__(self, language_model: Any) -> None:
        self._model = language_model
        self._device = language_model.device
        self._chunk_size = 1
        token = torch.ones((1, 1), dtype=torch.long, device=self._device)
        self._dummy_inputs = {"input_ids": token, "attention_mask": token}
        # Batches run in parallel, so each thread has its own wanted `positions` and waiting `states`.
        self._thread = threading.local()

    def __enter__(self) -> Self:
        output_embeddings = self._model.get_output_embeddings() or torch.nn.Identity()
        self._hook = output_embeddings.register_forward_pre_hook(self._next_chunk)
        self._thread.positions = [0]
        self._thread.states = None
        with torch.inference_mode():
            vocabulary = self._model(**self._dummy_inputs).logits.shape[-1]
        self._chunk_size = max(1, MAX_LOGITS[self._device.type] // vocabulary)
        # A few heads, such as MobileBERT's, multiply by the output embeddings' weights without calling the module.
        self._hook_works = self._thread.states is not None
        return self

    def __exit__(self, *_: object) -> None:
        self._hook.remove()

    def batch_tokens(self, requested: int | None) -> int | None:
        """Without the hook every position gets logits, so a batch can be no larger than a chunk."""
        if self._hook_works:
            return requested
        return min(requested or BATCH_TOKENS[self._device.type], self._chunk_size)

    def _next_chunk(self, _: object, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        if self._thread.states is None:
            self._thread.states = arguments[0].flatten(0, -2)[self._thread.positions]
        chunk: torch.Tensor = self._thread.states[None, : self._chunk_size]
        self._thread.states = self._thread.states[self._chunk_size :]
        return chunk

    def _logit_chunks(self, inputs: Inputs, positions: torch.Tensor) -> Iterator[torch.Tensor]:
        self._thread.positions = positions
        self._thread.states = None
        if not self._hook_works:
            yield from self._model(**inputs).logits.flatten(0, 1)[positions].split(self._chunk_size)
            return
        for start in range(0, len(positions), self._chunk_size):
            yield self._model(**(inputs if start == 0 else self._dummy_inputs)).logits[0]

    def log_probabilities(self, inputs: Inputs, positions: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """The log-probability of each token at its position. Positions index the flattened batch, and may repeat."""
        distinct, index_in_distinct = positions.unique(return_inverse=True)
        result = torch.empty(len(positions), device=self._device)
        for number, logits in enumerate(self._logit_chunks(inputs, distinct)):
            in_chunk = index_in_distinct // self._chunk_size == number
            rows = index_in_distinct[in_chunk] % self._chunk_size
            result[in_chunk] = logits.float().log_softmax(-1)[rows, tokens[in_chunk]]
        return result


def _windows(loaded: LoadedModel, texts: Sequence[TokenizedInput]) -> Iterator[list[tuple[int, TokenPrediction]]]:
    """The predictions of the texts that fit in the context, each with its text's index, a window at a time."""
    predictions_of = _causal_predictions if loaded.head_kind == "causal" else _masked_predictions
    context = loaded.context or math.inf
    window: list[tuple[int, TokenPrediction]] = []
    window_tokens = 0
    for index, text in enumerate(texts):
        for prediction in predictions_of(text):
            if len(prediction.input_ids) > context:
                break
            window.append((index, prediction))
            window_tokens += len(prediction.input_ids)
        if window_tokens > WINDOW_TOKENS:
            yield window
            window = []
            window_tokens = 0
    yield window


def _log_probabilities(
    loaded: LoadedModel,
    head: ChunkedHead,
    predictions: Sequence[TokenPrediction],
    threads: int,
    batch_tokens: int | None,
) -> NDArray[np.float32]:
    """The log-probability of each prediction. Predictions with the same input share one forward pass."""
    by_input: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, prediction in enumerate(predictions):
        by_input[prediction.input_ids].append(index)
    by_sequence = list(by_input.values())
    result = np.empty(len(predictions), np.float32)

    def predict(batch: list[BatchRow], inputs: Inputs) -> None:
        wanted = []
        for sequence, in_batch in flat_positions(batch).items():
            for index in by_sequence[sequence]:
                prediction = predictions[index]
                wanted.append((index, in_batch[prediction.position], prediction.token))
        indices, positions, tokens = torch.tensor(wanted, device=loaded.model.device).T
        result[indices.tolist()] = head.log_probabilities(inputs, positions, tokens).cpu().numpy()

    run_batches(loaded, dict(enumerate(by_input)), predict, threads, head.batch_tokens(batch_tokens))
    loaded.require_finite(result)
    return result


def sentence_scores(
    loaded: LoadedModel, texts: Sequence[str], threads: int = 1, batch_tokens: int | None = None
) -> dict[str, NDArray[np.float64]]:
    """Each text's log-probability in nats, under each scoring that the model's head allows. No chat template is used.

    A text that is longer than the context, or has no token to predict, scores NaN.
    """
    if loaded.head_kind is None:
        raise ProbesweepError(f"The model cannot score sentences: {loaded.no_head}.")
    inputs = tokenize_without_template(loaded, texts)
    # Texts with the same tokens are scored once, so that rounding cannot break their tie.
    distinct = {tuple(text.ids): text for text in inputs}
    totals = {scoring: np.zeros(len(distinct)) for scoring in SCORINGS[loaded.head_kind]}
    is_scored = np.zeros(len(distinct), bool)
    with ChunkedHead(loaded.language_model) as head:
        for window in _windows(loaded, list(distinct.values())):
            terms = _log_probabilities(loaded, head, [prediction for _, prediction in window], threads, batch_tokens)
            for (index, prediction), term in zip(window, terms.tolist(), strict=True):
                totals[prediction.scoring][index] += term
                is_scored[index] = True
    index_of = {ids: index for index, ids in enumerate(distinct)}
    order = [index_of[tuple(text.ids)] for text in inputs]
    return {scoring: np.where(is_scored, total, np.nan)[order] for scoring, total in totals.items()}


def check_pairs(loaded: LoadedModel, texts: Sequence[str], by_words: bool) -> TokenChecks:
    """Check the tokens that `sentence_scores` reads. Each good sentence is followed by its bad one."""
    checks = TokenChecks()
    inputs = tokenize_without_template(loaded, texts)
    for tokens in inputs:
        checks.check_text(tokens, tokens.string)
        if by_words:
            checks.check_words(tokens.string)
    for good, bad in zip(inputs[::2], inputs[1::2], strict=True):
        checks.check_pair(good.ids, bad.ids, good.string, bad.string)
    return checks
