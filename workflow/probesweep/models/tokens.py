"""From texts, sentence pairs and chat turns to the tokens that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError
from probesweep.models.alignment import Locate, by_offsets, by_prefixes, without_white_space

if TYPE_CHECKING:
    from probesweep.models.loading import LoadedModel

# Some chat templates state today's date, which would give other vectors every day.
FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format | replace('%Y', '2025') | replace('%m', '01') | replace('%d', '01')"
    " | replace('%b', 'Jan') | replace('%B', 'January') }}{% endmacro %}\n"
)
PLACEHOLDER = "\ue000"


@dataclass(frozen=True)
class Tokenized:
    """One input of the model, at its full length. A place is an index of `ids`."""

    tokenizer: Any
    string: str  # what was tokenised; the first of the two where the tokenizer made a pair
    ids: list[int]
    added: list[int]  # 1 for each special token that the tokenizer added
    encoding: Any = None  # with offsets and words, from a fast tokenizer
    types: list[int] | None = None
    # Where texts were set within `string`: each one's characters, and how many the first lost at its start.
    stretches: tuple[tuple[int, int], ...] = ()
    trimmed: int = 0

    @cached_property
    def _runs(self) -> list[list[int]]:
        runs = groupby(range(len(self.ids)), self.added.__getitem__)
        return [list(places) for added, places in runs if not added] or [[]]

    @cached_property
    def _locate(self) -> Locate:
        if self.encoding:
            first = [place for place, sequence in enumerate(self.encoding.sequence_ids) if sequence == 0]
            return by_offsets(self.encoding.offsets, first)
        return by_prefixes(self.tokenizer, self.string, self.ids, self._runs[0])

    def places(self, start: int, end: int) -> list[int]:
        """Of the tokens of some characters of `string`."""
        start, end = without_white_space(self.string, start, end)
        return self._locate(start, end) if start < end else []

    def span(self, start: int, end: int) -> list[int]:
        """The places of the tokens of some characters of the first text."""
        first, last = self.stretches[0] if self.stretches else (0, len(self.string))
        shift = first - self.trimmed
        return self.places(max(first, start + shift), max(first, min(last, end + shift)))

    @cached_property
    def sentences(self) -> list[list[int]]:
        """The places of each sentence's own tokens."""
        return [self.places(start, end) for start, end in self.stretches] or self._runs

    @property
    def own(self) -> list[int]:
        return sorted({place for sentence in self.sentences for place in sentence})

    def kept(self, context: int | None) -> Sequence[int]:
        """The places that fit. The longer sentence loses its end, and the special tokens and the template stay."""
        if not context or len(self.ids) <= context:
            return range(len(self.ids))
        sentences, dropped = sorted(map(list, self.sentences), key=len), set[int]()
        while len(self.ids) - len(dropped) > context:
            longer = max(sentences, key=len)
            if len(longer) <= 1:
                raise ProbesweepError(
                    f"The special tokens and the chat template leave no room for a text in {context} tokens. "
                    "Raise `max_length`."
                )
            dropped.add(longer.pop())
        return [place for place in range(len(self.ids)) if place not in dropped]


def tokenize_plainly(
    loaded: "LoadedModel", texts: Sequence[str], pairs: Sequence[str] | None = None, special_tokens: bool = True
) -> list[Tokenized]:
    """As the tokenizer itself encodes texts or pairs."""
    tokenizer, config = loaded.tokenizer, loaded.model.config
    # GPT-2 and others accept token types too, but were never trained with them.
    typed = pairs is not None and ((getattr(config, "type_vocab_size", 0) or 0) > 1 or config.model_type == "xlnet")
    batch = tokenizer(
        list(texts),
        None if pairs is None else list(pairs),
        add_special_tokens=special_tokens,
        return_special_tokens_mask=True,
        return_token_type_ids=typed,
        return_attention_mask=False,
        verbose=False,
    )
    if max(max(ids, default=0) for ids in batch["input_ids"]) >= loaded.model.get_input_embeddings().weight.shape[0]:
        raise ProbesweepError("The tokenizer has tokens that the model lacks. Check the model's `tokenizer`.")
    absent = [None] * len(texts)
    columns = batch["input_ids"], batch["special_tokens_mask"], batch.encodings or absent
    return [
        Tokenized(tokenizer, *row) for row in zip(texts, *columns, batch.get("token_type_ids", absent), strict=True)
    ]


def _has_pair_form(tokenizer: Any) -> bool:
    added = tokenizer(["a"], ["a"], return_special_tokens_mask=True)["special_tokens_mask"][0]
    return [special for special, _ in groupby(added)].count(0) == 2


def _separator(tokenizer: Any) -> str:
    """A line break, unless the tokenizer reads that as a space and has a token for the end of a text."""
    keeps_lines = tokenizer.encode("a\na") != tokenizer.encode("a a")
    return "\n" if keeps_lines else str(tokenizer.sep_token or tokenizer.eos_token or "\n")


def _user_turn(tokenizer: Any, text: str) -> str:
    turn = [{"role": "user", "content": text}]
    try:
        template = FIXED_DATE + tokenizer.get_chat_template()
        return str(tokenizer.apply_chat_template(turn, chat_template=template, tokenize=False))
    except Exception as error:
        raise ProbesweepError(f"The chat template cannot wrap a user's turn: {error}") from error


def tokenize(loaded: "LoadedModel", texts: Sequence[str], pairs: Sequence[str] | None = None) -> list[Tokenized]:
    """A pair is joined into one text for a chat template, or where the tokenizer would let the two run together."""
    tokenizer = loaded.tokenizer
    if not loaded.chat_template and (pairs is None or _has_pair_form(tokenizer)):
        return tokenize_plainly(loaded, texts, pairs)
    separator = "" if pairs is None else _separator(tokenizer)
    joined = texts if pairs is None else [text + separator + pair for text, pair in zip(texts, pairs, strict=True)]
    strings, before, after = joined, "", ""
    if loaded.chat_template:
        before, _, after = _user_turn(tokenizer, PLACEHOLDER).partition(PLACEHOLDER)
        strings = [_user_turn(tokenizer, text) for text in joined]
    # A chat template writes its own special tokens.
    inputs = tokenize_plainly(loaded, strings, special_tokens=not loaded.chat_template)
    for row, (text, whole, string) in enumerate(zip(texts, joined, strings, strict=True)):
        start, end = len(before), len(string) - len(after)
        if not string.startswith(before) or not string.endswith(after) or string[start:end].strip() != whole.strip():
            raise ProbesweepError(f"The chat template rewrites the text {whole[:60]!r}, so its tokens cannot be found.")
        trimmed = whole.index(string[start:end])
        middle = start - trimmed + len(text)
        stretches = ((start, end),) if pairs is None else ((start, middle), (middle + len(separator), end))
        inputs[row] = replace(inputs[row], stretches=stretches, trimmed=trimmed)
    return inputs
