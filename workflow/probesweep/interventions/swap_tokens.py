"""The tokens of an interchange task's rows under one model's tokenizer."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from probesweep.models.loading import LoadedModel
from probesweep.models.tokens import TokenizedInput, tokenize
from probesweep.tasks.rows import TaskRows

# Why a row, or a region of it, is left out. Each follows "N rows".
TOO_LONG = "are left out for being longer than its context"
SAME_TOKEN = "are left out because their two next words have the same first token"
NO_NEXT_TOKEN = "are left out because a next word is unknown to its tokenizer, or merges with the token before it"
SHARED_TOKEN = "have a region that ends inside a token, and are left out of that region"


@dataclass(frozen=True)
class Sentence:
    ids: list[int]  # without special tokens at the end, so that the last one predicts the next word
    region_ends: list[int | None]  # the position of each region's last token; None if it has none of its own


@dataclass(frozen=True)
class TokenizedSwap:
    row: int  # in the task
    base: Sentence
    source: Sentence
    base_next: int
    source_next: int


def _ids_to_last_word(text: TokenizedInput) -> list[int]:
    return text.ids[: max(text.text_positions, default=-1) + 1]


def _sentence(text: TokenizedInput, regions: list[str]) -> Sentence:
    region_ends: list[int | None] = []
    for start, end in pairwise([0, *accumulate(map(len, regions))]):
        positions = text.positions(start, end)
        is_own = positions and positions[-1] not in text.positions(end, len(text.string))
        region_ends.append(positions[-1] if is_own else None)
    return Sentence(_ids_to_last_word(text), region_ends)


def _next_token(sentence: Sentence, continued: TokenizedInput) -> int | None:
    """A word is tokenized after its sentence, because many tokenizers treat the start of a text differently."""
    ids = _ids_to_last_word(continued)
    length = len(sentence.ids)
    if not 0 < length < len(ids) or ids[:length] != sentence.ids or ids[length] == continued.tokenizer.unk_token_id:
        return None
    return ids[length]


def _has_shared_token(sentence: Sentence, regions: list[str]) -> bool:
    return any(end is None and region.strip() for end, region in zip(sentence.region_ends, regions, strict=True))


def tokenize_swaps(
    loaded: LoadedModel, task: TaskRows, rows: Sequence[int]
) -> tuple[list[TokenizedSwap], Counter[str]]:
    """Those of `rows` that the model can be run on, and the number of rows with each problem."""
    swaps = task.swaps or []
    # The model's own `start_token` and `chat_template` are options of its vectors alone.
    plain = replace(loaded, start_token=False, chat_template=False)
    texts = []
    for row in rows:
        swap = swaps[row]
        base_text = "".join(swap.base)
        texts += [base_text, "".join(swap.source), base_text + swap.base_next, base_text + swap.source_next]
    inputs = iter(tokenize(plain, texts, start_token=task.start_token))

    usable = []
    problems: Counter[str] = Counter()
    for row in rows:
        swap = swaps[row]
        base = _sentence(next(inputs), swap.base)
        source = _sentence(next(inputs), swap.source)
        base_next = _next_token(base, next(inputs))
        source_next = _next_token(base, next(inputs))
        if max(len(base.ids), len(source.ids)) > (loaded.context or math.inf):
            problems[TOO_LONG] += 1
        elif base_next is None or source_next is None:
            problems[NO_NEXT_TOKEN] += 1
        elif base_next == source_next:
            problems[SAME_TOKEN] += 1
        else:
            usable.append(TokenizedSwap(row, base, source, base_next, source_next))
            if _has_shared_token(base, swap.base) or _has_shared_token(source, swap.source):
                problems[SHARED_TOKEN] += 1
    return usable, problems
