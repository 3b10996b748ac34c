"""The predictions whose log-probabilities add up to a sentence's score. Planning reads this, so it needs no torch."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from probesweep.models.tokens import Tokenized

# Raise it when a score changes.
VERSION = 1
SCORINGS = {"causal": ("causal",), "masked": ("pll", "pll_word_l2r")}


class Prediction(NamedTuple):
    scoring: str
    shown: tuple[int, ...]  # the model's input
    place: int
    token: int


def causal_predictions(text: Tokenized) -> Iterator[Prediction]:
    """Each of the sentence's own tokens, after the start token. Without one, the first token is given."""
    own, tokenizer = text.own, text.tokenizer
    # A model without a start token of its own has seen the end token before each document.
    known = [token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None]
    if own:
        start = text.ids[: own[0]] or known[:1]
        tokens = (*start, *(text.ids[place] for place in own))
        shown = tokens[:-1]
        for place in range(max(1, len(start)), len(tokens)):
            yield Prediction("causal", shown, place - 1, tokens[place])


def _words(text: Tokenized) -> list[int | None]:
    """The word of each token."""
    if text.encoding:
        return list(text.encoding.word_ids)
    spans = (match.span() for match in re.finditer(r"\w+|[^\w\s]", text.string))
    words = {place: word for word, span in enumerate(spans) for place in text.places(*span)}
    return [words.get(place, -1 - place) for place in range(len(text.ids))]


def masked_predictions(text: Tokenized) -> Iterator[Prediction]:
    """Each of the sentence's own tokens under a mask: alone, and with the rest of its word."""
    words, mask = _words(text), text.tokenizer.mask_token_id
    for place in text.own:
        end = place + 1
        while end < len(words) and words[end] == words[place]:
            end += 1
        for scoring, stop in zip(SCORINGS["masked"], (place + 1, end), strict=True):
            shown = (*text.ids[:place], *[mask] * (stop - place), *text.ids[stop:])
            yield Prediction(scoring, shown, place, text.ids[place])
