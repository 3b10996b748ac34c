"""A model's depth and width, from its config or from the list of well-known models."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml

from probesweep.assets import RESOURCES
from probesweep.errors import ProbesweepError
from probesweep.models.architectures import CAUSAL_ARCHITECTURES

DEPTH_KEYS = ("encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers")
# Few configs give the depth in none of the ways above. The last of these lists each layer's kind.
RARE_DEPTH_KEYS = ("num_encoder_layers", "layers_block_type")
DECODER_DEPTH_KEYS = ("decoder_layers", "num_decoder_layers")
WIDTH_KEYS = ("hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim")
PYTHIA = re.compile(r"EleutherAI/pythia-([\d.]+[mb])(-deduped|-seed\d+|-data-seed\d+|-weight-seed\d+)?", re.I)
PYTHIA_TOKENS_PER_STEP = 2_097_152


@dataclass(frozen=True)
class Shape:
    n_layers: int
    width: int
    vocabulary: int  # its size, or 0 if that is unknown
    causal: bool

    @classmethod
    def from_config(cls, config: dict[str, Any], origin: str) -> "Shape":
        """`origin` names the model in error messages."""
        # Encoder-decoder pairs and multimodal models keep their language model's sizes one level down.
        for key in ("text_config", "encoder"):
            if isinstance(config.get(key), dict):
                config = config | config[key]
        # Some configs omit the sizes that are their architecture's defaults. Only those need transformers imported.
        depth_keys = DECODER_DEPTH_KEYS if is_lone_decoder(config) else (*DEPTH_KEYS, *RARE_DEPTH_KEYS)
        if not (config.keys() & depth_keys and config.keys() & WIDTH_KEYS):
            config = _default_config(config.get("model_type")) | config

        has_causal_head = any(name.endswith("ForCausalLM") for name in config.get("architectures") or ())
        return cls(
            n_layers=_first_size(config, depth_keys, origin),
            width=_first_size(config, WIDTH_KEYS, origin),
            vocabulary=config.get("vocab_size") or 0,
            causal=config.get("model_type") in CAUSAL_ARCHITECTURES or has_causal_head,
        )

    @property
    def body_parameters(self) -> int:
        """An estimate of the parameters in the blocks, assuming standard transformer blocks."""
        return 12 * self.n_layers * self.width**2

    @property
    def parameters(self) -> int:
        """An estimate of all parameters, including the embeddings and a causal model's untied head."""
        return self.body_parameters + (2 if self.causal else 1) * self.vocabulary * self.width


def is_lone_decoder(config: dict[str, Any]) -> bool:
    """Whether this is the decoder of an encoder-decoder architecture, saved as a causal model."""
    # T5's encoder alone has a number of decoder layers too, beside its own `num_layers`.
    has_decoder = bool(config.keys() & DECODER_DEPTH_KEYS) and "num_layers" not in config
    return has_decoder and (config.get("is_encoder_decoder") is False or bool(config.get("is_decoder")))


def _default_config(model_type: Any) -> dict[str, Any]:
    from transformers import CONFIG_MAPPING

    return CONFIG_MAPPING[model_type]().get_text_config().to_dict() if model_type in CONFIG_MAPPING else {}


def _first_size(config: dict[str, Any], keys: tuple[str, ...], origin: str) -> int:
    for key in keys:
        if isinstance(config.get(key), int):
            return int(config[key])
        if key in RARE_DEPTH_KEYS and isinstance(config.get(key), list):
            return len(config[key])
    raise ProbesweepError(f"The config of {origin} has none of {', '.join(keys)}. Is it a text model?")


@cache
def _known_sizes() -> dict[str, Any]:
    content: dict[str, Any] = yaml.safe_load((RESOURCES / "models.yaml").read_bytes())
    return content


def known_shape(repo: str) -> Shape | None:
    """The shape of a model in resources/models.yaml, which lets a study be planned without asking the Hub."""
    pythia = PYTHIA.fullmatch(repo)
    sizes = _known_sizes()["pythia"].get(pythia[1]) if pythia else _known_sizes()["encoders"].get(repo)
    return Shape(sizes[0], sizes[1], sizes[2], causal=bool(pythia)) if sizes else None
