"""A model's depth and width, read from its config, as a rule without importing transformers."""

from dataclasses import dataclass
from typing import Any

from probesweep.errors import ProbesweepError

DEPTH_KEYS = ("encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers")
WIDTH_KEYS = ("hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim")
# For refusing `cls` before any job starts. Extraction tests every model by running it.
CAUSAL_TYPES = frozenset(
    {"gpt2", "gpt_neox", "gpt_neo", "gptj", "llama", "olmo", "olmo2", "bloom", "opt", "mistral", "qwen2"}
)


def _defaults(model_type: Any) -> dict[str, Any]:
    """Some configs leave out the sizes that are their architecture's usual ones."""
    from transformers import CONFIG_MAPPING

    return CONFIG_MAPPING[model_type]().get_text_config().to_dict() if model_type in CONFIG_MAPPING else {}


@dataclass(frozen=True)
class Shape:
    n_layers: int
    width: int
    vocabulary: int
    causal: bool

    @classmethod
    def from_config(cls, config: dict[str, Any], origin: str) -> "Shape":
        # A pair of models, or one that also takes images, keeps its language model's sizes one level down.
        for key in ("text_config", "encoder"):
            if isinstance(config.get(key), dict):
                config = config | config[key]
        if not (config.keys() & DEPTH_KEYS and config.keys() & WIDTH_KEYS):
            config = _defaults(config.get("model_type")) | config

        def first(keys: tuple[str, ...]) -> int:
            for key in keys:
                if isinstance(config.get(key), int):
                    return int(config[key])
            raise ProbesweepError(f"The config of {origin} has none of {', '.join(keys)}. Is it a text model?")

        causal = config.get("model_type") in CAUSAL_TYPES or any(
            name.endswith("ForCausalLM") for name in config.get("architectures") or ()
        )
        return cls(first(DEPTH_KEYS), first(WIDTH_KEYS), config.get("vocab_size") or 0, causal)

    @property
    def body_parameters(self) -> int:
        """An estimate, for a standard transformer block."""
        return 12 * self.n_layers * self.width**2

    @property
    def parameters(self) -> int:
        """An estimate, with the embeddings and an untied head."""
        return self.body_parameters + (2 if self.causal else 1) * self.vocabulary * self.width
