"""Tokenizing texts, sentence pairs and chat turns, and finding the tokens of a span of characters.

A position is an index into an input's token ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probesweep.errors import ProbesweepError
from probesweep.models.loading import LoadedModel
from probesweep.models.tokenizer_loading import start_token_id

# Some chat templates include today's date, which would give different vectors every day. This Jinja macro fixes it.
FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format | replace('%Y', '2025') | replace('%m', '01') | replace('%d', '01')"
    " | replace('%b', 'Jan') | replace('%B', 'January') }}{% endmacro %}\n"
)
# A private-use character, which shows where a chat template puts the user's text.
PLACEHOLDER = "\ue000"
SPACE_MARK = "\u2581"


@dataclass(frozen=True)
class TokenizedInput:
    """One input of the model, before truncation. It holds one sentence or two."""

    tokenizer: Any
    string: str  # what was tokenized; the first sentence only, if the tokenizer itself encoded a pair
    ids: list[int]
    special_mask: list[int]  # 1 for each special token that the tokenizer added
    encoding: Any = None  # a fast tokenizer's offsets and word ids
    type_ids: list[int] | None = None
    # If the sentences were joined or wrapped in a chat template: the (start, end) characters of each within `string`,
    # and the number of leading characters that the template stripped from the first.
    sentence_ranges: tuple[tuple[int, int], ...] = ()
    stripped: int = 0
    prepended: int = 0  # the number of tokens at the start of `ids` that `encoding` lacks
    _prefix_counts: dict[int, int | None] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def unknown_id(self) -> int | None:
        token: int | None = self.tokenizer.unk_token_id
        return token

    @cached_property
    def _between_special_tokens(self) -> list[list[int]]:
        """The positions of each run of tokens that the tokenizer did not add."""
        runs = groupby(range(len(self.ids)), key=self.special_mask.__getitem__)
        return [list(positions) for is_special, positions in runs if not is_special] or [[]]

    @cached_property
    def _offsets(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """The position, start character and end character of each token of `string`."""
        of_string = [position for position, sequence in enumerate(self.encoding.sequence_ids) if sequence == 0]
        positions = np.array(of_string, np.int64)
        starts, ends = np.array(self.encoding.offsets, np.int64).reshape(-1, 2)[positions].T
        return positions + self.prepended, starts, ends

    def _tokens_before(self, characters: range, default: int) -> int:
        """The number of tokens before the first of `characters` that is a token boundary, for slow tokenizers.

        They give no offsets. A character is a boundary if the text before it is tokenized as in the whole string.
        """
        for character in characters:
            if character not in self._prefix_counts:
                prefix = self.tokenizer.encode(self.string[:character], add_special_tokens=False, verbose=False)
                in_whole = [self.ids[position] for position in self._between_special_tokens[0][: len(prefix)]]
                self._prefix_counts[character] = len(prefix) if prefix == in_whole else None
            if (count := self._prefix_counts[character]) is not None:
                return count
        return default

    def positions(self, start: int, end: int) -> list[int]:
        """The positions of the tokens that overlap `string[start:end]`."""
        # White space at either end is ignored, because it may be part of a neighbouring word's token.
        characters = self.string[start:end]
        start += len(characters) - len(characters.lstrip())
        end = start + len(characters.strip())
        if start >= end:
            return []
        if self.encoding:
            positions, starts, ends = self._offsets
            return list(positions[(starts < end) & (ends > start)].tolist())
        # Each end of the span moves outward to the nearest token boundary.
        candidates = self._between_special_tokens[0]
        first = self._tokens_before(range(start, 0, -1), default=0)
        last = self._tokens_before(range(end, len(self.string)), default=len(candidates))
        return candidates[first:last]

    def _in_string(self, start: int, end: int) -> tuple[int, int]:
        """From characters that count from the start of the first sentence as the user gave it, to those of `string`."""
        first, last = self.sentence_ranges[0] if self.sentence_ranges else (0, len(self.string))
        shift = first - self.stripped
        return max(first, start + shift), max(first, min(last, end + shift))

    def span_positions(self, start: int, end: int) -> list[int]:
        """As `positions`, for a span of the first sentence."""
        return self.positions(*self._in_string(start, end))

    def positions_outside(self, start: int, end: int) -> list[int]:
        """The positions of the last token before a span of the first sentence, and of the first token after it."""
        start, end = self._in_string(start, end)
        return [*self.positions(0, start)[-1:], *self.positions(end, len(self.string))[:1]]

    def without_space_marks(self, positions: list[int]) -> list[int]:
        """From the first token that holds a character. SentencePiece begins a rare word with its space mark alone."""
        for index, position in enumerate(positions):
            token = self.ids[position]
            if (
                self.tokenizer.convert_ids_to_tokens(token) != SPACE_MARK
                and not self.tokenizer.decode([token]).isspace()
            ):
                return positions[index:]
        return positions

    def characters_of(self, position: int) -> str:
        """The characters that a token stands for, if the tokenizer tells and they are in `string`."""
        index = position - self.prepended
        if not self.encoding or self.encoding.sequence_ids[index] != 0:
            return ""
        return self.string[slice(*self.encoding.offsets[index])]

    def skipped_characters(self) -> str:
        """The characters of `string` that no token stands for. A slow tokenizer does not tell."""
        if not self.encoding:
            return ""
        skipped = ""
        covered = 0
        for sequence, (start, end) in zip(self.encoding.sequence_ids, self.encoding.offsets, strict=True):
            if sequence == 0:
                skipped += self.string[covered:start]
                covered = max(covered, end)
        return skipped + self.string[covered:]

    @cached_property
    def _sentence_positions(self) -> list[list[int]]:
        if self.sentence_ranges:
            return [self.positions(start, end) for start, end in self.sentence_ranges]
        return self._between_special_tokens

    @property
    def text_positions(self) -> list[int]:
        """The positions of the sentences' own tokens, without special tokens or the chat template."""
        return sorted({position for sentence in self._sentence_positions for position in sentence})

    def with_start_token(self) -> "TokenizedInput":
        """This input after the start token, unless the tokenizer has already put a token of its own first."""
        if self.special_mask[:1] == [1]:
            return self
        start = start_token_id(self.tokenizer)
        assert start is not None
        return replace(
            self,
            ids=[start, *self.ids],
            special_mask=[1, *self.special_mask],
            type_ids=self.type_ids and [0, *self.type_ids],
            prepended=1,
        )

    def kept_positions(self, context: int | None) -> Sequence[int]:
        """The positions left after truncation to `context` tokens.

        Tokens are dropped from the end of the longer sentence. Special tokens and the chat template are kept.
        """
        if not context or len(self.ids) <= context:
            return range(len(self.ids))
        sentences = sorted((list(sentence) for sentence in self._sentence_positions), key=len)
        dropped: set[int] = set()
        while len(self.ids) - len(dropped) > context:
            longer = max(sentences, key=len)
            if len(longer) <= 1:
                raise ProbesweepError(
                    f"The special tokens and the chat template leave no room for a text in {context} tokens. "
                    "Raise `max_length`."
                )
            dropped.add(longer.pop())
        return [position for position in range(len(self.ids)) if position not in dropped]


def _require_known_tokens(loaded: LoadedModel, sequences: Sequence[Sequence[int]]) -> None:
    highest_id = max(max(ids, default=0) for ids in sequences)
    if highest_id >= loaded.model.get_input_embeddings().weight.shape[0]:
        raise ProbesweepError("The tokenizer has tokens that the model lacks. Check the model's `tokenizer`.")


def tokenize_without_template(
    loaded: LoadedModel, texts: Sequence[str], pairs: Sequence[str] | None = None, special_tokens: bool = True
) -> list[TokenizedInput]:
    """Encode texts, or pairs of texts, exactly as the tokenizer does."""
    config = loaded.model.config
    # GPT-2 and others accept token type ids too, but were never trained with them.
    has_token_types = (getattr(config, "type_vocab_size", 0) or 0) > 1 or config.model_type == "xlnet"
    batch = loaded.tokenizer(
        list(texts),
        None if pairs is None else list(pairs),
        add_special_tokens=special_tokens,
        return_special_tokens_mask=True,
        return_token_type_ids=pairs is not None and has_token_types,
        return_attention_mask=False,
        verbose=False,
    )
    _require_known_tokens(loaded, batch["input_ids"])
    absent = [None] * len(texts)
    encodings = batch.encodings or absent
    type_ids = batch.get("token_type_ids", absent)
    rows = zip(texts, batch["input_ids"], batch["special_tokens_mask"], encodings, type_ids, strict=True)
    return [TokenizedInput(loaded.tokenizer, *row) for row in rows]


def _separates_pairs(tokenizer: Any) -> bool:
    """Whether the tokenizer puts a special token between the two sentences of a pair."""
    special_mask = tokenizer(["a"], ["a"], return_special_tokens_mask=True)["special_tokens_mask"][0]
    return [is_special for is_special, _ in groupby(special_mask)].count(0) == 2


def _pair_separator(tokenizer: Any) -> str:
    """A line break, unless the tokenizer reads that as a space and has a separator or end-of-text token."""
    keeps_line_breaks = tokenizer.encode("a\na") != tokenizer.encode("a a")
    return "\n" if keeps_line_breaks else str(tokenizer.sep_token or tokenizer.eos_token or "\n")


def _as_user_turn(tokenizer: Any, text: str) -> str:
    turn = [{"role": "user", "content": text}]
    try:
        template = FIXED_DATE + tokenizer.get_chat_template()
        return str(tokenizer.apply_chat_template(turn, chat_template=template, tokenize=False))
    except Exception as error:
        raise ProbesweepError(
            f"The chat template cannot format a text as a single user turn: {error}. Drop `chat_template`."
        ) from error


def _tokenize_in_template(
    loaded: LoadedModel, texts: Sequence[str], pairs: Sequence[str] | None
) -> list[TokenizedInput]:
    """Encode texts or pairs, inside the chat template if the model was loaded with `chat_template`.

    A pair is joined into one string for a chat template, or if the tokenizer would put nothing between the two.
    """
    tokenizer = loaded.tokenizer
    if not loaded.chat_template and (pairs is None or _separates_pairs(tokenizer)):
        return tokenize_without_template(loaded, texts, pairs)

    separator = ""
    contents = texts
    if pairs is not None:
        separator = _pair_separator(tokenizer)
        contents = [text + separator + pair for text, pair in zip(texts, pairs, strict=True)]
    before = after = ""
    strings = contents
    if loaded.chat_template:
        before, _, after = _as_user_turn(tokenizer, PLACEHOLDER).partition(PLACEHOLDER)
        strings = [_as_user_turn(tokenizer, content) for content in contents]
    # A chat template writes its own special tokens.
    inputs = tokenize_without_template(loaded, strings, special_tokens=not loaded.chat_template)

    for row, (text, content, string) in enumerate(zip(texts, contents, strings, strict=True)):
        start = len(before)
        end = len(string) - len(after)
        is_wrapped = string.startswith(before) and string.endswith(after)
        if not is_wrapped or string[start:end].strip() != content.strip():
            raise ProbesweepError(
                f"The chat template rewrites the text {content[:60]!r}, so the text's own tokens cannot be found. "
                "Drop `chat_template`."
            )
        stripped = content.index(string[start:end])
        first_end = start - stripped + len(text)
        ranges = ((start, end),) if pairs is None else ((start, first_end), (first_end + len(separator), end))
        inputs[row] = replace(inputs[row], sentence_ranges=ranges, stripped=stripped)
    return inputs


def tokenize(
    loaded: LoadedModel, texts: Sequence[str], pairs: Sequence[str] | None = None, start_token: bool = False
) -> list[TokenizedInput]:
    """Encode texts or pairs for extraction, with the model's `chat_template` or `start_token`.

    A task can ask for the `start_token` too. It gets one wherever the model's own option would be allowed.
    """
    inputs = _tokenize_in_template(loaded, texts, pairs)
    is_possible = start_token and loaded.causal and start_token_id(loaded.tokenizer) is not None
    if loaded.start_token or (is_possible and not loaded.chat_template):
        inputs = [text.with_start_token() for text in inputs]
        _require_known_tokens(loaded, [text.ids[:1] for text in inputs])
    return inputs
