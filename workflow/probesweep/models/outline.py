"""What a checkpoint's small files say of it: its shape, and the other files that it cannot do without."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from probesweep.errors import ProbesweepError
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

BOTH = (
    "{} holds both full weights and an adapter, and nothing says whether they are merged. Set `base: false` if the "
    "weights include the adapter, or else `base` to the model that it goes on, which may be this one."
)


@dataclass(frozen=True)
class Outline:
    shape: Shape | None  # None: an adapter alone
    base: str | None = None  # as an adapter names it, which may be ""; None: there is no adapter
    code: str | None = None  # another repository, which holds the model's code
    has_tokenizer: bool = True

    def record(self, code: bool) -> dict[str, Any]:
        adapter = {} if self.base is None else {"base": self.base, "has_tokenizer": self.has_tokenizer}
        return (asdict(self.shape) if self.shape else {}) | adapter | ({"code": self.code} if code else {})

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Outline":
        sizes = {key: value for key, value in record.items() if key in Shape.__dataclass_fields__}
        return cls(Shape(**sizes) if sizes else None, **{key: record[key] for key in record.keys() - sizes.keys()})

    def base_to_use(self, written: str | Literal[False] | None, origin: str) -> str | None:
        """The model that the adapter goes on, given the study's `base`; None to probe the full weights."""
        if written:
            return written
        if self.shape and (self.base is None or written is False):
            return None
        if self.shape and not (self.base and Path(self.base).resolve() == Path(origin).resolve()):
            raise ProbesweepError(BOTH.format(origin))
        if written is False or not self.base:
            raise ProbesweepError(f"{origin} is an adapter. Set `base` to the Hub id or folder of its base model.")
        return self.base

    def require_base(self, origin: str, chosen: bool) -> None:
        """`chosen`: the user has said that the adapter goes on these weights, whatever lies beside them."""
        if self.shape is None or (self.base is not None and not chosen):
            raise ProbesweepError(
                f"Its base, {origin}, holds an adapter too. Merge that one, and set `base` to the full weights."
            )


def require_mergeable(adapter: dict[str, Any], origin: str) -> None:
    if adapter.get("num_virtual_tokens") or adapter.get("alora_invocation_tokens"):
        raise ProbesweepError(
            f"{origin} is a {adapter.get('peft_type')} adapter that works through tokens of its own, and not on the "
            "weights alone. It cannot be probed."
        )


def _code_repository(settings: list[dict[str, Any]], origin: str) -> str | None:
    classes = []
    for named in (setting.get("auto_map") or {} for setting in settings):
        for entry in named.values() if isinstance(named, dict) else [named]:
            classes += entry if isinstance(entry, list) else [entry]
    repositories = sorted({name.partition("--")[0] for name in classes if name and "--" in name})
    if len(repositories) > 1:
        raise ProbesweepError(
            f"{origin} takes code from {' and '.join(repositories)}. Copy their .py files beside the model, and "
            "delete their names from each `auto_map`."
        )
    return repositories[0] if repositories else None


def read_outline(names: Collection[str], fetch: Callable[[str], Path], origin: str, code: bool) -> Outline:
    base, has_tokenizer = None, bool(matching(names, VOCABULARIES))
    if ADAPTER_CONFIG in names:
        adapter = read_json(fetch(ADAPTER_CONFIG))
        require_mergeable(adapter, origin)
        base = "@".join(filter(None, (adapter.get("base_model_name_or_path"), adapter.get("revision"))))
        if not matching(names, WEIGHTS):
            return Outline(None, base, None, has_tokenizer)
    config = read_json(fetch(CONFIG))
    repository = None
    if code:
        tokenizer = read_json(fetch(TOKENIZER_CONFIG)) if TOKENIZER_CONFIG in names else {}
        repository = _code_repository([config, tokenizer], origin)
    return Outline(Shape.from_config(config, origin), base, repository, has_tokenizer)


def folder_outline(folder: Path, code: bool) -> Outline:
    return read_outline(file_names(folder), folder.joinpath, str(folder), code)
