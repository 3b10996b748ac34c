"""From a model entry to its checkpoints, each with the fingerprint of its vectors."""

from dataclasses import asdict
from pathlib import Path

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, file_sha256, fingerprint
from probesweep.models.files import read_architecture, read_shape
from probesweep.models.shape import Shape
from probesweep.planning.origins import Origins, hub_key
from probesweep.planning.pins import Pins
from probesweep.planning.suites import Member, members
from probesweep.store.checkpoints import Checkpoint, Encoder, Origin
from probesweep.store.layout import Store
from probesweep.store.study import Study
from probesweep.study.models import Layers, ModelSpec
from probesweep.tasks.grammar import GRAMMAR_FILE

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


class _Resolver:
    def __init__(self, spec: ModelSpec, study: Study, store: Store, study_folder: Path, pins: Pins) -> None:
        self.spec, self.study, self.pins = spec, study, pins
        self.origins = Origins(store, study_folder, pins, spec.trust_remote_code)
        trained = None
        if spec.train:
            recipe = spec.train.model_dump(mode="json")
            trained = store.trained(fingerprint(STAGE_VERSIONS["train"], recipe, file_sha256(GRAMMAR_FILE)))
        self.members = members(spec, study_folder, trained)
        on_hub = [member for member in self.members if member.folder is None]
        self.hub_shape = self.origins.hub_shape(on_hub) if on_hub else None

    def _files(self, member: Member) -> tuple[Origin, Origin | None, Shape]:
        if member.folder is None:
            assert self.hub_shape
            weights, shape = self.origins.hub(member.source, member.revision or "", "model"), self.hub_shape
        elif recipe := self.spec.train:
            key = fingerprint(member.folder.parent.name, member.step)
            weights = Origin(kind="trained", part="model", key=key, source="", folder=member.folder, recipe=recipe)
            parent = {"part": "tokenizer", "key": member.folder.parent.name, "folder": member.folder.parent}
            return (
                weights,
                weights.model_copy(update=parent),
                Shape(recipe.layers, recipe.width, 0, causal=True),
            )
        else:
            weights, shape = (
                self.origins.local(member.source, member.folder, "model"),
                read_shape(member.folder),
            )
        return weights, self.origins.tokenizer(self.spec.tokenizer, member), shape

    def _encoder(
        self, identity: object, weights: Origin, tokenizer: Origin | None, shape: Shape, untrained: bool
    ) -> Encoder:
        spec, pooling = self.spec, self.spec.pooling or self.study.pooling
        if pooling == "cls" and shape.causal:
            raise ProbesweepError(
                "`pooling: cls` makes no sense for a causal model: its first token sees nothing of the text. "
                "Use `last` or `mean`."
            )
        return Encoder(
            identity=identity,
            weights=weights,
            tokenizer=tokenizer,
            shape=shape,
            dtype=spec.dtype,
            pooling=pooling,
            max_length=spec.max_length,
            untrained=untrained,
            remote_code=spec.trust_remote_code,
            tf32=self.study.tf32,
            batch_tokens=self.study.batch_tokens,
            chat_template=spec.chat_template,
        )

    def checkpoint(self, member: Member) -> Checkpoint:
        weights, tokenizer, shape = self._files(member)
        pinned = self.pins.weights.get((self.spec.name, member.name))
        if pinned and weights.weights_sha256 not in (None, pinned):
            raise ProbesweepError(
                f"The weights in {member.folder} are not the pinned ones. Restore them, or drop `pin`."
            )
        pinned_files = self.pins.local_files.get((self.spec.name, member.name), {})
        for origin in (weights, tokenizer):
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
            layers=_layers(self.spec.layers or self.study.layers, shape),
            encoder=self._encoder(weights.key, weights, tokenizer, shape, untrained=False),
            family=self.spec.family,
            pinned_weights=pinned,
            allow_identical_weights=self.spec.allow_identical_weights,
        )

    def untrained(self, like: Checkpoint) -> Checkpoint:
        """Its fingerprint names the architecture and not `like`, so adding a checkpoint does not rerun it."""
        weights, tokenizer, shape = like.encoder.weights, like.encoder.tokenizer, like.encoder.shape
        architecture: object
        if weights.kind == "hub":
            source, revision = weights.source, weights.revision or ""
            architecture = [self.spec.source, asdict(shape)]
            # The steps of a run share one architecture. Other branches and commits need not.
            if weights.key != hub_key(source, revision, "model", self.spec.trust_remote_code):
                architecture.append(weights.commit)
            elif like.step is None and revision != "main":
                architecture.append(revision)
            weights = self.origins.hub(source, revision, "tokenizer")
        elif weights.kind == "local":
            architecture = read_architecture(weights.folder)
        else:
            architecture = weights.folder.parent.name
        encoder = self._encoder([UNTRAINED, architecture], weights, tokenizer, shape, untrained=True)
        return Checkpoint(
            model=like.model,
            name=UNTRAINED,
            step=None,
            tokens=None,
            layers=like.layers,
            encoder=encoder,
            family=like.family,
        )


def resolve_model(spec: ModelSpec, study: Study, store: Store, study_folder: Path, pins: Pins) -> list[Checkpoint]:
    try:
        resolver = _Resolver(spec, study, store, study_folder, pins)
        checkpoints = [resolver.checkpoint(member) for member in resolver.members]
        if UNTRAINED in study.controls:
            checkpoints.append(resolver.untrained(checkpoints[-1]))
    except ProbesweepError as error:
        raise ProbesweepError(f"model '{spec.name}': {error}") from error
    return checkpoints
