"""Whether a release before 0.6 misread a model or a task.

Each check imports what it needs itself, because torch takes seconds to import and most plans run no check.
"""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import RENAMED_HEADS
from probesweep.models.checkpoint import Encoder
from probesweep.models.files import ADAPTER_CONFIG, read_json
from probesweep.models.metadata import require_mergeable, require_repeatable
from probesweep.models.tensors import quantized_tensors
from probesweep.resolve.audits import SmallFiles
from probesweep.tasks.rows import Examples

if TYPE_CHECKING:
    from probesweep.models.loading import LoadedModel


def _load_tokenizer(files: SmallFiles, encoder: Encoder) -> tuple[Any, list[str]]:
    from probesweep.models.tokenizer_loading import load_tokenizer

    return load_tokenizer(files.tokenizer_folder, str(files.tokenizer_folder), encoder.remote_code)


def lost_special_tokens(files: SmallFiles, encoder: Encoder) -> bool:
    from probesweep.models.tokenizer_loading import SPECIAL_TOKENS_OF_FILE

    tokenizer, warnings = _load_tokenizer(files, encoder)
    return SPECIAL_TOKENS_OF_FILE.format(type(tokenizer).__name__) in warnings


def scored_after_another_token(files: SmallFiles, encoder: Encoder) -> bool:
    """Whether the saved tokenizer begins a text with anything but the start token that scoring would have added."""
    from probesweep.models.tokenizer_loading import start_token_id

    tokenizer, _ = _load_tokenizer(files, encoder)
    text = tokenizer("a", return_special_tokens_mask=True)
    return text.input_ids[: text.special_tokens_mask.index(0)] not in ([], [start_token_id(tokenizer)])


def lost_scales(files: SmallFiles, encoder: Encoder) -> bool:
    """Whether the weights are quantized in a way that transformers does not apply."""
    from transformers.quantizers import AutoHfQuantizer

    from probesweep.models.building import read_config

    if quantization := getattr(read_config(files.folder, encoder.remote_code), "quantization_config", None):
        return not AutoHfQuantizer.supports_quant_method(quantization)
    return not files.listing and bool(quantized_tensors(files.folder))


def is_refused_now(adapter: SmallFiles, encoder: Encoder) -> bool:
    config = read_json(adapter.folder / ADAPTER_CONFIG)
    try:
        require_mergeable(config, encoder.weights.source)
        require_repeatable(config, encoder.weights.source)
    except ProbesweepError:
        return True
    return False


def lost_adapters_head(adapter: SmallFiles, encoder: Encoder) -> bool:
    config = read_json(adapter.folder / ADAPTER_CONFIG)
    modules = str([config.get("target_modules"), config.get("modules_to_save")])
    return any(name in modules for name in RENAMED_HEADS)


def _without_weights(files: SmallFiles, encoder: Encoder, with_head: bool) -> Any:
    import torch

    from probesweep.models.building import from_config, read_config

    with torch.device("meta"):
        return from_config(
            read_config(files.folder, encoder.remote_code), torch.float32, encoder.remote_code, with_head
        )


def has_head(files: SmallFiles, encoder: Encoder) -> bool:
    from probesweep.models.parts import head_kind

    return head_kind(_without_weights(files, encoder, with_head=True)) is not None


def _for_tokenizing(files: SmallFiles, encoder: Encoder) -> "LoadedModel":
    import torch

    from probesweep.models.loading import LoadedModel
    from probesweep.models.parts import body_of

    tokenizer, _ = _load_tokenizer(files, encoder)
    body = body_of(_without_weights(files, encoder, with_head=False))
    body.set_input_embeddings(torch.nn.Embedding(len(tokenizer), 1))  # An adapter may have added tokens.
    return LoadedModel(body, tokenizer, context=None, chat_template=encoder.chat_template)


def pooled_a_space_mark(files: SmallFiles, encoder: Encoder, examples: Examples) -> bool:
    """Whether some span begins with a token that is only a space, which `first` pooling used to take."""
    from probesweep.models.embedding import span_positions, tokenized_texts

    examples = replace(examples, start_token=False)
    by_text = defaultdict(list)
    for example, (row, _, _) in enumerate(examples.spans or ()):
        by_text[row].append(example)
    texts = tokenized_texts(_for_tokenizing(files, encoder), examples, by_text)
    for text, own_examples in zip(texts, by_text.values(), strict=True):
        for example in own_examples:
            positions = span_positions(text, examples, example, range(len(text.ids)))
            if text.without_space_marks(positions) != positions:
                return True
    return False


def masked_other_words(files: SmallFiles, encoder: Encoder, examples: Examples) -> bool:
    """Whether `pll_word_l2r` now finds other words in some text."""
    from probesweep.models.tokens import tokenize_without_template
    from probesweep.models.words import corrected_word_starts

    inputs = tokenize_without_template(_for_tokenizing(files, encoder), examples.texts)
    # The words of a slow tokenizer are unchanged only in ASCII text.
    return any(corrected_word_starts(text) if text.encoding else not text.string.isascii() for text in inputs)


def masked_across_spaces(files: SmallFiles, encoder: Encoder) -> bool:
    """The same for any text in ASCII, which only a tokenizer that does not split at spaces got wrong."""
    return masked_other_words(files, encoder, Examples(["the cat sees a dog"]))
