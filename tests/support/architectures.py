"""A tiny random model of each causal and masked type that transformers registers."""

import dataclasses
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

CONTEXT = 24
# A config's setting gets the value of the first pattern that its name matches.
SIZES = {
    r"(src_|tgt_)?vocab_size(_per_layer_input)?|n_words": 400,
    r"max_(position_embeddings|seq_len|target_positions)|n_positions": CONTEXT,
    r"(context|seq)_length": CONTEXT,
    r"(num_hidden|n|num|num_encoder|num_decoder|encoder|decoder)_layers|n_layer|depth": 4,
    r"hidden_size|n_embd|d_model|dim|emb_dim|embedding_(size|dim)|word_embed_proj_dim|embed_dim|lru_width": 32,
    r"(num_attention|num_key_value|n|num|num_kv|\w*coder_attention)_heads|n_head": 2,
    r"\w*intermediate_size\w*|\w*ffn_(dim|hidden_size)|d_ff|dff|d_inner|n_inner|hidden_dim|\w*_lora_rank": 32,
    r"(global_|v_|attention_)?head_dim|d_head|d_kv|kv_channels": 16,
    r"qk_(rope|nope)_head_dim|rotary_dim": 8,
    r"(num|n|moe_num)_(local_|routed_)?experts|zero_expert_num": 4,
    r"num_experts_per_tok|moe_top_?k|moe_k": 2,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers": 1,
    r"num_nextn_predict_layers|num_kv_shared_layers": 0,
    r"pad_(token_id|index)": 1,
    r"bos_(token_id|index)|decoder_start_token_id": 2,
    r"eos_(token_id|index)": 3,
    r"initializer_range|init_std": 0.2,
}
# What the patterns cannot say about a type.
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}
HYBRID = ["linear_attention", "hybrid"] * 2
SETTINGS = {
    "bailing_hybrid": {"model_max_length": CONTEXT},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "cohere_compass_text": {"rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4}}},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}, "ffn_config": {"hidden_size": 32}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dots1": {"n_shared_experts": 1, "n_routed_experts": 4, "num_experts_per_tok": 2},
    "dots3_note_text": {"per_layer_config": {}},
    "esm": {"vocab_size": 400, "pad_token_id": 1},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "granitemoehybrid": MAMBA | {"layer_types": ["linear_attention", "full_attention"] * 2},
    "hunyuan_v1_dense": {"head_dim": 16},
    "hunyuan_v1_moe": {"head_dim": 16},
    "inkling2_loop_text": {"unpadded_vocab_size": 400},
    "inkling2_text": {"unpadded_vocab_size": 400},
    "kimi_linear": {"model_max_length": CONTEXT, "linear_head_dim": 16, "linear_num_heads": 2},
    "kolibri1_1": {"num_key_value_heads": 1, "index_num_heads": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"head_dim": 8, "num_layers": 2},
    "luke": {"entity_vocab_size": 8},
    "mamba2": {"num_heads": 4, "n_groups": 1, "chunk_size": 8},
    "mimo_v2_flash": {"num_key_value_heads": 1, "head_dim": 24},
    "ministral": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 2},
    "perceiver": {"d_latents": 32, "num_latents": 8, "num_self_attends_per_block": 2},
    "qwen4_exp_text": {"layer_types": ["linear_attention"] * 4},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"] * 4, "local_attn_chunk_length": 8},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"layers_block_type": HYBRID},
    "zamba2": {"layers_block_type": HYBRID, "chunk_size": 8},
    "zaya": {"num_experts_per_tok": 1},
}
NOT_FOR_TEXT = {
    "blt": "its bytes are merged into patches, so its layers have no state for each token",
    "dots3_note": "its image and audio encoders cannot be made small; dots3_note_text is the same language model",
    "gemma3n": "its image encoder needs timm; gemma3n_text is the same language model",
    "gemma4_assistant": "it drafts from another model's states",
    "gemma4_unified_assistant": "it drafts from another model's states",
    "musicgen": "its tokens are audio",
    "musicgen_melody": "its tokens are audio",
}
TYPES = [
    (head, kind)
    for head, names in (
        ("causal", modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
        ("masked", modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES),
    )
    for kind in names
    if kind not in NOT_FOR_TEXT
]


def _tiny_settings(config):
    settings = {}
    for field in dataclasses.fields(config):
        value = vars(config).get(field.name)
        if isinstance(value, transformers.PreTrainedConfig):
            settings[field.name] = _tiny_settings(value) | {"model_type": value.model_type}
        for pattern, size in SIZES.items():
            if re.fullmatch(pattern, field.name) and isinstance(value, int | float):
                settings.setdefault(field.name, size)
    return settings | SETTINGS.get(config.model_type, {})


def tiny_model(head, kind):
    config_class = transformers.CONFIG_MAPPING[kind]
    config = config_class(**(_tiny_settings(config_class())))
    # BERT and its relatives are registered under both heads, and this setting chooses.
    if head == "causal" and hasattr(config, "is_decoder"):
        config.is_decoder = True
    if head == "causal" and hasattr(config, "causal"):
        config.causal = True
    auto = transformers.AutoModelForCausalLM if head == "causal" else transformers.AutoModelForMaskedLM
    with torch.device("meta"):
        assert auto.from_config(config).num_parameters() < 3e7, "SIZES leaves it large."
    torch.manual_seed(0)
    model = auto.from_config(config).eval()
    # A block whose output starts at zero would hide how it mixes tokens.
    for parameter in model.parameters():
        if not parameter.any():
            parameter.data.normal_(std=0.1)
    return model
