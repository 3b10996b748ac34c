"""Training a tokenizer, and laying out inputs as a tokenizer does."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from probesweep.fingerprint import fingerprint

SPECIAL = {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}


def train_tokenizer(paragraphs: Iterable[str], size: int) -> Any:
    """Uncased, with BERT's words and special tokens. Its pieces are BPE's, since WordPiece's differ from run to run."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.BertNormalizer(strip_accents=False)])
    into_bytes = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), into_bytes])
    backend.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, special_tokens=[*SPECIAL.values()], initial_alphabet=into_bytes.alphabet(), show_progress=False
    )
    backend.train_from_iterator(paragraphs, trainer)
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, backend.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    names = ["input_ids", "token_type_ids", "attention_mask"]
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="[CLS]", eos_token="[SEP]", model_input_names=names, **SPECIAL
    )


class Row(NamedTuple):
    """One input of a model."""

    ids: list[int]
    types: list[int]
    special: list[bool]


class Template:
    """Where a tokenizer puts its special tokens around one text or two, so that training sees what probing will."""

    def __init__(self, tokenizer: Any, texts: int) -> None:
        sample = tokenizer(*["a"] * texts)
        types = sample.get("token_type_ids") or [0] * len(sample.input_ids)
        runs = groupby(zip(sample.sequence_ids(), sample.input_ids, types, strict=True), key=lambda place: place[0])
        # Each is a special token, or one token that stands for the text of that number.
        self._places = [place for text, run in runs for place in (run if text is None else [next(run)])]
        self.added = len(self._places) - texts

    def fill(self, *texts: Sequence[int]) -> Row:
        row = Row([], [], [])
        for text, token, token_type in self._places:
            ids = [token] if text is None else texts[text]
            row.ids.extend(ids)
            row.types.extend([token_type] * len(ids))
            row.special.extend([text is None] * len(ids))
        return row


def traits(tokenizer: Any) -> dict[str, Any]:
    """What planning needs to know of a given tokenizer."""
    return {
        "vocabulary": fingerprint(tokenizer.get_vocab()),
        "size": len(tokenizer),
        "has_offsets": tokenizer.is_fast,
        "has_mask": tokenizer.mask_token_id is not None,
        "has_cls": tokenizer.is_fast and Template(tokenizer, 2).fill([0], [0]).special[0],
    }
