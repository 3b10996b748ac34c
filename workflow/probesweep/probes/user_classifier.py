"""The predictions of a user's own classifier or regressor, which has scikit-learn's interface."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from probesweep.errors import ProbesweepError
from probesweep.probes.chance_code import smoothed
from probesweep.probes.fitted import Fitted
from probesweep.probes.online_code import cut_points
from probesweep.probes.probe_input import Floats, Indices, ProbeInput, RandomStream, log_softmax
from probesweep.probes.user_probe import UserProbe

log = logging.getLogger(__name__)

# Many classifiers cannot be fitted to a handful of rows. A failure is therefore an error only in the last block, or
# once the rows already sent reach both this share of all rows and this number.
ENOUGH_SHARE = 0.1
ENOUGH_ROWS = 20
# The factors that are tried for turning a classifier's scores into logits.
SCALES = np.geomspace(1 / 16, 32, 19)


class _Outputs(NamedTuple):
    values: Floats  # rows x classes
    are_probabilities: bool  # otherwise they are scores on an unknown scale


def _predict(model: Any, x: Floats, classes: int) -> _Outputs:
    """The most informative outputs that the fitted model offers. Raises ValueError if they are malformed."""
    are_probabilities = hasattr(model, "predict_proba")
    if are_probabilities:
        values = np.asarray(model.predict_proba(x), np.float64)
        if not ((values >= 0).all() and np.allclose(values.sum(axis=-1), 1, atol=1e-3)):
            raise ValueError("`predict_proba` must give probabilities that sum to 1 for each row")
        values = values / values.sum(axis=-1, keepdims=True)
    elif hasattr(model, "decision_function"):
        values = np.asarray(model.decision_function(x), np.float64)
        # With two classes, scikit-learn gives only the score of the second.
        if values.ndim == 1:
            values = np.column_stack([-values, values]) / 2
    else:
        values = np.asarray(model.predict(x)).reshape(-1, 1) == np.arange(classes)
        if not values.any(axis=1).all():
            raise ValueError("`predict` must give labels, as a classifier does")
    if values.shape != (len(x), classes) or not np.isfinite(values).all():
        raise ValueError(f"expected finite values of shape {len(x), classes}, and got shape {values.shape}")
    return _Outputs(values, are_probabilities)


def _new_model(prototype: Any, data: ProbeInput) -> Any:
    """An unfitted copy. Any `random_state` that is unset is derived from the input's seed."""
    model = clone(prototype, safe=False)
    state = int(data.rng(RandomStream.WEIGHTS).integers(2**31))
    if hasattr(model, "get_params"):
        unset = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unset, state))
    elif getattr(model, "random_state", state) is None:
        model.random_state = state
    return model


@contextmanager
def _naming_the_probe(name: str, rows: Indices) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        problem = f"The probe '{name}' failed on {len(rows):,} rows ({type(error).__name__}: {error})."
        raise ProbesweepError(problem) from error


def fit_regressor(data: ProbeInput, probe: UserProbe, rows: Indices) -> Fitted:
    model = _new_model(probe.classifier(), data)
    with _naming_the_probe(probe.name, rows):
        model.fit(probe.inputs(data)[rows], data.labels[rows])

    def predict(x: Floats) -> Floats:
        with _naming_the_probe(probe.name, rows):
            values = np.asarray(model.predict(x), np.float64).reshape(len(x), 1)
            if not np.isfinite(values).all():
                raise ValueError("`predict` must give a finite number for each row")
        return values

    return Fitted(predict, probe.input_maps(data))


class ClassifierPredictor:
    def __init__(self, data: ProbeInput, probe: UserProbe) -> None:
        self.data = data
        self.probe = probe
        self.x = probe.inputs(data)
        self.prototype = probe.classifier()
        self.enough_rows = max(ENOUGH_SHARE * len(data.x), ENOUGH_ROWS)

    def _train(self, sent: Indices) -> Callable[[Floats], _Outputs]:
        classes = self.data.n_classes
        seen_classes, labels = np.unique(self.data.labels[sent], return_inverse=True)
        if len(seen_classes) == 1:
            return lambda x: _Outputs(np.zeros((len(x), classes)), are_probabilities=False)
        model = _new_model(self.prototype, self.data)
        name = self.probe.name
        with _naming_the_probe(name, sent):
            model.fit(self.x[sent], labels)

        def predict(x: Floats) -> _Outputs:
            with _naming_the_probe(name, sent):
                outputs = _predict(model, x, len(seen_classes))
            # A class that has not been sent yet gets no probability, or the lowest score.
            lowest = 0.0 if outputs.are_probabilities else outputs.values.min()
            values = np.full((len(x), classes), lowest, np.float64)
            values[:, seen_classes] = outputs.values
            return _Outputs(values, outputs.are_probabilities)

        return predict

    def _try_to_predict(self, sent: Indices, block: Indices, is_last_block: bool = False) -> _Outputs | None:
        """Returns None if the classifier fails on rows that may be too few for it."""
        try:
            return self._train(sent)(self.x[block])
        except ProbesweepError as error:
            if is_last_block or len(sent) >= self.enough_rows:
                raise
            log.info("%s That block is coded without it.", error)
            return None

    def _logit_scale(self, sent: Indices) -> float:
        """The scale that works best on the second half of `sent`, for a classifier fitted to the first half."""
        cuts = cut_points(self.data.groups[sent], (50, 100))
        if len(cuts) == 1:
            return 1.0
        first_half, second_half = np.split(sent, cuts[:1])
        outputs = self._try_to_predict(first_half, second_half)
        if outputs is None:
            return 1.0
        labels = self.data.labels[second_half]
        rows = np.arange(len(labels))
        log_likelihoods = [log_softmax(scale * outputs.values)[rows, labels].sum() for scale in SCALES]
        # Scales far from 1 are penalised, so that a handful of labels cannot make the code overconfident.
        return float(SCALES[np.argmax(log_likelihoods - np.log(SCALES) ** 2)])

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        """Log-probabilities for the rows of `block`. Only the labels of `sent` are read."""
        is_last_block = len(sent) + len(block) == len(self.x)
        outputs = self._try_to_predict(sent, block, is_last_block)
        if outputs is None:
            outputs = _Outputs(np.zeros((len(block), self.data.n_classes)), are_probabilities=False)
        needs_scale = not outputs.are_probabilities and outputs.values.any()
        return _log_probabilities(outputs, self._logit_scale(sent) if needs_scale else 1, len(sent))

    def fit(self, rows: Indices) -> Fitted:
        predict = self._train(rows)
        scale = 1 if predict(self.x[rows[:1]]).are_probabilities else self._logit_scale(rows)
        return Fitted(lambda x: _log_probabilities(predict(x), scale, len(rows)), self.probe.input_maps(self.data))


def _log_probabilities(outputs: _Outputs, scale: float, sent: int) -> Floats:
    probabilities = outputs.values if outputs.are_probabilities else np.exp(log_softmax(outputs.values * scale))
    return smoothed(probabilities, sent, probabilities.shape[1])
