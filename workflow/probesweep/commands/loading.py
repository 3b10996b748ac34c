"""Loading a planned checkpoint, and recording what its files really are."""

from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.files import TOKENIZER, local_hashes, matching, read_architecture, weight_hashes, weights_sha256
from probesweep.models.loading import LoadedModel, load_model
from probesweep.store.checkpoints import Encoder
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock


def _without_weights(hashes: dict[str, str]) -> dict[str, str]:
    weights = weight_hashes(hashes)
    return {name: digest for name, digest in hashes.items() if name not in weights}


def identify(encoder: Encoder, store: Store) -> dict[str, Any]:
    """What the files really are, as against what the plan calls them."""
    found = {}
    for origin in encoder.origins:
        lock = read_lock(store.lock(origin.key)) if origin.kind == "hub" else None
        if origin.kind == "hub" and not lock:
            raise ProbesweepError(f"{store.lock(origin.key)} is missing or damaged. Run again to remake it.")
        hashes = lock.hashes if lock else local_hashes(origin.folder, origin.part, encoder.remote_code, store.hashes)
        if origin.kind == "local" and fingerprint(hashes) != origin.key:
            raise ProbesweepError(
                f"{origin.folder} changed after this run was launched. Run again to use it as it is now."
            )
        found[origin.key] = Lock(origin.source, lock.commit if lock else None, hashes)
    weights, tokenizer = found[encoder.weights.key], found[(encoder.tokenizer or encoder.weights).key]
    content = fingerprint([found[origin.key].hashes for origin in encoder.origins if origin.part != "code"])
    if encoder.untrained:
        words = {name: tokenizer.hashes[name] for name in matching(tokenizer.hashes, TOKENIZER)}
        content = fingerprint("untrained", read_architecture(encoder.weights.folder), words)
    others = [
        {
            "part": "base" if origin.part == "model" else origin.part,
            "source": origin.source,
            "revision": origin.revision,
            "commit": found[origin.key].commit,
            "weights_sha256": weights_sha256(found[origin.key].hashes),
        }
        for origin in (encoder.base, encoder.code)
        if origin
    ]
    return {
        "content": content,
        "setup": fingerprint([_without_weights(lock.hashes) for lock in found.values()]),
        "weights_sha256": None if encoder.untrained else weights_sha256(weights.hashes),
        "commit": weights.commit,
        "tokenizer_commit": tokenizer.commit,
        "other_files": others,
    }


def load(encoder: Encoder, with_head: bool = False) -> LoadedModel:
    loaded = load_model(
        (encoder.base or encoder.weights).folder,
        encoder.tokenizer.folder if encoder.tokenizer else None,
        adapter=encoder.weights.folder if encoder.base else None,
        code=encoder.code.folder if encoder.code else None,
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
