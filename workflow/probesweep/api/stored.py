"""The vectors that a study has stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from probesweep.api.embed import Layer, layer_numbers
from probesweep.errors import ProbesweepError, suggestion

T = TypeVar("T")


def _named(kind: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise ProbesweepError(f"The study has no {kind} '{name}'. {suggestion(name, known)}")
    return known[name]


def read_vectors(
    study: str | Path,
    model: str,
    task: str,
    *,
    checkpoint: str | int | None = None,
    layers: Sequence[Layer] | Layer | Literal["all"] = "all",
) -> dict[str, Any]:
    """What the probes of a study file were given. Call it in the working folder in which the study ran.

    `vectors` is layers x rows x width; `labels`, `groups` and `texts` have an item for each row, and `layers` for
    each layer. `checkpoint` is a name or a step, and by default the model's last.
    """
    import numpy as np

    from probesweep.probes.layer_inputs import LayerInputs
    from probesweep.resolve.resolver import resolve_file
    from probesweep.store.embeddings import Embeddings
    from probesweep.store.layout import StoreListing
    from probesweep.store.task_rows import read_rows

    resolved = resolve_file(Path(study))
    chosen = _named("task", task, {own.name: own for own in resolved.tasks})
    _named("model", model, {own.name: own for own in resolved.study.models})
    run = [c for c in resolved.checkpoints if c.model == model]
    if checkpoint is None:
        found = next(c for c in reversed(run) if not c.encoder.untrained)
    else:
        by_step = {str(c.step): c for c in run if c.step is not None}
        found = _named(f"checkpoint of {model} called", str(checkpoint), by_step | {c.name: c for c in run})
    vectors = resolved.vectors(found)[resolved.tasks.index(chosen)]
    files = vectors.find(StoreListing(resolved.store))
    if not files:
        raise ProbesweepError(
            f"{resolved.store.root} has no vectors of {found} for '{task}'. Run the study with `keep_embeddings: true`"
            ", and with `--forcerun extract` if its cells are there already."
        )
    every = range(found.encoder.shape.n_layers + 1)
    numbers = [every[number] for number in layer_numbers(layers, every[-1]) or every]
    rows = chosen.rows or read_rows(resolved.store.task(chosen.fingerprint))
    inputs = LayerInputs(rows, Embeddings(files[0]).layer)
    # Of an arc, the dependent.
    examples = [rows.picks[row][-1] if rows.picks else row for row in inputs.kept]
    return {
        "vectors": np.stack([inputs.vectors(number) for number in numbers]),
        "layers": numbers,
        "labels": inputs.label_names(rows.classes),
        "groups": np.array(rows.groups)[inputs.kept],
        "texts": list(map(rows.examples.span_text if rows.spans else rows.texts.__getitem__, examples)),
    }
