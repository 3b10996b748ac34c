"""Loading a planned checkpoint, and recording what its files really are."""

from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.files import TOKENIZER, local_hashes, matching, read_architecture, weights_sha256
from probesweep.models.loading import LoadedModel, load_model
from probesweep.store.checkpoints import Encoder
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock


def identify(encoder: Encoder, store: Store) -> dict[str, Any]:
    """What the files really are, as against what the plan calls them."""
    hashes, commits = [], []
    for origin in encoder.origins:
        lock = read_lock(store.lock(origin.key)) if origin.kind == "hub" else None
        if origin.kind == "hub" and not lock:
            raise ProbesweepError(f"{store.lock(origin.key)} is missing or damaged. Run again to remake it.")
        hashes.append(
            lock.hashes if lock else local_hashes(origin.folder, origin.part, encoder.remote_code, store.hashes)
        )
        commits.append(lock.commit if lock else None)
        if origin.kind == "local" and fingerprint(hashes[-1]) != origin.key:
            raise ProbesweepError(
                f"{origin.folder} changed after this run was launched. Run again to use it as it is now."
            )
    content = fingerprint(hashes)
    if encoder.untrained:
        tokenizer = {name: hashes[-1][name] for name in matching(hashes[-1], TOKENIZER)}
        content = fingerprint("untrained", read_architecture(encoder.weights.folder), tokenizer)
    return {
        "content": content,
        "weights_sha256": None if encoder.untrained else weights_sha256(hashes[0]),
        "commit": commits[0],
        "tokenizer_commit": commits[-1],
    }


def load(encoder: Encoder, with_head: bool = False) -> LoadedModel:
    loaded = load_model(
        encoder.weights.folder,
        encoder.tokenizer.folder if encoder.tokenizer else None,
        dtype=encoder.dtype,
        untrained=encoder.untrained,
        max_length=encoder.max_length,
        remote_code=encoder.remote_code,
        chat_template=encoder.chat_template,
        with_head=with_head,
    )
    found, planned = loaded.shape, encoder.shape
    if (found.n_layers, found.width) != (planned.n_layers, planned.width):
        raise ProbesweepError(
            f"It has {found.n_layers} layers of width {found.width}, but {planned.n_layers} of width {planned.width} "
            "were planned. Run again. If this stays, the model's checkpoints differ in shape: list them as two models."
        )
    return loaded
