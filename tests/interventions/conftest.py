import pytest
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM

from probesweep.models.loading import load_model
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file
from support import swaps, tiny

GROUPED = {"num_key_value_heads": 1}
# Each architecture's settings, and where its blocks are. The product must find them without being told.
ARCHITECTURES = {
    "gpt_neox": ({}, "gpt_neox.layers"),
    "gpt2": ({}, "transformer.h"),
    "llama": (GROUPED, "model.layers"),
    "olmo2": (GROUPED, "model.layers"),
    "gemma": (GROUPED | {"head_dim": 8}, "model.layers"),
    "gemma2": (GROUPED | {"head_dim": 8, "sliding_window": 3, "final_logit_softcapping": 2.0}, "model.layers"),
    "mixtral": (GROUPED | {"num_local_experts": 3}, "model.layers"),
    "olmoe": (GROUPED | {"num_experts": 3, "num_experts_per_tok": 2}, "model.layers"),
    "bloom": ({}, "transformer.h"),
    "opt": ({"ffn_dim": 32, "word_embed_proj_dim": 8}, "model.decoder.layers"),
    "mamba": ({}, "backbone.layers"),
    "bert": ({}, "bert.encoder.layer"),
    "roberta": ({}, "roberta.encoder.layer"),
    "modernbert": ({"cls_token_id": 2, "sep_token_id": 3}, "model.layers"),
    "albert": ({"embedding_size": 8}, None),
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Gives a kind of model as the product loads it, as transformers does, and the latter's blocks."""

    def make(kind, **sizes):
        settings, path = ARCHITECTURES[kind]
        masked = "bert" in kind
        model_class = AutoModelForMaskedLM if masked else AutoModelForCausalLM
        folder = tmp_path_factory.mktemp(kind)
        config = AutoConfig.for_model(kind, **tiny.SIZES | settings | sizes)
        model = tiny.with_fixed_weights(model_class.from_config(config), seed=0)
        # With gains near 0, the norms would let little of a change through.
        for name, parameter in model.named_parameters():
            if name.lower().endswith("norm.weight"):
                parameter.data += 1
        model.save_pretrained(folder)
        tiny.save_tokenizer(folder, special_tokens=masked, bos_token="[CLS]", mask_token="[PAD]", unk_token="[UNK]")
        plain = model_class.from_pretrained(folder, attn_implementation="eager").eval()
        return load_model(folder, with_head=True), plain, path and plain.get_submodule(path)

    return make


@pytest.fixture
def swap_task(tmp_path):
    def read(rows=None, **keys):
        entry = swaps.save(tmp_path / "swaps.jsonl", rows)
        return read_task_file(FileTask(**entry | keys), tmp_path / "swaps.jsonl")

    return read


@pytest.fixture
def tagged_task(tmp_path):
    return read_task_file(FileTask(**swaps.save_tagged(tmp_path / "tags.jsonl")), tmp_path / "tags.jsonl")
