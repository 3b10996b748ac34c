"""What is known about particular architectures, by their `model_type`.

The tests check each entry. An architecture that is not listed is run without padding or shared prefixes.
"""

from typing import Any

# Causal models that obey a custom attention mask and custom position ids, so that texts can share a prefix.
TREE_ARCHITECTURES = frozenset({"gpt_neox", "gpt2", "llama", "olmo", "olmo2"})

# Models in which masked padding does not change the other tokens' states. That is not true of all models: ConvBERT and
# MobileBERT mix in neighbouring tokens, and FNet has no attention mask.
PADDED_ARCHITECTURES = frozenset(
    {
        *("bert", "roberta", "xlm-roberta", "distilbert", "albert", "electra", "mpnet", "modernbert", "t5", "bart"),
        *("roformer", "bloom", "opt", "mistral", "qwen2", "qwen3", "gemma2"),
    }
)

# For these models, some versions of transformers omit the embedding layer from the hidden states, and return the last
# block's output both before and after the final norm.
RECURRENT_ARCHITECTURES = frozenset({"mamba", "mamba2", "falcon_mamba", "rwkv"})

# Lets planning refuse `pooling: cls` before any job starts. Extraction finds out by running the model.
CAUSAL_ARCHITECTURES = frozenset(
    {"gpt2", "gpt_neox", "gpt_neo", "gptj", "llama", "olmo", "olmo2", "bloom", "opt", "mistral", "qwen2"}
)

# Lets planning refuse `start_token` in the same way. A config with `is_decoder` makes one of these causal.
MASKED_ARCHITECTURES = frozenset(
    {"bert", "roberta", "xlm-roberta", "distilbert", "albert", "electra", "mpnet", "modernbert", "roformer"}
)

# These have a class for the encoder alone, which also loads checkpoints that were saved without a decoder.
T5_ARCHITECTURES = frozenset({"t5", "mt5", "umt5"})

# These switch permanently to full attention at their first short batch, which would make a vector depend on the order
# of the batches. They are therefore given full attention from the start.
SPARSE_ATTENTION_ARCHITECTURES = frozenset({"big_bird", "bigbird_pegasus"})

# Earlier releases of transformers gave GPT-NeoX's head another name. It renames full weights itself, but no adapter's.
RENAMED_HEADS = {"embed_out": "lm_head"}


def longrope_thresholds(config: Any) -> list[int]:
    """The sequence lengths above which LongRoPE uses other rotary frequencies, for every position of the batch.

    Dynamic RoPE changes its frequencies only above `max_position_embeddings`, where texts are truncated anyway.
    """
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    thresholds = []
    # Each type of layer may have parameters of its own, one level down.
    for parameters in (rope, *rope.values()):
        if isinstance(parameters, dict) and parameters.get("rope_type") == "longrope":
            thresholds.append(parameters["original_max_position_embeddings"])
    return sorted(thresholds)
