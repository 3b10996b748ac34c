"""Making and comparing the sketches behind `drift`.

Unbiased linear CKA is the cosine between two U-centred Gram matrices: each has the products of all pairs of different
rows, less row and column terms that make every row sum to 0. Their inner product is the unbiased HSIC estimator, up to
a factor that cancels. A tensor sketch (Pham and Pagh 2013) projects such a matrix at random without forming it, and
keeps cosines if both use the same draws.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probesweep.probes.online_code import shuffled_by_group
from probesweep.probes.probe_input import Floats, ProbeInput, RandomStream, chunks
from probesweep.probes.ridge_regression import ridge_path

BINS = 2**14
EXACT_ENTRIES = 2**15
DIRECTIONS = 16  # of the probe's subspace, at most
MIN_ROWS = 4  # with fewer, the U-centred Gram matrix is always 0
ROUNDING_ERROR = 1e-12  # of that matrix's squared norm, relative to the square of the Gram matrix's trace


@dataclass(frozen=True)
class Sketch:
    """The arrays are float16, and are empty if their measure is undefined, as when all vectors are the same."""

    rows: int
    width: int
    exact: bool
    products: bytes  # a factor of the Gram matrix if `exact`, or else a tensor sketch of the U-centred Gram matrix
    subspace: bytes  # width x directions, spanning the ridge probe's weights


def _packed(values: Floats) -> bytes:
    """Scaled to fit float16, since neither CKA nor the angle depends on the scale."""
    return bytes((values / (np.abs(values).max(initial=0) or 1)).astype("<f2").tobytes())


def _unpacked(values: bytes, rows: int) -> Floats:
    return np.frombuffer(values, "<f2").astype(np.float64).reshape(rows, -1)


def _centred(x: Floats) -> Floats:
    centred: Floats = x - x.mean(axis=0, dtype=np.float64)
    return centred


def _u_centred_product(a: Floats, b: Floats) -> float:
    """The inner product of two U-centred Gram matrices, without forming them."""
    n = len(a)
    a, b = _centred(a), _centred(b)
    squared_a, squared_b = (a**2).sum(axis=1), (b**2).sum(axis=1)
    with_diagonal = np.linalg.norm(a.T @ b) ** 2
    diagonal = n / (n - 2) * squared_a @ squared_b
    traces = squared_a.sum() * squared_b.sum() / ((n - 1) * (n - 2))
    return float(with_diagonal - diagonal + traces)


def _row_hashes(rows: int, random: np.random.RandomState) -> tuple[NDArray[np.int64], Floats]:
    """A bin and a sign for each row. Each run of BINS rows uses a bin at most once."""
    bins = []
    signs = []
    for _ in range(0, rows, BINS):
        bins.append(random.permutation(BINS))
        signs.append(random.choice([-1.0, 1.0], BINS))
    return np.concatenate(bins)[:rows], np.concatenate(signs)[:rows]


def _count_spectra(x: Floats, bins: NDArray[np.int64], signs: Floats) -> NDArray[np.complex128]:
    """The Fourier transform of each column's count sketch."""
    counts = np.zeros((x.shape[1], BINS))
    for rows in chunks(len(x), 1, BINS):
        counts[:, bins[rows]] += x[rows].T * signs[rows]
    return np.fft.rfft(counts)


def _tensor_sketch(x: Floats) -> Floats:
    """The sketch is linear in the matrix, so each term of the U-centred Gram matrix is sketched by itself."""
    n = len(x)
    # RandomState's streams are the same in every NumPy, and sketches made years apart must match.
    random = np.random.RandomState(0)
    left_bins, left_signs = _row_hashes(n, random)
    right_bins, right_signs = _row_hashes(n, random)

    def spectrum_of(left: Floats, right: Floats) -> NDArray[np.complex128]:
        """That of the sketch of `left @ right.T`."""
        product = _count_spectra(left, left_bins, left_signs) * _count_spectra(right, right_bins, right_signs)
        spectrum: NDArray[np.complex128] = product.sum(axis=0)
        return spectrum

    spectrum = np.zeros(BINS // 2 + 1, complex)
    squared_lengths = np.zeros(n)
    for columns in chunks(x.shape[1], max(n, BINS)):
        centred = _centred(x[:, columns])
        spectrum += spectrum_of(centred, centred)
        squared_lengths += (centred**2).sum(axis=1)

    # U-centring adds shifts[i] + shifts[j] to each entry (i, j), and then removes the diagonal.
    shifts = (squared_lengths - squared_lengths.sum() / (2 * (n - 1))) / (n - 2)
    ones = np.ones(n)
    spectrum += spectrum_of(np.column_stack([shifts, ones]), np.column_stack([ones, shifts]))
    diagonal = left_signs * right_signs * (squared_lengths + 2 * shifts)
    return np.fft.irfft(spectrum) - np.bincount((left_bins + right_bins) % BINS, diagonal, BINS)


def _packed_products(x: Floats, exact: bool) -> bytes:
    """Empty if the U-centred Gram matrix is 0, as it is if all rows but one are the same."""
    if len(x) < MIN_ROWS:
        return b""
    if exact:
        left, lengths, _ = np.linalg.svd(_centred(x), full_matrices=False)
        products = left * lengths
        squared_norm = _u_centred_product(products, products)
    else:
        products = _tensor_sketch(x)
        squared_norm = float(products @ products)
    trace = sum((_centred(x[:, columns]) ** 2).sum() for columns in chunks(x.shape[1], len(x)))
    return _packed(products) if squared_norm > ROUNDING_ERROR * trace**2 else b""


def _subspace(data: ProbeInput) -> Floats:
    """The directions that a ridge probe reads when it is fitted to all rows, in standardised columns."""
    path = ridge_path(data, shuffled_by_group(data.groups, data.rng(RandomStream.ORDER)))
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
    return Sketch(rows, width, exact, _packed_products(data.x, exact), _packed(_subspace(data)))


def linear_cka(one: Sketch, other: Sketch) -> float | None:
    """Unrelated vectors give values around 0, on both sides of it."""
    if one.rows != other.rows or not (one.products and other.products):
        return None
    a, b = (_unpacked(s.products, s.rows if s.exact else BINS) for s in (one, other))
    if one.exact and other.exact:
        cka = _u_centred_product(a, b) / np.sqrt(_u_centred_product(a, a) * _u_centred_product(b, b))
    else:
        a, b = _tensor_sketch(a) if one.exact else a, _tensor_sketch(b) if other.exact else b
        cka = np.vdot(a, b) / np.sqrt(np.vdot(a, a) * np.vdot(b, b))
    # Only rounding can take a cosine outside this range.
    return float(np.clip(cka, -1, 1))


def mean_angle(one: Sketch, other: Sketch) -> float | None:
    if one.width != other.width or not (one.subspace and other.subspace):
        return None
    a, b = (np.linalg.qr(_unpacked(s.subspace, s.width))[0] for s in (one, other))
    return float(np.degrees(np.arccos(np.linalg.svd(a.T @ b, compute_uv=False).clip(max=1))).mean())
