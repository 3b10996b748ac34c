"""Small real tokenizers of each common kind, and models to go with them."""

from functools import cache

import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from probesweep.models.loading import from_objects
from support import tiny

SPECIALS = {"unk": "[UNK]", "pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
WORDS = ["the", "cat", "cats", "dog", "sees", "see", "play", "a"]
LETTERS = "abcdefghijklmnopqrstuvwxyzAÉé猫.'"


def _vocabulary(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys([*SPECIALS.values(), *tokens]))}


def _byte_level():
    merges = [(spelt[:end], spelt[end]) for word in WORDS for spelt in ["Ġ" + word] for end in range(1, len(spelt))]
    merges = list(dict.fromkeys(merges))
    raw = Tokenizer(
        models.BPE(_vocabulary([*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]), merges)
    )
    raw.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return raw


def _word_pieces():
    return _vocabulary([*WORDS, "##ing", *LETTERS, *("##" + letter for letter in LETTERS)])


@cache
def tokenizer(kind):
    names = {f"{role}_token": token for role, token in SPECIALS.items()}
    if kind == "wordpiece":
        return transformers.BertTokenizer(_word_pieces())
    if kind == "bytes without offsets":
        return transformers.ByT5Tokenizer(extra_ids=0)
    if kind == "sentencepiece":
        pieces = _vocabulary(["▁", *("▁" + word for word in WORDS), "ing", *LETTERS])
        raw = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
        raw.normalizer, raw.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
        raw.post_processor = processors.TemplateProcessing("$A [SEP]", "$A [SEP] $B:1 [SEP]:1", [("[SEP]", 3)])
    else:
        raw = _byte_level()
        if kind == "roberta":
            raw.post_processor = processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2), add_prefix_space=False)
        else:
            names = {"eos_token": "[SEP]"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=raw, **names)


def wordpiece_without_offsets(folder):
    (folder / "vocab.txt").write_text("\n".join(_word_pieces()), encoding="utf-8")
    return transformers.BertJapaneseTokenizer(str(folder / "vocab.txt"), do_lower_case=True)


@cache
def model(kind):
    return tiny.make_model(kind=kind, vocab_size=400, max_position_embeddings=128).eval()


def loaded(kind, tokenizer_kind, **options):
    return from_objects(model(kind), tokenizer(tokenizer_kind), **options)
