"""What is known of particular architectures. The tests check each entry; any other model takes the careful path."""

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
