"""From a model's `train` key to its text, tokenizer and teacher, and the fingerprint of its run."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import STAGE_VERSIONS, file_sha256, fingerprint
from probesweep.models.files import has_tokenizer, require_vocabulary
from probesweep.models.hub import Hub
from probesweep.planning.checkpoints import resolve_model
from probesweep.planning.origins import Origins
from probesweep.planning.pins import Pins
from probesweep.planning.texts import remembered, resolve_text
from probesweep.store.checkpoints import Checkpoint, Origin
from probesweep.store.layout import Store
from probesweep.store.locks import read_lock
from probesweep.store.recipes import Corpus, Training
from probesweep.store.study import Study
from probesweep.study.models import Checkpoints, ModelSpec
from probesweep.study.training import TrainingRecipe
from probesweep.tasks.grammar import GRAMMAR_FILE
from probesweep.training.text import VERSION

# A teacher is not probed as such, so the study's settings for probing must not refuse it.
UNPROBED = {"layers": [0], "pooling": "mean"}


def _traits(origin: Origin, store: Store, remote_code: bool) -> dict[str, Any]:
    """Of the tokenizer in a folder or on the Hub, where only its own small files are read."""

    def find() -> dict[str, Any]:
        from probesweep.models.tokenizer import load_tokenizer
        from probesweep.training.tokenizer import traits

        with TemporaryDirectory() as scratch:
            folder = origin.folder
            if origin.kind == "hub" and not folder.is_dir():
                hub, lock, folder = Hub(store.cache), read_lock(store.lock(origin.key)), Path(scratch)
                revision = (lock and lock.commit) or origin.commit or origin.revision or ""
                hub.download(origin.source, hub.listing(origin.source, revision), "tokenizer", remote_code, folder)
            try:
                return traits(load_tokenizer(folder, origin.source, remote_code)[0])
            except (OSError, ValueError, KeyError, ImportError) as error:
                raise ProbesweepError(f"Cannot load the tokenizer of {origin.source}: {error}") from error

    return remembered(store, origin.key, find)


class _Recipes:
    def __init__(self, study: Study, store: Store, study_folder: Path, pins: Pins) -> None:
        self.study, self.store, self.study_folder, self.pins = study, store, study_folder, pins
        self.specs = {spec.name: spec for spec in study.models}
        self.resolved: dict[str, Training] = {}

    def add(self, spec: ModelSpec, students: tuple[str, ...] = ()) -> None:
        """After its teacher. `students` are those that wait for it."""
        if not (recipe := spec.train) or spec.name in self.resolved:
            return
        if spec.name in students:
            circle = " learns from ".join(f"'{name}'" for name in (*students[students.index(spec.name) :], spec.name))
            raise ProbesweepError(f"{circle}, so none can be trained first. Choose another `teacher`.")
        if recipe.teacher in self.specs:
            self.add(self.specs[recipe.teacher], (*students, spec.name))
        try:
            corpus = self._corpus(spec, recipe) if recipe.text else None
            teacher = self._teacher(recipe, corpus) if corpus and recipe.teacher else None
        except ProbesweepError as error:
            raise ProbesweepError(f"model '{spec.name}': {error}") from error
        taught = [teacher.encoder.identity, teacher.encoder.dtype] if teacher else []
        data = [corpus.key, *taught] if corpus else [file_sha256(GRAMMAR_FILE)]
        key = fingerprint(STAGE_VERSIONS["train"], recipe.settings(), *data)
        self.resolved[spec.name] = Training(key=key, model=spec.name, recipe=recipe, corpus=corpus, teacher=teacher)

    def _corpus(self, spec: ModelSpec, recipe: TrainingRecipe) -> Corpus:
        text, code = resolve_text(recipe, self.store, self.study_folder), spec.trust_remote_code
        tokenizer = self._given_tokenizer(spec.tokenizer, recipe, code) if spec.tokenizer else None
        key = fingerprint("corpus", VERSION, text.identity, tokenizer.key if tokenizer else recipe.vocabulary)
        size = _traits(tokenizer, self.store, code)["size"] if tokenizer else recipe.vocabulary
        return Corpus(key=key, text=text, tokenizer=tokenizer, vocabulary=size, remote_code=code)

    def _given_tokenizer(self, written: str, recipe: TrainingRecipe, remote_code: bool) -> Origin:
        origins = Origins(self.store, self.study_folder, self.pins, remote_code)
        if (place := origins.named(written)).folder:
            if not has_tokenizer(place.folder):
                raise ProbesweepError(f"There is no tokenizer in {place.folder}.")
            require_vocabulary(place.folder)
        origin = origins.of(place, "tokenizer")
        traits = _traits(origin, self.store, remote_code)
        if not traits["has_offsets"]:
            raise ProbesweepError(f"The tokenizer {written} cannot tell where its tokens stand. Give a tokenizer.json.")
        if recipe.objective != "causal" and not traits["has_mask"]:
            raise ProbesweepError(f"`{recipe.objective}` needs a mask token, and the tokenizer {written} has none.")
        if recipe.objective in ("mlm_nsp", "mlm_sop") and not traits["has_cls"]:
            raise ProbesweepError(
                f"`{recipe.objective}` reads a token such as [CLS] before a pair of sentences, and the tokenizer "
                f"{written} puts none there."
            )
        return origin

    def _teacher(self, recipe: TrainingRecipe, corpus: Corpus) -> Checkpoint:
        """The last step of a trained model, or else the last checkpoint that its entry names."""
        name = recipe.teacher or ""
        source, _, revision = name.partition("@")
        checkpoint = Checkpoints(revision=revision) if revision else None
        spec = self.specs.get(name) or ModelSpec(
            name=name[-200:], source=source, checkpoints=checkpoint, trust_remote_code=corpus.remote_code
        )
        training = self.resolved.get(name)
        spec = spec.model_copy(update=UNPROBED | ({"checkpoints": None} if training else {}))
        try:
            checkpoints = resolve_model(spec, self.study, self.store, self.study_folder, self.pins, training)
        except ProbesweepError as error:
            others = "" if name in self.specs else f" The study's own models are {', '.join(self.specs)}."
            raise ProbesweepError(f"its teacher: {error}{others}") from error
        teacher = next(c for c in reversed(checkpoints) if not c.encoder.untrained)
        if teacher.encoder.shape.causal:
            raise ProbesweepError(f"Its teacher '{name}' is causal, and so cannot predict masked tokens.")
        if training and training.recipe.objective == "cmlm":
            raise ProbesweepError(f"Its teacher '{name}' has learnt to predict masked tokens only beside a neighbour.")
        if training and training.recipe.context < recipe.context:
            raise ProbesweepError(
                f"Its teacher '{name}' reads at most {training.recipe.context} tokens. Lower `context`."
            )
        self._require_one_vocabulary(corpus, teacher, training)
        # Downloads are otherwise deleted once probed.
        kept = {
            part: origin.model_copy(update={"folder": self.store.weights(origin.key, keep=True)})
            for part, origin in teacher.encoder
            if isinstance(origin, Origin) and origin.kind == "hub"
        }
        return teacher.model_copy(update={"encoder": teacher.encoder.changed(**kept)})

    def _require_one_vocabulary(self, corpus: Corpus, teacher: Checkpoint, training: Training | None) -> None:
        encoder, taught = teacher.encoder, training and training.corpus
        theirs = taught.tokenizer if taught else encoder.tokenizer or encoder.weights
        if taught and taught.key == corpus.key:
            return
        if corpus.tokenizer and theirs:
            ours = _traits(corpus.tokenizer, self.store, corpus.remote_code)
            if ours["vocabulary"] == _traits(theirs, self.store, encoder.remote_code)["vocabulary"]:
                return
        cure = "Give both the same `text`, `held_out`, `held_out_from` and `vocabulary`, or the same `tokenizer`."
        if theirs:
            cure = f"Give the student `tokenizer: {theirs.folder if theirs.kind == 'local' else theirs.source}`."
        raise ProbesweepError(f"Its teacher '{teacher.model}' has another vocabulary. {cure}")


def resolve_recipes(study: Study, store: Store, study_folder: Path, pins: Pins) -> dict[str, Training]:
    """By the model's name."""
    recipes = _Recipes(study, store, study_folder, pins)
    for spec in study.models:
        recipes.add(spec)
    return recipes.resolved
