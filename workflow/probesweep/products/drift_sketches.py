"""Making and comparing the sketches behind `drift`.

Linear CKA is the cosine between two centred matrices of row products. A tensor sketch (Pham and Pagh 2013) projects
such a matrix at random without forming it, and keeps cosines if both use the same draws.
"""

from dataclasses import dataclass

import numpy as np

from probesweep.probes.online_code import shuffled_by_group
from probesweep.probes.probe_input import Floats, ProbeInput, RandomStream, chunks
from probesweep.probes.ridge_regression import RidgePath

BINS = 2**14
EXACT_ENTRIES = 2**15
DIRECTIONS = 16  # of the probe's subspace, at most


@dataclass(frozen=True)
class Sketch:
    """The arrays are float16, and are empty if all vectors are the same."""

    rows: int
    width: int
    exact: bool
    products: bytes  # of the centred rows with each other: a factor of that matrix if `exact`, or else a tensor sketch
    subspace: bytes  # width x directions, spanning the ridge probe's weights


def _packed(values: Floats) -> bytes:
    """Scaled to fit float16, since neither CKA nor the angle depends on the scale."""
    return bytes((values / (np.abs(values).max(initial=0) or 1)).astype("<f2").tobytes())


def _unpacked(values: bytes, rows: int) -> Floats:
    return np.frombuffer(values, "<f2").astype(np.float64).reshape(rows, -1)


def _tensor_sketch(x: Floats) -> Floats:
    # RandomState's streams are the same in every NumPy, and sketches made years apart must match.
    random = np.random.RandomState(0)
    rounds = chunks(len(x), 1, BINS)
    draws = [[(random.permutation(BINS), random.choice([-1.0, 1.0], BINS)) for _ in rounds] for _ in range(2)]
    spectrum = np.zeros(BINS // 2 + 1, complex)
    for columns in chunks(x.shape[1], max(len(x), BINS)):
        centred = (x[:, columns] - x[:, columns].mean(axis=0, dtype=np.float64)).T
        counts = np.zeros((2, len(centred), BINS))
        for count, hashes in zip(counts, draws, strict=True):
            for rows, (bins, signs) in zip(rounds, hashes, strict=True):
                values = centred[:, rows]
                size = values.shape[1]
                count[:, bins[:size]] += values * signs[:size]
        spectrum += np.einsum("ij,ij->j", *np.fft.rfft(counts))
    return np.fft.irfft(spectrum)


def _subspace(data: ProbeInput) -> Floats:
    """The directions that a ridge probe reads when it is fitted to all rows, in standardised columns."""
    path = RidgePath(data, shuffled_by_group(data.groups, data.rng(RandomStream.ORDER)))
    chosen = path.calibrated()
    # A probe that makes no use of the vectors has chosen no penalty. The heaviest gives the steadiest weights.
    directions, lengths, _ = np.linalg.svd(path.weights(chosen.penalty if chosen.scale else -1), full_matrices=False)
    subspace: Floats = directions[:, lengths > 1e-6 * lengths[0]][:, :DIRECTIONS]
    return subspace


def sketch(data: ProbeInput) -> Sketch:
    rows, width = data.x.shape
    exact = rows * min(rows, width) <= EXACT_ENTRIES
    if not data.varying_columns():
        return Sketch(rows, width, exact, b"", b"")
    if exact:
        left, lengths, _ = np.linalg.svd(data.x - data.x.mean(axis=0, dtype=np.float64), full_matrices=False)
        products = left * lengths
    else:
        products = _tensor_sketch(data.x)
    return Sketch(rows, width, exact, _packed(products), _packed(_subspace(data)))


def linear_cka(one: Sketch, other: Sketch) -> float | None:
    if one.rows != other.rows or not (one.products and other.products):
        return None
    a, b = (_unpacked(s.products, s.rows if s.exact else BINS) for s in (one, other))
    if one.exact and other.exact:
        cka = np.linalg.norm(a.T @ b) ** 2 / (np.linalg.norm(a.T @ a) * np.linalg.norm(b.T @ b))
    else:
        a, b = _tensor_sketch(a) if one.exact else a, _tensor_sketch(b) if other.exact else b
        cka = np.vdot(a, b) / np.sqrt(np.vdot(a, a) * np.vdot(b, b))
    return float(np.clip(cka, 0, 1))


def mean_angle(one: Sketch, other: Sketch) -> float | None:
    if one.width != other.width or not (one.subspace and other.subspace):
        return None
    a, b = (np.linalg.qr(_unpacked(s.subspace, s.width))[0] for s in (one, other))
    return float(np.degrees(np.arccos(np.linalg.svd(a.T @ b, compute_uv=False).clip(max=1))).mean())
