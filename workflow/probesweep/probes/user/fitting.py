"""Probabilities from a classifier with scikit-learn's interface."""

import logging
from typing import Any

import numpy as np
from sklearn.base import clone

from probesweep.errors import ProbesweepError
from probesweep.probes.cell import Cell, Draw, Floats, Indices, log_softmax
from probesweep.probes.online_code import cut_points, smoothed
from probesweep.probes.user import UserProbe

log = logging.getLogger(__name__)

# Many classifiers refuse a handful of rows. A refusal is an error in the last block, or from this many rows on.
ENOUGH_SHARE = 0.1
ENOUGH_ROWS = 20
SCALES = np.geomspace(1 / 16, 32, 19)


class ClassifierPredictor:
    def __init__(self, cell: Cell, probe: UserProbe) -> None:
        self.cell, self.name, self.x, self.prototype = cell, probe.name, probe.inputs(cell), probe.classifier()
        self.enough = max(ENOUGH_SHARE * len(cell.x), ENOUGH_ROWS)

    def _fresh(self) -> Any:
        """Unfitted, and seeded by the cell's seed wherever its `random_state` is unset."""
        model, state = clone(self.prototype, safe=False), int(self.cell.rng(Draw.WEIGHTS).integers(2**31))
        if hasattr(model, "get_params"):
            unset = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
            model.set_params(**dict.fromkeys(unset, state))
        elif getattr(model, "random_state", state) is None:
            model.random_state = state
        return model

    def _outputs(self, sent: Indices, block: Indices) -> tuple[Floats, bool]:
        """A column for each class, and whether they are probabilities. Otherwise they are scores on some scale."""
        seen, labels = np.unique(self.cell.labels[sent], return_inverse=True)
        if len(seen) == 1:
            return np.zeros((len(block), self.cell.n_classes)), False
        model, x = self._fresh(), self.x[block]
        model.fit(self.x[sent], labels)
        if probabilities := hasattr(model, "predict_proba"):
            found = np.asarray(model.predict_proba(x), np.float64)
            if not ((found >= 0).all() and np.allclose(found.sum(axis=-1), 1, atol=1e-3)):
                raise ValueError("`predict_proba` must give probabilities that sum to 1 for each row")
            found = found / found.sum(axis=-1, keepdims=True)
        elif hasattr(model, "decision_function"):
            found = np.asarray(model.decision_function(x), np.float64)
            found = np.column_stack([-found, found]) / 2 if found.ndim == 1 else found
        else:
            found = np.asarray(model.predict(x)).reshape(-1, 1) == np.arange(len(seen))
            if not found.any(axis=1).all():
                raise ValueError("`predict` must give labels, as a classifier does")
        if found.shape != (len(block), len(seen)) or not np.isfinite(found).all():
            raise ValueError(f"expected finite values of shape {len(block), len(seen)}, and got shape {found.shape}")
        outputs = np.full((len(block), self.cell.n_classes), 0.0 if probabilities else found.min(), np.float64)
        outputs[:, seen] = found
        return outputs, probabilities

    def _scale(self, sent: Indices) -> float:
        """What turns scores into logits: the best on the later half of `sent`, for a fit to the earlier half."""
        cuts = cut_points(self.cell.groups[sent], (50, 100))
        if len(cuts) == 1 or not (found := self._attempt(sent[: cuts[0]], sent[cuts[0] :])):
            return 1.0
        labels = self.cell.labels[sent[cuts[0] :]]
        fits = [log_softmax(scale * found[0])[np.arange(len(labels)), labels].sum() for scale in SCALES]
        # The toll keeps a handful of labels from making the code overconfident.
        return float(SCALES[np.argmax(fits - np.log(SCALES) ** 2)])

    def _attempt(self, sent: Indices, block: Indices, last: bool = False) -> tuple[Floats, bool] | None:
        try:
            return self._outputs(sent, block)
        except Exception as error:
            problem = f"The probe '{self.name}' failed on {len(sent):,} rows ({type(error).__name__}: {error})."
            if last or len(sent) >= self.enough:
                raise ProbesweepError(problem) from error
            log.info("%s That block is sent without it.", problem)
            return None

    def __call__(self, sent: Indices, block: Indices) -> Floats:
        last = len(sent) + len(block) == len(self.x)
        outputs, probabilities = self._attempt(sent, block, last) or (
            np.zeros((len(block), self.cell.n_classes)),
            False,
        )
        if not probabilities:
            outputs = np.exp(log_softmax(outputs * (self._scale(sent) if outputs.any() else 1)))
        return smoothed(outputs, len(sent))
