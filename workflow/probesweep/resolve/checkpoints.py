"""From a model entry to its checkpoints, each with the fingerprint of its vectors."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.checkpoint import Checkpoint, Encoder, Origin
from probesweep.models.files import (
    has_tokenizer,
    local_hashes,
    read_architecture,
    require_chat_template,
    require_vocabulary,
)
from probesweep.models.metadata import START_TOKEN_NEEDS_CAUSAL, ModelMetadata
from probesweep.models.shape import PYTHIA, Shape
from probesweep.models.tensors import check_saved, digests, saved_parameters, saved_sizes
from probesweep.products.vectors import Vectors
from probesweep.resolve.checkpoint_lists import UNTRAINED, ListedCheckpoint, list_checkpoints
from probesweep.resolve.format_1_audit import Format1Audit
from probesweep.resolve.input_audit import InputAudit
from probesweep.resolve.origins import OriginFinder, hub_key
from probesweep.resolve.pins import Pins
from probesweep.resolve.study_file import Study
from probesweep.resolve.training_text import cached_in_store
from probesweep.store.identical_weights import find_identical_weights
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock, write_lock
from probesweep.study.model_specs import PYTHIA_STEPS, Layers, ModelSpec, TrainingRecipe
from probesweep.training.runs import TrainingRun


def _layers(requested: Layers, shape: Shape) -> list[int]:
    if requested == "all":
        return list(range(shape.n_layers + 1))
    layers = sorted({shape.n_layers if layer == "last" else layer for layer in requested})
    if layers[-1] > shape.n_layers:
        raise ProbesweepError(
            f"`layers` asks for layer {layers[-1]}, but the model has layers 0 to {shape.n_layers}. "
            "Use `last`, or give this model its own `layers`."
        )
    return layers


@dataclass(frozen=True)
class CheckpointFiles:
    weights: Origin
    tokenizer: Origin | None  # None if it comes with the weights
    shape: Shape
    base: Origin | None = None
    code: Origin | None = None
    ignore_adapter: bool = False
    warnings: tuple[str, ...] = ()
    parameters: int | None = None


def _trained_files(recipe: TrainingRecipe, folder: Path, step: int | None) -> CheckpointFiles:
    """The files that a `train` job will write. The name of the run's folder is the recipe's fingerprint."""
    run = folder.parent
    weights = Origin(kind="trained", part="model", key=fingerprint(run.name, step), source="", folder=folder)
    tokenizer = Origin(kind="trained", part="tokenizer", key=run.name, source="", folder=run)
    vocabulary = recipe.vocabulary if recipe.text else 0
    shape = Shape(recipe.layers, recipe.width, vocabulary, recipe.objective == "causal")
    return CheckpointFiles(weights, tokenizer, shape)


class ModelResolver:
    """Resolves the checkpoints of one model entry, and looks up only once what they have in common."""

    def __init__(self, spec: ModelSpec, study: Study, finder: OriginFinder, listed: list[ListedCheckpoint]) -> None:
        self.spec = spec
        self.study = study
        self.finder = finder
        on_hub = [checkpoint for checkpoint in listed if checkpoint.folder is None]
        self.hub_metadata = finder.metadata(on_hub) if on_hub else None
        self.audits = (Format1Audit(finder.store), InputAudit(finder.store))
        self.named_tokenizer = self._first_tokenizer([finder.location(spec.tokenizer)]) if spec.tokenizer else None
        self.find_base = cache(self._find_base)

    def _first_tokenizer(self, locations: list[ListedCheckpoint]) -> Origin:
        for location in locations:
            if location.folder:
                if not has_tokenizer(location.folder):
                    continue
                require_vocabulary(location.folder)
                if self.spec.chat_template:
                    require_chat_template(location.folder)
            return self.finder.origin(location, "chat_tokenizer" if self.spec.chat_template else "tokenizer")
        raise ProbesweepError(
            f"There is no tokenizer in {' or '.join(str(location.folder) for location in locations)}. "
            "Set the model's `tokenizer` to a Hub id or a folder."
        )

    def _tokenizer(
        self, listed: ListedCheckpoint, metadata: ModelMetadata, base: ListedCheckpoint | None
    ) -> Origin | None:
        """The tokenizer that the study names. Otherwise the checkpoint's own, its run's, or its base model's."""
        if self.named_tokenizer:
            return self.named_tokenizer
        if not (listed.folder or base or self.spec.chat_template):
            return None  # It is downloaded with the weights.
        models = [listed] if listed.folder or metadata.has_tokenizer else []
        if base:
            models.append(base)
        locations = []
        for model in models:
            locations.append(model)
            if model.folder:
                locations.append(replace(model, folder=model.run or model.folder.parent))
        return self._first_tokenizer(locations or [listed])

    def _check_start_token(self, metadata: ModelMetadata, tokenizer: Origin | None) -> None:
        """Refuse what is known without a download and without running the model's code. Extraction checks the rest."""
        if metadata.masked:
            raise ProbesweepError(START_TOKEN_NEEDS_CAUSAL.format("this model"))
        if not tokenizer or tokenizer.kind != "local" or self.spec.trust_remote_code:
            return

        def check() -> dict[str, Any]:
            from probesweep.models.tokenizer_loading import load_tokenizer, require_start_token

            try:
                loaded, _ = load_tokenizer(tokenizer.folder, tokenizer.source, False)
            except (OSError, ValueError, KeyError, ImportError) as error:
                raise ProbesweepError(f"Cannot load the tokenizer of {tokenizer.source}: {error}") from error
            require_start_token(loaded, tokenizer.source)
            return {"has_start_token": True}

        # Importing transformers takes seconds, so only the first plan does it.
        cached_in_store(self.finder.store, ["start_token", tokenizer.key], check)

    def _find_base(self, name: str) -> tuple[ListedCheckpoint, ModelMetadata]:
        try:
            base = self.finder.location(name)
            return base, self.finder.metadata([base])
        except ProbesweepError as error:
            raise ProbesweepError(f"The adapter's base model: {error} `base` can name another.") from error

    def files(self, listed: ListedCheckpoint) -> CheckpointFiles:
        if self.spec.train and listed.folder:
            return _trained_files(self.spec.train, listed.folder, listed.step)
        metadata = self.hub_metadata if self.hub_metadata and not listed.folder else self.finder.metadata([listed])

        # For an adapter, the shape and the full weights are those of its base model.
        base = None
        full_metadata = metadata
        ignore_adapter = self.spec.base is False
        if base_name := metadata.base_to_use(self.spec.base, str(listed.folder or listed.source)):
            base, full_metadata = self.find_base(base_name)
            is_own_base = base.folder and listed.folder and base.folder.samefile(listed.folder)
            ignore_adapter = bool(self.spec.base or is_own_base)
            full_metadata.require_base(base_name, chosen=ignore_adapter)
        weights = self.finder.origin(listed, "adapter" if base else "model")
        if base and listed.folder:
            saved_sizes(listed.folder, "adapter")  # This raises if the adapter's file is damaged.
        full_folder = (base or listed).folder
        tokenizer = self._tokenizer(listed, metadata, base)
        if self.spec.start_token:
            self._check_start_token(full_metadata, tokenizer)
        assert full_metadata.shape
        return CheckpointFiles(
            weights=weights,
            tokenizer=tokenizer,
            shape=full_metadata.shape,
            base=self.finder.origin(base, "model") if base else None,
            code=self.finder.hub_origin(full_metadata.code, "main", "code") if full_metadata.code else None,
            ignore_adapter=ignore_adapter,
            warnings=tuple(check_saved(full_folder)) if full_folder else (),
            parameters=saved_parameters(full_folder) if full_folder else full_metadata.parameters,
        )

    def _encoder(self, identity: object, files: CheckpointFiles, untrained: bool) -> Encoder:
        spec = self.spec
        # Code from another repository is locked to a commit, and joins the fingerprint only if it uses another.
        if files.code and files.code.key != hub_key(files.code.source, "main", "code", True):
            identity = [identity, files.code.key]
        encoder = Encoder(
            version=Vectors.version,
            identity=identity,
            weights=files.weights,
            tokenizer=files.tokenizer,
            shape=files.shape,
            base=files.base,
            code=files.code,
            ignore_adapter=files.ignore_adapter,
            dtype=spec.dtype,
            pooling=spec.pooling or self.study.pooling,
            max_length=spec.max_length,
            untrained=untrained,
            remote_code=spec.trust_remote_code,
            tf32=self.study.tf32,
            batch_tokens=self.study.batch_tokens,
            chat_template=spec.chat_template,
            start_token=spec.start_token,
            saved_parameters=files.parameters,
            gpus=spec.gpus,
            max_memory=spec.max_memory,
        )
        for audit in self.audits:
            encoder = audit.corrected(encoder)
        return encoder

    def _check_pins(self, listed: ListedCheckpoint, files: CheckpointFiles) -> str | None:
        """Refuse local files that differ from the pinned run's. Return the pinned hash of the weights, if any."""
        pins = self.finder.pins
        pinned_weights = pins.weights.get((self.spec.name, listed.name))
        if pinned_weights and files.weights.weights_sha256 not in (None, pinned_weights):
            raise ProbesweepError(
                f"The weights in {listed.folder} are not the pinned ones. Restore them, or drop `pin`."
            )
        pinned_files = pins.local_files.get((self.spec.name, listed.name), {})
        for origin in (files.weights, files.tokenizer, files.base):
            if origin and origin.kind == "local" and pinned_files.get(origin.part, origin.key) != origin.key:
                raise ProbesweepError(
                    f"The {origin.part}'s files in {origin.folder} are not the pinned ones. "
                    "Restore them, or drop `pin`."
                )
        return pinned_weights

    def trained_encoder(self, files: CheckpointFiles) -> Encoder:
        identity = [files.weights.key, files.base.key] if files.base else files.weights.key
        return self._encoder(identity, files, untrained=False)

    def checkpoint(self, listed: ListedCheckpoint, files: CheckpointFiles, deleted: bool = False) -> Checkpoint:
        pinned_weights = self._check_pins(listed, files)
        weights = files.weights
        is_pythia = weights.kind == "hub" and PYTHIA.fullmatch(weights.source)
        return Checkpoint(
            model=self.spec.name,
            name=listed.name,
            step=listed.step,
            tokens=listed.tokens,
            layers=_layers(self.spec.layers or self.study.layers, files.shape),
            encoder=self.trained_encoder(files),
            family=self.spec.family,
            pinned_weights=pinned_weights,
            allow_identical_weights=self.spec.allow_identical_weights,
            last_step=PYTHIA_STEPS[-1] if is_pythia else None,
            warnings=(*files.warnings, *dict.fromkeys(warning for audit in self.audits for warning in audit.warnings)),
            in_local_run=listed.run is not None,
            deleted=deleted,
        )

    def untrained_control(self, like: Checkpoint, remembered_config: object = None) -> Checkpoint:
        """The architecture of `like` with random weights.

        Its fingerprint is that of the architecture and not of `like`, so adding a checkpoint does not rerun it.
        """
        weights = like.encoder.base or like.encoder.weights
        shape = like.encoder.shape
        architecture: object
        if weights.kind == "hub":
            revision = weights.revision or ""
            architecture = [weights.source if like.encoder.base else self.spec.source, asdict(shape)]
            # The steps of a run share one architecture. Other branches and commits need not.
            if weights.key != hub_key(weights.source, revision, "model", self.spec.trust_remote_code):
                architecture.append(weights.commit)
            elif (like.step is None or like.encoder.base) and revision != "main":
                architecture.append(revision)
            # The tokenizer's download includes config.json, and no weights are needed.
            weights = self.finder.hub_origin(weights.source, revision, "tokenizer")
        elif weights.kind == "local":
            architecture = remembered_config if like.deleted else read_architecture(weights.folder)
        else:
            architecture = weights.folder.parent.name
        files = CheckpointFiles(
            weights, like.encoder.tokenizer, shape, code=like.encoder.code, parameters=like.encoder.saved_parameters
        )
        return Checkpoint(
            model=like.model,
            name=UNTRAINED,
            step=None,
            tokens=None,
            layers=like.layers,
            encoder=self._encoder([UNTRAINED, architecture], files, untrained=True),
            family=like.family,
            in_local_run=like.in_local_run,
            deleted=like.deleted,
        )


def _lock_local_weights(checkpoints: list[Checkpoint], store: Store) -> None:
    """Store the digests of their tensors, by which equal weights are found in files that differ."""
    for checkpoint in checkpoints:
        weights = checkpoint.encoder.weights
        has_local_weights = weights.kind == "local" and not checkpoint.encoder.untrained
        if has_local_weights and not read_lock(store.lock(weights.key)) and not checkpoint.is_gone():
            hashes = local_hashes(weights.folder, weights.part, checkpoint.encoder.remote_code, store.hashes)
            lock = Lock(weights.source, None, hashes, *digests(weights.folder, weights.part))
            # A store that is read-only can still be planned.
            with suppress(OSError, ProbesweepError):
                write_lock(store.lock(weights.key), lock)


def _refuse_identical_local_weights(checkpoints: list[Checkpoint], store: Store) -> None:
    """Refuse steps of a local run that hold the same weights. Hub checkpoints are compared when they are downloaded."""
    steps = [c for c in checkpoints if c.encoder.weights.kind == "local" and c.step is not None]
    if len(steps) < 2:
        return
    _lock_local_weights(steps, store)
    for identical in find_identical_weights({c: c.encoder.weights.weights_sha256 for c in steps}, store):
        if identical.fatal:
            raise ProbesweepError(str(identical))


def compare_weights(spec: ModelSpec, checkpoints: list[Checkpoint], store: Store) -> None:
    _refuse_identical_local_weights(checkpoints, store)
    if spec.family:
        _lock_local_weights(checkpoints, store)


def resolve_model(
    spec: ModelSpec, study: Study, store: Store, study_folder: Path, pins: Pins, training: TrainingRun | None = None
) -> list[Checkpoint]:
    try:
        listed = list_checkpoints(spec, study_folder, store.trained(training.key) if training else None)
        resolver = ModelResolver(spec, study, OriginFinder(store, study_folder, pins, spec.trust_remote_code), listed)
        checkpoints = [resolver.checkpoint(checkpoint, resolver.files(checkpoint)) for checkpoint in listed]
        if UNTRAINED in study.controls:
            checkpoints.append(resolver.untrained_control(checkpoints[-1]))
    except ProbesweepError as error:
        raise ProbesweepError(f"model '{spec.name}': {error}") from error
    compare_weights(spec, checkpoints, store)
    return checkpoints
