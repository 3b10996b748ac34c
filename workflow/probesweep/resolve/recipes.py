"""From a model's `train` key to its text, tokenizer and teacher, and the fingerprint of its run."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from probesweep.errors import ProbesweepError
from probesweep.fingerprint import file_sha256, fingerprint
from probesweep.models.checkpoint import Checkpoint, Origin
from probesweep.models.files import has_tokenizer, require_vocabulary
from probesweep.products.downloads import download_small_files
from probesweep.products.tokenized_corpus import TokenizedCorpus
from probesweep.products.trained_model import TrainedModel
from probesweep.resolve.checkpoints import resolve_model
from probesweep.resolve.origins import OriginFinder
from probesweep.resolve.pins import Pins
from probesweep.resolve.study_file import Study
from probesweep.resolve.training_text import cached_in_store, resolve_text
from probesweep.store.layout import Store
from probesweep.study.model_specs import Checkpoints, ModelSpec, TrainingRecipe
from probesweep.tasks.grammar import GRAMMAR_FILE
from probesweep.training.runs import Corpus, TrainingRun

# A teacher is not probed, so it gets settings that any model accepts in place of the study's.
TEACHER_SETTINGS = {"layers": [0], "pooling": "mean"}


def _tokenizer_properties(origin: Origin, store: Store, remote_code: bool) -> dict[str, Any]:
    """The size, vocabulary and special tokens of a tokenizer in a folder or on the Hub."""

    def compute() -> dict[str, Any]:
        from probesweep.models.tokenizer_loading import load_tokenizer
        from probesweep.training.tokenization import tokenizer_properties

        with TemporaryDirectory() as scratch:
            folder = origin.folder
            if origin.kind == "hub" and not folder.is_dir():
                folder = Path(scratch)
                download_small_files(origin, store, remote_code, folder)
            try:
                return tokenizer_properties(load_tokenizer(folder, origin.source, remote_code)[0])
            except (OSError, ValueError, KeyError, ImportError) as error:
                raise ProbesweepError(f"Cannot load the tokenizer of {origin.source}: {error}") from error

    return cached_in_store(store, origin.key, compute)


class _RecipeResolver:
    def __init__(self, study: Study, store: Store, study_folder: Path, pins: Pins) -> None:
        self.study = study
        self.store = store
        self.study_folder = study_folder
        self.pins = pins
        self.specs = {spec.name: spec for spec in study.models}
        self.runs: dict[str, TrainingRun] = {}

    def add(self, spec: ModelSpec, students: tuple[str, ...] = ()) -> None:
        """Resolve a model's recipe, after its teacher's. `students` are the models that are waiting for this one."""
        recipe = spec.train
        if not recipe or spec.name in self.runs:
            return
        if spec.name in students:
            cycle = [*students[students.index(spec.name) :], spec.name]
            chain = " learns from ".join(f"'{name}'" for name in cycle)
            raise ProbesweepError(f"{chain}, so none can be trained first. Choose another `teacher`.")
        if recipe.teacher in self.specs:
            self.add(self.specs[recipe.teacher], (*students, spec.name))
        try:
            corpus = self._corpus(spec, recipe) if recipe.text else None
            teacher = self._teacher(recipe, corpus) if corpus and recipe.teacher else None
        except ProbesweepError as error:
            raise ProbesweepError(f"model '{spec.name}': {error}") from error
        # A recipe without `text` trains on the built-in grammar.
        inputs = [corpus.key if corpus else file_sha256(GRAMMAR_FILE)]
        if teacher:
            inputs += [teacher.encoder.identity, teacher.encoder.dtype]
        self.runs[spec.name] = TrainingRun(
            key=fingerprint(TrainedModel.version, recipe.settings(), *inputs),
            model=spec.name,
            recipe=recipe,
            corpus=corpus,
            teacher=teacher,
            teacher_run=self.runs.get(recipe.teacher or ""),
        )

    def _corpus(self, spec: ModelSpec, recipe: TrainingRecipe) -> Corpus:
        text = resolve_text(recipe, self.store, self.study_folder)
        remote_code = spec.trust_remote_code
        tokenizer = self._given_tokenizer(spec.tokenizer, recipe, remote_code) if spec.tokenizer else None
        vocabulary = [recipe.vocabulary, "joiners"] if text.has_joiners else recipe.vocabulary
        key = fingerprint("corpus", TokenizedCorpus.version, text.identity, tokenizer.key if tokenizer else vocabulary)
        size = _tokenizer_properties(tokenizer, self.store, remote_code)["size"] if tokenizer else recipe.vocabulary
        return Corpus(key=key, text=text, tokenizer=tokenizer, vocabulary=size, remote_code=remote_code)

    def _given_tokenizer(self, written: str, recipe: TrainingRecipe, remote_code: bool) -> Origin:
        finder = OriginFinder(self.store, self.study_folder, self.pins, remote_code)
        location = finder.location(written)
        if location.folder:
            if not has_tokenizer(location.folder):
                raise ProbesweepError(f"There is no tokenizer in {location.folder}.")
            require_vocabulary(location.folder)
        origin = finder.origin(location, "tokenizer")
        properties = _tokenizer_properties(origin, self.store, remote_code)
        if not properties["has_offsets"]:
            raise ProbesweepError(f"The tokenizer {written} cannot tell where its tokens stand. Give a tokenizer.json.")
        if recipe.objective != "causal" and not properties["has_mask"]:
            raise ProbesweepError(f"`{recipe.objective}` needs a mask token, and the tokenizer {written} has none.")
        if recipe.objective in ("mlm_nsp", "mlm_sop") and not properties["has_cls"]:
            raise ProbesweepError(
                f"`{recipe.objective}` reads a token such as [CLS] before a pair of sentences, and the tokenizer "
                f"{written} puts none there."
            )
        return origin

    def _teacher(self, recipe: TrainingRecipe, corpus: Corpus) -> Checkpoint:
        """The last checkpoint of the teacher, which is a model of the study, a folder or a Hub id."""
        name = recipe.teacher or ""
        spec = self.specs.get(name)
        if spec is None:
            source, _, revision = name.partition("@")
            branch = Checkpoints(revision=revision) if revision else None
            spec = ModelSpec(name=name[-200:], source=source, checkpoints=branch, trust_remote_code=corpus.remote_code)
        spec = spec.model_copy(update=TEACHER_SETTINGS)
        training = self.runs.get(name)
        if training:
            # A trained teacher is taken at its last step, whichever steps are probed.
            spec = spec.model_copy(update={"checkpoints": None})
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
        self._require_same_vocabulary(corpus, teacher, training.corpus if training else None)
        # A teacher's download is kept, where others are deleted once they are probed.
        kept = {}
        for field, origin in teacher.encoder:
            if isinstance(origin, Origin) and origin.kind == "hub":
                kept[field] = origin.model_copy(update={"folder": self.store.weights(origin.key, keep=True)})
        return teacher.model_copy(update={"encoder": teacher.encoder.changed(**kept)})

    def _require_same_vocabulary(self, corpus: Corpus, teacher: Checkpoint, teacher_corpus: Corpus | None) -> None:
        if teacher_corpus and teacher_corpus.key == corpus.key:
            return
        encoder = teacher.encoder
        tokenizer = teacher_corpus.tokenizer if teacher_corpus else encoder.tokenizer or encoder.weights
        if corpus.tokenizer and tokenizer:
            of_student = _tokenizer_properties(corpus.tokenizer, self.store, corpus.remote_code)
            of_teacher = _tokenizer_properties(tokenizer, self.store, encoder.remote_code)
            if of_student["vocabulary"] == of_teacher["vocabulary"]:
                return
        hint = "Give both the same `text`, `held_out`, `held_out_from` and `vocabulary`, or the same `tokenizer`."
        if tokenizer:
            source = tokenizer.folder if tokenizer.kind == "local" else tokenizer.source
            hint = f"Give the student `tokenizer: {source}`."
        raise ProbesweepError(f"Its teacher '{teacher.model}' has another vocabulary. {hint}")


def resolve_recipes(study: Study, store: Store, study_folder: Path, pins: Pins) -> dict[str, TrainingRun]:
    """The training run of each model that has a `train` key, by the model's name."""
    resolver = _RecipeResolver(study, store, study_folder, pins)
    for spec in study.models:
        resolver.add(spec)
    return resolver.runs
