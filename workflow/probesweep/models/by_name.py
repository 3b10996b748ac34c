"""Loading a model from its Hub id or folder, outside any study. Downloads are deleted once the model is loaded."""

import tempfile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.files import CONFIG, Part, has_tokenizer
from probesweep.models.hub import Hub
from probesweep.models.loading import LoadedModel, load_model
from probesweep.models.metadata import ModelMetadata, folder_metadata


class _HubRevision(NamedTuple):
    repo: str
    revision: str


def _locate(name: str, revision: str = "main") -> Path | _HubRevision:
    """`name` is a folder or a Hub id, and may end in @revision. A revision of a folder is a subfolder."""
    if not Path(name).is_dir():
        name, _, named_revision = name.partition("@")
        revision = named_revision or revision
    if Path(name).is_dir():
        folder = Path(name) if revision == "main" else Path(name, revision)
        if not folder.is_dir():
            raise ProbesweepError(f"There is no folder {folder}.")
        return folder
    try:
        validate_repo_id(name)
    except HFValidationError:
        if Path(name).exists():
            raise ProbesweepError(f"{name} is a file. Name the folder that holds {CONFIG} and the weights.") from None
        raise ProbesweepError(f"There is no folder {Path(name).absolute()}, and '{name}' is not a Hub id.") from None
    return _HubRevision(name, revision)


def _tokenizer_of(model: Path | _HubRevision, metadata: ModelMetadata) -> Path | _HubRevision | None:
    if metadata.has_tokenizer:
        return model
    # A training run often saves its tokenizer once, beside its checkpoints.
    if isinstance(model, Path) and has_tokenizer(model.absolute().parent):
        return model.absolute().parent
    return None


def load_by_name(
    model: str,
    revision: str = "main",
    tokenizer: str | None = None,
    dtype: str = "float32",
    *,
    base: str | Path | Literal[False] | None = None,
    remote_code: bool = False,
    **options: Any,
) -> LoadedModel:
    """Find the model's weights, base model, tokenizer and remote code, and call `load_model` with `options`."""
    with tempfile.TemporaryDirectory() as scratch:
        hub = Hub(Path(scratch, "cache"))

        def folder_of(location: Path | _HubRevision, part: Part) -> Path:
            if isinstance(location, Path):
                return location
            folder = Path(scratch, fingerprint(*location, part))
            hub.download(location.repo, hub.listing(*location), part, remote_code, folder)
            return folder

        def metadata_of(location: Path | _HubRevision) -> ModelMetadata:
            if isinstance(location, Path):
                return folder_metadata(location, remote_code)
            return hub.metadata(*location, remote_code)

        checkpoint = _locate(model, revision)
        metadata = metadata_of(checkpoint)
        origin = str(checkpoint) if isinstance(checkpoint, Path) else model
        base_name = metadata.base_to_use(str(base) if isinstance(base, Path) else base, origin)
        if base_name:
            adapter = folder_of(checkpoint, "adapter")
            full_model = _locate(base_name)
            full_metadata = metadata_of(full_model)
            full_metadata.require_base(base_name, chosen=bool(base) or full_model == checkpoint)
        else:
            adapter = None
            full_model = checkpoint
            full_metadata = metadata
        weights = folder_of(full_model, "model")

        if tokenizer:
            tokenizer_location = _locate(tokenizer)
        else:
            own_tokenizer = _tokenizer_of(checkpoint, metadata)
            tokenizer_location = own_tokenizer or _tokenizer_of(full_model, full_metadata) or full_model
        tokenizer_part: Part = "chat_tokenizer" if options.get("chat_template") else "tokenizer"
        tokenizer_folder = folder_of(tokenizer_location, tokenizer_part)

        code = folder_of(_locate(full_metadata.code), "code") if full_metadata.code else None
        return load_model(
            weights, tokenizer_folder, adapter=adapter, code=code, dtype=dtype, remote_code=remote_code, **options
        )
