"""What a checkpoint's JSON files say about it: its shape, and the base model or remote code that it depends on."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from probesweep.errors import ProbesweepError
from probesweep.models.architectures import MASKED_ARCHITECTURES
from probesweep.models.files import (
    ADAPTER_CONFIG,
    CONFIG,
    TOKENIZER_CONFIG,
    VOCABULARIES,
    WEIGHTS,
    file_names,
    matching,
    read_json,
)
from probesweep.models.shape import Shape

AMBIGUOUS_ADAPTER = (
    "{} holds both full weights and an adapter, and nothing says whether they are merged. Set `base: false` if the "
    "weights already include the adapter. Otherwise set `base` to the adapter's base model, which may be this one."
)
START_TOKEN_NEEDS_CAUSAL = (
    "`start_token` is for causal models, but {} reads each text in both directions, as masked models do. "
    "Drop `start_token`."
)
# The values of LoRA's `init_lora_weights` that leave the base weights alone, or change them in the same way each time.
REPEATABLE_INITIALISATIONS = ("true", "false", "gaussian", "orthogonal", "eva", "mica", "nora", "olora", "pissa")
# PEFT's methods under which a layer's output is not a function of one text's states.
UNPROBEABLE_METHODS = {
    "LILY": "averages its routing over all the texts of a batch",
    "SHADOW": "passes the states of a second network from layer to layer",
}


@dataclass(frozen=True)
class ModelMetadata:
    shape: Shape | None  # None if the checkpoint is only an adapter
    base: str | None = None  # the base model that the adapter names, possibly ""; None if there is no adapter
    code: str | None = None  # another repository that holds the model's remote code
    has_tokenizer: bool = True
    masked: bool = False  # False if the config does not show it
    parameters: int | None = None  # as the Hub counts them

    def record(self, remote_code: bool) -> dict[str, Any]:
        """The stored form. `remote_code` says whether remote code was looked for."""
        record = asdict(self.shape) if self.shape else {}
        if self.base is not None:
            record |= {"base": self.base, "has_tokenizer": self.has_tokenizer}
        if self.masked:
            record["masked"] = True
        if self.parameters:
            record["parameters"] = self.parameters
        if remote_code:
            record["code"] = self.code
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "ModelMetadata":
        shape_keys = {field.name for field in fields(Shape)}
        sizes = {key: value for key, value in record.items() if key in shape_keys}
        others = {key: value for key, value in record.items() if key not in shape_keys}
        return cls(Shape(**sizes) if sizes else None, **others)

    def base_to_use(self, requested: str | Literal[False] | None, origin: str) -> str | None:
        """The base model for the adapter, or None to probe the full weights. `requested` is the user's `base`."""
        if requested:
            return requested
        if self.shape:
            if self.base is None or requested is False:
                return None
            is_own_base = self.base and Path(self.base).resolve() == Path(origin).resolve()
            if not is_own_base:
                raise ProbesweepError(AMBIGUOUS_ADAPTER.format(origin))
        if requested is False or not self.base:
            raise ProbesweepError(f"{origin} is an adapter. Set `base` to the Hub id or folder of its base model.")
        return self.base

    def require_base(self, origin: str, chosen: bool) -> None:
        """Raise unless this checkpoint can be an adapter's base model.

        `chosen` means that the user asked for these weights, so another adapter beside them is ignored.
        """
        if self.shape is None or (self.base is not None and not chosen):
            raise ProbesweepError(
                f"The base model {origin} holds an adapter too. Merge that adapter into its weights, and set `base` "
                "to the result."
            )


def require_mergeable(adapter_config: dict[str, Any], origin: str) -> None:
    method = adapter_config.get("peft_type") or ""
    reason = UNPROBEABLE_METHODS.get(method)
    if adapter_config.get("num_virtual_tokens") or adapter_config.get("alora_invocation_tokens"):
        reason = "needs tokens of its own in the input"
    if reason:
        raise ProbesweepError(
            f"{origin} is a {method} adapter, which {reason}. "
            "Only adapters that change the weights alone, such as LoRA, can be probed."
        )


def require_repeatable(adapter_config: dict[str, Any], origin: str) -> None:
    """Raise if a saved adapter was trained on base weights that loading it cannot make again."""
    initialisation = adapter_config.get("init_lora_weights", True)
    if str(initialisation).lower() not in REPEATABLE_INITIALISATIONS:
        raise ProbesweepError(
            f"The adapter in {origin} began with `init_lora_weights: {initialisation}`, which changes the base "
            "model's weights in a way that no file records. Save the merged model from `merge_and_unload()`, or "
            "convert the adapter by saving it with `path_initial_model_for_weight_conversion`. If `base` holds the "
            f"changed weights, set `init_lora_weights` to true in {ADAPTER_CONFIG}."
        )


def _code_repository(configs: list[dict[str, Any]], origin: str) -> str | None:
    """The repository in `auto_map` entries such as "org/code--modeling.Model", if there is one."""
    repositories = set()
    for config in configs:
        auto_map = config.get("auto_map") or {}
        # A tokenizer's entry is a list of a slow and a fast class. In old files that list is the whole `auto_map`.
        entries = auto_map.values() if isinstance(auto_map, dict) else [auto_map]
        for entry in entries:
            for class_name in entry if isinstance(entry, list) else [entry]:
                if class_name and "--" in class_name:
                    repositories.add(class_name.partition("--")[0])
    if len(repositories) > 1:
        raise ProbesweepError(
            f"{origin} takes code from {' and '.join(sorted(repositories))}. Copy their .py files beside the model, "
            "and delete the repositories' names from each `auto_map`."
        )
    return repositories.pop() if repositories else None


def read_metadata(
    names: Collection[str], fetch: Callable[[str], Path], origin: str, remote_code: bool
) -> ModelMetadata:
    """`names` are the checkpoint's files, and `fetch` gives a local path for one."""
    has_tokenizer = bool(matching(names, VOCABULARIES))
    base = None
    if ADAPTER_CONFIG in names:
        adapter = read_json(fetch(ADAPTER_CONFIG))
        require_mergeable(adapter, origin)
        base = "@".join(filter(None, (adapter.get("base_model_name_or_path"), adapter.get("revision"))))
        if not matching(names, WEIGHTS):
            require_repeatable(adapter, origin)
            return ModelMetadata(None, base, None, has_tokenizer)
    config = read_json(fetch(CONFIG))
    repository = None
    if remote_code:
        tokenizer_config = read_json(fetch(TOKENIZER_CONFIG)) if TOKENIZER_CONFIG in names else {}
        repository = _code_repository([config, tokenizer_config], origin)
    masked = config.get("model_type") in MASKED_ARCHITECTURES and not config.get("is_decoder")
    return ModelMetadata(Shape.from_config(config, origin), base, repository, has_tokenizer, masked)


def folder_metadata(folder: Path, remote_code: bool) -> ModelMetadata:
    return read_metadata(file_names(folder), folder.joinpath, str(folder), remote_code)
