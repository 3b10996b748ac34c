"""A model's depth and width, read from its config without importing transformers."""

from dataclasses import dataclass
from typing import Any

from probesweep.errors import ProbesweepError

DEPTH_KEYS = ("encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers")
WIDTH_KEYS = ("hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim")
# For refusing `cls` before any job starts. Extraction tests every model by running it.
CAUSAL_TYPES = frozenset(
    {"gpt2", "gpt_neox", "gpt_neo", "gptj", "llama", "olmo", "olmo2", "bloom", "opt", "mistral", "qwen2"}
)


@dataclass(frozen=True)
class Shape:
    n_layers: int
    width: int
    vocabulary: int
    causal: bool

    @classmethod
    def from_config(cls, config: dict[str, Any], origin: str) -> "Shape":
        # A model that also takes images keeps its language model's sizes one level down.
        config = config | (config.get("text_config") or {})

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
