"""From a model entry to its checkpoints, each with the fingerprint of its vectors."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import fingerprint
from probesweep.models.files import (
    has_tokenizer,
    local_hashes,
    read_architecture,
    require_chat_template,
    require_vocabulary,
)
from probesweep.models.known import PYTHIA
from probesweep.models.outline import Outline
from probesweep.models.shape import Shape
from probesweep.models.tensors import check_saved, digests, saved_sizes
from probesweep.planning.audit import Audit
from probesweep.planning.origins import Origins, hub_key
from probesweep.planning.pins import Pins
from probesweep.planning.suites import Member, members
from probesweep.store.checkpoints import Checkpoint, Encoder, Origin
from probesweep.store.identical import Sibling, find_twins
from probesweep.store.layout import Store
from probesweep.store.locks import Lock, read_lock, write_lock
from probesweep.store.recipes import Training
from probesweep.store.study import Study
from probesweep.study.models import PYTHIA_STEPS, Layers, ModelSpec

UNTRAINED = "untrained"


def _layers(asked: Layers, shape: Shape) -> list[int]:
    if asked == "all":
        return list(range(shape.n_layers + 1))
    layers = sorted({shape.n_layers if layer == "last" else layer for layer in asked})
    if layers[-1] > shape.n_layers:
        raise ProbesweepError(
            f"`layers` asks for layer {layers[-1]}, but the model has layers 0 to {shape.n_layers}. "
            "Use `last`, or give this model its own `layers`."
        )
    return layers


@dataclass(frozen=True)
class _Files:
    weights: Origin
    tokenizer: Origin | None
    shape: Shape
    base: Origin | None = None
    code: Origin | None = None
    ignore_adapter: bool = False
    warnings: tuple[str, ...] = ()


class _Resolver:
    def __init__(
        self, spec: ModelSpec, study: Study, store: Store, study_folder: Path, pins: Pins, trained: Path | None
    ) -> None:
        self.spec, self.study, self.pins = spec, study, pins
        self.origins = Origins(store, study_folder, pins, spec.trust_remote_code)
        self.members = members(spec, study_folder, trained)
        on_hub = [member for member in self.members if member.folder is None]
        self.hub_outline = self.origins.outline(on_hub) if on_hub else None
        self.audit = Audit(store)
        # A run's checkpoints share these.
        self._named_tokenizer = self._first_tokenizer([self.origins.named(spec.tokenizer)]) if spec.tokenizer else None
        self._base = cache(self._find_base)

    def _first_tokenizer(self, places: list[Member]) -> Origin:
        for place in places:
            if place.folder:
                if not has_tokenizer(place.folder):
                    continue
                require_vocabulary(place.folder)
                if self.spec.chat_template:
                    require_chat_template(place.folder)
            return self.origins.of(place, "chat_tokenizer" if self.spec.chat_template else "tokenizer")
        raise ProbesweepError(
            f"There is no tokenizer in {' or '.join(str(place.folder) for place in places)}. "
            "Set the model's `tokenizer` to a Hub id or a folder."
        )

    def _tokenizer(self, member: Member, outline: Outline, base: Member | None) -> Origin | None:
        """The one that the study names; or the checkpoint's own, its run's, or its base model's."""
        if self._named_tokenizer or not (member.folder or base or self.spec.chat_template):
            return self._named_tokenizer
        places = []
        for place in filter(None, (member if member.folder or outline.has_tokenizer else None, base)):
            places += [place, replace(place, folder=place.folder.parent)] if place.folder else [place]
        return self._first_tokenizer(places or [member])

    def _find_base(self, named: str) -> tuple[Member, Outline]:
        try:
            base = self.origins.named(named)
            return base, self.origins.outline([base])
        except ProbesweepError as error:
            raise ProbesweepError(f"The adapter's base model: {error} `base` can name another.") from error

    def _trained_files(self, folder: Path, step: int | None) -> _Files:
        recipe = self.spec.train
        assert recipe
        key = fingerprint(folder.parent.name, step)
        weights = Origin(kind="trained", part="model", key=key, source="", folder=folder)
        parent = {"part": "tokenizer", "key": folder.parent.name, "folder": folder.parent}
        shape = Shape(
            recipe.layers, recipe.width, recipe.vocabulary if recipe.text else 0, recipe.objective == "causal"
        )
        return _Files(weights, weights.model_copy(update=parent), shape)

    def _files(self, member: Member) -> _Files:
        if self.spec.train and member.folder:
            return self._trained_files(member.folder, member.step)
        own = whole = self.origins.outline([member]) if member.folder or not self.hub_outline else self.hub_outline
        base, ignore_adapter = None, self.spec.base is False
        if named := own.base_to_use(self.spec.base, str(member.folder or member.source)):
            base, whole = self._base(named)
            is_itself = base.folder and member.folder and base.folder.samefile(member.folder)
            ignore_adapter = bool(self.spec.base or is_itself)
            whole.require_base(named, chosen=ignore_adapter)
        weights, full = self.origins.of(member, "adapter" if base else "model"), base or member
        if base and member.folder:
            saved_sizes(member.folder, "adapter")
        assert whole.shape
        return _Files(
            weights,
            self._tokenizer(member, own, base),
            whole.shape,
            self.origins.of(base, "model") if base else None,
            self.origins.hub(whole.code, "main", "code") if whole.code else None,
            ignore_adapter,
            tuple(check_saved(full.folder)) if full.folder else (),
        )

    def _encoder(self, identity: object, files: _Files, untrained: bool) -> Encoder:
        spec, pooling = self.spec, self.spec.pooling or self.study.pooling
        if pooling == "cls" and files.shape.causal:
            raise ProbesweepError(
                "`pooling: cls` makes no sense for a causal model: its first token sees nothing of the text. "
                "Use `last` or `mean`."
            )
        # Code from another repository is locked, so it renames the vectors only once it has moved.
        if files.code and files.code.key != hub_key(files.code.source, "main", "code", True):
            identity = [identity, files.code.key]
        encoder = Encoder(
            identity=identity,
            weights=files.weights,
            tokenizer=files.tokenizer,
            shape=files.shape,
            base=files.base,
            code=files.code,
            ignore_adapter=files.ignore_adapter,
            dtype=spec.dtype,
            pooling=pooling,
            max_length=spec.max_length,
            untrained=untrained,
            remote_code=spec.trust_remote_code,
            tf32=self.study.tf32,
            batch_tokens=self.study.batch_tokens,
            chat_template=spec.chat_template,
        )
        return self.audit.mended(encoder)

    def checkpoint(self, member: Member) -> Checkpoint:
        files = self._files(member)
        weights, base = files.weights, files.base
        pinned = self.pins.weights.get((self.spec.name, member.name))
        if pinned and weights.weights_sha256 not in (None, pinned):
            raise ProbesweepError(
                f"The weights in {member.folder} are not the pinned ones. Restore them, or drop `pin`."
            )
        pinned_files = self.pins.local_files.get((self.spec.name, member.name), {})
        for origin in (weights, files.tokenizer, base):
            if origin and origin.kind == "local" and pinned_files.get(origin.part, origin.key) != origin.key:
                raise ProbesweepError(
                    f"The {origin.part}'s files in {origin.folder} are not the pinned ones. "
                    "Restore them, or drop `pin`."
                )
        return Checkpoint(
            model=self.spec.name,
            name=member.name,
            step=member.step,
            tokens=member.tokens,
            layers=_layers(self.spec.layers or self.study.layers, files.shape),
            encoder=self._encoder([weights.key, base.key] if base else weights.key, files, untrained=False),
            family=self.spec.family,
            pinned_weights=pinned,
            allow_identical_weights=self.spec.allow_identical_weights,
            last_step=PYTHIA_STEPS[-1] if weights.kind == "hub" and PYTHIA.fullmatch(weights.source) else None,
            warnings=(*files.warnings, *self.audit.warnings),
        )

    def untrained(self, like: Checkpoint) -> Checkpoint:
        """Its fingerprint names the architecture and not `like`, so adding a checkpoint does not rerun it."""
        weights, shape = like.encoder.base or like.encoder.weights, like.encoder.shape
        architecture: object
        if weights.kind == "hub":
            source, revision = weights.source, weights.revision or ""
            architecture = [source if like.encoder.base else self.spec.source, asdict(shape)]
            # The steps of a run share one architecture. Other branches and commits need not.
            if weights.key != hub_key(source, revision, "model", self.spec.trust_remote_code):
                architecture.append(weights.commit)
            elif (like.step is None or like.encoder.base) and revision != "main":
                architecture.append(revision)
            weights = self.origins.hub(source, revision, "tokenizer")
        elif weights.kind == "local":
            architecture = read_architecture(weights.folder)
        else:
            architecture = weights.folder.parent.name
        files = _Files(weights, like.encoder.tokenizer, shape, code=like.encoder.code)
        encoder = self._encoder([UNTRAINED, architecture], files, untrained=True)
        return Checkpoint(
            model=like.model,
            name=UNTRAINED,
            step=None,
            tokens=None,
            layers=like.layers,
            encoder=encoder,
            family=like.family,
        )


def _refuse_local_twins(checkpoints: list[Checkpoint], store: Store) -> None:
    """Those on the Hub are compared as they are downloaded."""
    steps = [c for c in checkpoints if c.encoder.weights.kind == "local" and c.step is not None]
    for encoder in (c.encoder for c in steps if len(steps) > 1):
        weights = encoder.weights
        if not read_lock(store.lock(weights.key)):
            hashes = local_hashes(weights.folder, weights.part, encoder.remote_code, store.hashes)
            lock = Lock(weights.source, None, hashes, *digests(weights.folder, weights.part))
            with suppress(OSError, ProbesweepError):
                write_lock(store.lock(weights.key), lock)
    for twins in find_twins(((Sibling.of(c), c.encoder.weights.weights_sha256) for c in steps), store):
        if twins.fatal:
            raise ProbesweepError(str(twins))


def resolve_model(
    spec: ModelSpec, study: Study, store: Store, study_folder: Path, pins: Pins, training: Training | None = None
) -> list[Checkpoint]:
    try:
        resolver = _Resolver(spec, study, store, study_folder, pins, store.trained(training.key) if training else None)
        checkpoints = [resolver.checkpoint(member) for member in resolver.members]
        if UNTRAINED in study.controls:
            checkpoints.append(resolver.untrained(checkpoints[-1]))
    except ProbesweepError as error:
        raise ProbesweepError(f"model '{spec.name}': {error}") from error
    _refuse_local_twins(checkpoints, store)
    return checkpoints
