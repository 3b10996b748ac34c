"""Training a tokenizer, and adding a tokenizer's special tokens to text that is already tokenized."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from probesweep.fingerprint import fingerprint

SPECIAL_TOKENS = {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}


def train_tokenizer(paragraphs: Iterable[str], size: int, keep_joiners: bool = False) -> Any:
    """Uncased, with BERT's pre-tokenizer and special tokens. It uses BPE, since WordPiece is not deterministic."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = [normalizers.NFC(), normalizers.BertNormalizer(clean_text=not keep_joiners, strip_accents=False)]
    if keep_joiners:
        # BERT's own cleaning deletes every control and format character, and so would delete these two as well.
        steps.insert(
            1, normalizers.Replace(tokenizers.Regex(r"[\p{Cc}\p{Cf}\p{Co}\x{fffd}&&[^\t\n\r\x{200c}\x{200d}]]"), "")
        )
    backend.normalizer = normalizers.Sequence(steps)
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), byte_level])
    backend.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[*SPECIAL_TOKENS.values()],
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(paragraphs, trainer)
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, backend.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    names = ["input_ids", "token_type_ids", "attention_mask"]
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="[CLS]", eos_token="[SEP]", model_input_names=names, **SPECIAL_TOKENS
    )


class ModelInput(NamedTuple):
    """One sequence, with an entry for each token in each list."""

    ids: list[int]
    types: list[int]  # token type ids
    special: list[bool]


class InputTemplate:
    """Where a tokenizer puts its special tokens around one or two texts, so that training inputs match probing's."""

    def __init__(self, tokenizer: Any, n_texts: int) -> None:
        sample = tokenizer(*["a"] * n_texts)
        types = sample.get("token_type_ids") or [0] * len(sample.input_ids)
        # A slot is either a special token, whose text index is None, or the place of a whole text.
        self._slots: list[tuple[int | None, int, int]] = []
        previous = None
        for text_index, token, token_type in zip(sample.sequence_ids(), sample.input_ids, types, strict=True):
            if text_index is None or text_index != previous:
                self._slots.append((text_index, token, token_type))
            previous = text_index
        self.n_special = len(self._slots) - n_texts

    @property
    def starts_with_special(self) -> bool:
        return self._slots[0][0] is None

    def fill(self, *texts: Sequence[int]) -> ModelInput:
        filled = ModelInput([], [], [])
        for text_index, token, token_type in self._slots:
            ids = [token] if text_index is None else texts[text_index]
            filled.ids.extend(ids)
            filled.types.extend([token_type] * len(ids))
            filled.special.extend([text_index is None] * len(ids))
        return filled


def tokenizer_properties(tokenizer: Any) -> dict[str, Any]:
    """What planning checks about a tokenizer that the study names."""
    return {
        "vocabulary": fingerprint(tokenizer.get_vocab()),
        "size": len(tokenizer),
        "has_offsets": tokenizer.is_fast,
        "has_mask": tokenizer.mask_token_id is not None,
        "has_cls": tokenizer.is_fast and InputTemplate(tokenizer, n_texts=2).starts_with_special,
    }
