"""What is known of particular architectures. The tests check each entry; any other model takes the careful path."""

from typing import Any

# Causal, and they obey a custom attention mask and positions, so texts can share a prefix.
TREE_ARCHITECTURES = frozenset({"gpt_neox", "gpt2", "llama", "olmo", "olmo2"})

# The mask hides padding from these. It does not from all: ConvBERT and MobileBERT mix in neighbours, FNet has no mask.
PADDED_ARCHITECTURES = frozenset(
    {
        *("bert", "roberta", "xlm-roberta", "distilbert", "albert", "electra", "mpnet", "modernbert", "t5", "bart"),
        *("bloom", "opt", "mistral", "qwen2", "qwen3", "gemma2"),
    }
)

# Some versions of transformers leave out their embedding layer, and give the last block before and after its norm.
RECURRENT_ARCHITECTURES = frozenset({"mamba", "mamba2", "falcon_mamba", "rwkv"})


def position_switches(config: Any) -> list[int]:
    """The lengths beyond which LongRoPE turns every position of a batch at other frequencies.

    Dynamic RoPE does so only beyond `max_position_embeddings`, at which texts are cut.
    """
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    # Each kind of layer may have its own.
    kinds = [kind for kind in (rope, *rope.values()) if isinstance(kind, dict)]
    return sorted(kind["original_max_position_embeddings"] for kind in kinds if kind.get("rope_type") == "longrope")
