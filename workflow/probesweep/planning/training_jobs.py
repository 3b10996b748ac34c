"""The jobs that make a trained model: `fetch` for Hub files, `tokenize` for its text, and `train`."""

import os
from collections.abc import Callable
from functools import cache, partial

from probesweep.planning import costs
from probesweep.store.graph import Job
from probesweep.store.jobs import FetchJob, JobSpec, TokenizeJob, TrainJob
from probesweep.store.layout import slug
from probesweep.store.recipes import Training, is_stored
from probesweep.store.resolved import ResolvedStudy

TEXT_BYTES_PER_SECOND = costs.MB // 2
# Assumed and not measured: a GPU's gain from bfloat16, and the least that a layer's pass takes there.
BFLOAT16_GAIN, LAYER_SECONDS = 8, 0.003
# Weights, gradients and Adam's two moments, and a copy while they are saved.
BYTES_A_PARAMETER = 32
# A layer keeps about this many numbers for each token and unit of width, until the backward pass.
ACTIVATIONS = 24


def _vocabulary(training: Training) -> int:
    return training.corpus.vocabulary if training.corpus else 0


def _parameters(training: Training) -> int:
    recipe = training.recipe
    return 12 * recipe.layers * recipe.width**2 + _vocabulary(training) * recipe.width


def _flops(training: Training) -> float:
    recipe, teacher = training.recipe, training.teacher
    steps_taught = recipe.last_step - recipe.steps_before_distilling
    teaching = 2 * teacher.encoder.shape.parameters * steps_taught if teacher else 0
    return recipe.tokens_per_step * (6 * _parameters(training) * recipe.last_step + teaching)


def _seconds(training: Training) -> float:
    recipe, flops = training.recipe, _flops(training)
    if not recipe.text or os.environ.get("PROBESWEEP_DEVICE") == "cpu":
        return flops / costs.CPU_FLOPS / recipe.threads
    rate = costs.GPU_FLOPS * (BFLOAT16_GAIN if recipe.precision == "bfloat16" else 1)
    return max(flops / rate, LAYER_SECONDS * recipe.layers * recipe.accumulate * recipe.last_step)


def _mem_mb(training: Training) -> int:
    """Enough for the CPU, which also holds what a GPU would."""
    recipe, teacher = training.recipe, training.teacher.encoder.shape.parameters if training.teacher else 0
    a_token = 4 * (ACTIVATIONS * recipe.layers * recipe.width + 3 * _vocabulary(training))
    size = (
        BYTES_A_PARAMETER * _parameters(training) + 6 * teacher + a_token * recipe.tokens_per_step // recipe.accumulate
    )
    return costs.SNAKEMAKE_MB + costs.EXTRACT_MB + size // costs.MB


class TrainingJobs:
    def __init__(
        self, resolved: ResolvedStudy, run: str, data: list[str], add: Callable[[Job, Callable[[], JobSpec]], str]
    ) -> None:
        """`add` puts a job in the plan and gives its output. Every job waits for `data`."""
        self.resolved, self.store, self._run, self._data, self._add = resolved, resolved.store, run, data, add
        self._outputs: dict[str, list[str]] = {}
        self.flops, self.disk_bytes = 0.0, 0

    def outputs(self, model: str) -> list[str]:
        """Of the job that trains the model: none if the store holds it whole."""
        training = self.resolved.trainings[model]
        if training.key not in self._outputs:
            self._outputs[training.key] = [] if is_stored(self.store, training.key) else [self._train(training)]
        return self._outputs[training.key]

    def _job(self, rule: str, training: Training, **inputs: list[str]) -> Job:
        return Job(rule, self._run, slug(training.model), {"tasks": self._data, **inputs})

    def _train(self, training: Training) -> str:
        teacher = training.teacher
        taught = self.outputs(teacher.model) if teacher and teacher.encoder.weights.kind == "trained" else []
        fetch = cache(partial(self._fetch, training))
        fetched = fetch() if teacher and any(origin.kind == "hub" for origin in teacher.encoder.origins) else []
        job = self._job("train", training, corpus=self._tokenize(training, fetch), teacher=[*taught, *fetched])
        job.threads, job.seconds, job.mem_mb = training.recipe.threads, _seconds(training), _mem_mb(training)
        self.flops += _flops(training)
        self.disk_bytes += 4 * _parameters(training) * len(training.recipe.save_steps)
        return self._add(job, partial(TrainJob, store=self.store, training=training))

    def _fetch(self, training: Training) -> list[str]:
        if not training.corpus or not any(origin.kind == "hub" for origin in training.origins):
            return []
        own = next(c for c in self.resolved.checkpoints if c.model == training.model)
        own = own.model_copy(update={"encoder": own.encoder.changed(tokenizer=training.corpus.tokenizer)})
        spec = partial(FetchJob, store=self.store, checkpoints=[own, *filter(None, [training.teacher])])
        return [self._add(self._job("fetch", training), spec)]

    def _tokenize(self, training: Training, fetch: Callable[[], list[str]]) -> list[str]:
        if not (corpus := training.corpus):
            return []
        if corpus.key not in self._outputs:
            self._outputs[corpus.key] = []
            if not is_stored(self.store, corpus.key):
                job = self._job("tokenize", training, tokenizer=fetch())
                size = sum(file.path.stat().st_size for file in corpus.text.files)
                self.disk_bytes += size
                # Training a tokenizer holds each different word, and those grow slowly with the text.
                job.seconds, job.mem_mb = size / TEXT_BYTES_PER_SECOND, costs.EXTRACT_MB + size // costs.MB
                self._outputs[corpus.key] = [self._add(job, partial(TokenizeJob, store=self.store, corpus=corpus))]
        return self._outputs[corpus.key]
