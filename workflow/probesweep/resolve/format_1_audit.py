"""Finding wrong vectors in a store of format 1, which was written without checking a model against its files.

The few models that were misread get a new fingerprint, and so are extracted again. All others keep their vectors.
"""

import math
from pathlib import Path

from probesweep.fingerprint import fingerprint
from probesweep.formats import recorded_once
from probesweep.models.checkpoint import Encoder
from probesweep.models.files import ADAPTER_CONFIG, WEIGHTS
from probesweep.models.hub import Hub
from probesweep.models.shape import known_shape
from probesweep.models.tensors import saved_sizes
from probesweep.resolve.audits import Audit, Record, SmallFiles
from probesweep.store.layout import Store

FORMAT_1_POOLINGS = ("mean", "cls", "last")


def _unchecked_encoders(store: Store) -> set[str]:
    """The fingerprints of the encoders that were in the store when a release with the checks first opened it."""

    def list_encoders() -> Record:
        folders = [*store.root.glob("cells/*"), *store.root.glob("embeddings/*")]
        return {"encoders": sorted({folder.name for folder in folders})}

    return set(recorded_once(store.root / "unchecked.json", list_encoders)["encoders"])


class Format1Audit(Audit):
    """Checks each local checkpoint, or Hub repository, once if it has unchecked results in the store."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.unchecked = _unchecked_encoders(store)

    def corrected(self, encoder: Encoder) -> Encoder:
        """The encoder, with a new fingerprint if the vectors stored under its present one are wrong."""
        weights, tokenizer = encoder.weights, encoder.tokenizer
        if not self.unchecked or weights.kind == "trained":
            return encoder
        if weights.kind == "hub" and known_shape(weights.source) and not tokenizer:
            return encoder
        if self.unchecked.isdisjoint(encoder.with_pooling(pooling).fingerprint for pooling in FORMAT_1_POOLINGS):
            return encoder
        files = weights.source if weights.kind == "hub" else weights.key
        key = fingerprint(files, tokenizer and tokenizer.key, encoder.untrained, encoder.ignore_adapter)

        def check(files: SmallFiles) -> Record:
            return {"wrong_poolings": self._wrong_poolings(encoder, files)}

        finding = self.finding(key, weights, encoder, check, if_it_fails={"wrong_poolings": FORMAT_1_POOLINGS})
        return encoder.changed(corrected_poolings=tuple(finding["wrong_poolings"])) if finding else encoder

    def _wrong_poolings(self, encoder: Encoder, files: SmallFiles) -> list[str]:
        """The poolings for which format 1 holds wrong vectors of this model."""
        folder, tokenizer_folder, listing = files
        tensor_sizes = {}
        if not encoder.untrained:
            if not listing:
                tensor_sizes = saved_sizes(folder, read_pickles=True)
            elif ADAPTER_CONFIG in listing.checksums and not encoder.ignore_adapter:
                return list(FORMAT_1_POOLINGS)
            elif listing.checksums.keys() & WEIGHTS[:2]:  # Only safetensors give their sizes without a download.
                tensor_sizes = Hub(self.store.cache).tensor_sizes(encoder.weights.source, listing.commit)

        if _was_misread(folder, tokenizer_folder, tensor_sizes, encoder.remote_code):
            return list(FORMAT_1_POOLINGS)
        return ["cls"] if _cls_is_elsewhere(tokenizer_folder, encoder.remote_code) else []


def _was_misread(folder: Path, tokenizer_folder: Path, sizes: dict[str, list[int]], remote_code: bool) -> bool:
    """Whether all of the model's vectors were wrong. `sizes` are those of its saved tensors."""
    import torch

    from probesweep.models.building import from_config, read_config
    from probesweep.models.parts import keys_in_body
    from probesweep.models.tokenizer_loading import SPECIAL_TOKENS_OF_CLASS, load_tokenizer

    config = read_config(folder, remote_code)
    # These models' vectors depended on the lengths of the other texts in the same batch or an earlier one.
    if config.model_type == "bigbird_pegasus" or "longrope" in str(config.to_dict()):
        return True
    _, tokenizer_warnings = load_tokenizer(tokenizer_folder, str(tokenizer_folder), remote_code)
    if set(tokenizer_warnings) - {SPECIAL_TOKENS_OF_CLASS}:
        return True

    # Saved tensors that the config does not build were dropped silently.
    with torch.device("meta"):
        model = from_config(config, torch.float32, remote_code)
    prefix = f"{model.base_model_prefix}."
    saved = {key.removeprefix(prefix): math.prod(sizes[key]) for key in keys_in_body(model, sizes)}
    built = {key.removeprefix(prefix): value.numel() for key, value in model.state_dict().items()}
    # Parameters are counted and not matched by name, because transformers renames and joins some as it loads them.
    only_saved = sum(saved[key] for key in saved.keys() - built.keys())
    only_built = sum(built[key] for key in keys_in_body(model, built.keys() - saved.keys()))
    return only_saved > only_built


def _cls_is_elsewhere(tokenizer_folder: Path, remote_code: bool) -> bool:
    """Whether the CLS token is not the first token, which is the one that `pooling: cls` used to take."""
    from probesweep.models.tokenizer_loading import load_tokenizer

    tokenizer, _ = load_tokenizer(tokenizer_folder, str(tokenizer_folder), remote_code)
    added = tokenizer("")["input_ids"]
    return tokenizer.cls_token_id in added[1:] and tokenizer.cls_token_id not in (added[0], tokenizer.sep_token_id)
