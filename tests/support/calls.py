"""One valid call of every public operator, with all of its arguments named."""

import numpy as np
import pytest

import sipblas
from sipblas import blas, fft, opm, signal, trunk
from tests.support import COMPLEX, bits, random
from tests.support.opm import random_weights
from tests.support.trunk import random_case


def valid_calls(batch, seed=0, n=7):
    """Name -> (function, keywords). The arrays are new each time, and grow with `batch`.

    The protein layers have `n` residues.
    """
    rng = np.random.default_rng(seed)

    def half(*shape):
        return random(rng, shape, COMPLEX[0])

    def real(*shape):
        return random(rng, shape, np.float32)

    def matrices():
        return half(batch, 5, 5)

    def positive():
        return (matrices().astype(complex) + 30 * np.eye(5)).astype(COMPLEX[0])

    common = {"dtype": None, "workers": None}
    to_matrices = {**common, "out": matrices()}
    solving = {"a": matrices(), "errors": "raise", **to_matrices}
    scalars = {"alpha": 2j, "beta": 0.5}
    vectors = {"x": half(25 * batch), "y": half(25 * batch), "n": None}
    vectors |= {"offx": 0, "incx": 1, "offy": 0, "incy": 1}
    vector = {key: vectors[key] for key in ("x", "n", "offx", "incx")}
    gemm = {"a": matrices(), "b": matrices(), "c": matrices(), "trans_a": "C", "trans_b": 0}
    gemv = {"a": matrices(), "x": half(batch, 5), "y": half(batch, 5), "trans": "T", **scalars}
    summing = {"x": matrices(), "axis": 1, "keepdims": False, **common}
    spectrum = {"x": matrices(), "n": None, "axis": 1, "norm": "ortho", **common}
    rates = {"x": half(batch, 6), "up": 2, "down": 3, "axis": 1, **common}
    layer = {"weights": random_weights(rng, 6, 4), **common}
    alignment = {"act": real(batch, n, 6), "mask": real(batch, n) > -1, **layer}
    calls = {
        sipblas.mul: {"x": matrices(), "y": matrices(), "conj": False, **to_matrices},
        sipblas.colwise_mul: {"mat": matrices(), "vec": half(batch, 5), **to_matrices},
        sipblas.abs2: {"x": matrices(), **common, "out": real(batch, 5, 5)},
        sipblas.angle: {"x": matrices(), **common, "out": real(batch, 5, 5)},
        sipblas.vecdot: {"x": matrices(), "y": matrices(), "axis": -2, **common}
        | {"out": half(batch, 5)},
        sipblas.gemm_batched: {**gemm, **scalars, **to_matrices},
        sipblas.gemv_batched: {**gemv, **common, "out": half(batch, 5)},
        sipblas.inv_batched: solving,
        sipblas.solve_batched: {"b": matrices(), **solving},
        sipblas.ridge_batched: {"b": matrices(), "reg": 0.1, **solving},
        sipblas.cholesky_batched: {**solving, "a": positive(), "upper": False},
        sipblas.solve_triangular_batched: {**solving, "a": positive(), "b": matrices()}
        | {"lower": True, "trans": "C"},
        sipblas.eigh_batched: {**solving, "lower": True, "eigvals_only": False}
        | {"out": (real(batch, 5), matrices())},
        sipblas.qr_batched: {"a": matrices(), **common, "out": (matrices(), matrices())},
        sipblas.svd_batched: {**solving, "compute_uv": False, "out": real(batch, 5)},
        sipblas.pinv_batched: {**solving, "rtol": 0.01},
        sipblas.lmmse_batched: {"h": matrices(), "y": matrices(), "noise_cov": positive()}
        | {"errors": "raise", **common, "out": (matrices(), real(batch, 5))},
        sipblas.cast: {"x": matrices(), "scale": 2, **to_matrices},
        sipblas.from_iq: {"samples": random(rng, (batch, 5, 10), "i2"), "scale": 1, **to_matrices},
        sipblas.to_iq: {"x": matrices(), "scale": 0.1, "offset": 3, **common}
        | {"out": random(rng, (batch, 5, 10), "i2")},
        sipblas.add: {"x": matrices(), "y": matrices(), "alpha": 2j, **to_matrices},
        sipblas.mean: {**summing, "out": half(batch, 5)},
        sipblas.vector_norm: {**summing, "out": real(batch, 5)},
        fft.ifft: {**spectrum, "window": real(5), "shift": True, **to_matrices},
        fft.rfft: {**spectrum, "x": real(batch, 17), "out": half(batch, 9)},
        fft.irfft: {**spectrum, "out": real(batch, 8, 5)},
        fft.fft2: {"x": matrices(), "s": (5, 5), "axes": (1, 2), "norm": None, **to_matrices},
        signal.correlate: {"x": matrices(), "h": half(batch, 1, 3), "mode": "same", "axis": -1}
        | to_matrices,
        signal.upfirdn: {"h": real(4), **rates, "out": half(batch, 5)},
        signal.resample_poly: {"window": real(7), **rates, "out": half(batch, 4)},
        signal.sosfilt: {
            "sos": np.array([[1, 2, 1, 1, -0.5, 0.25]] * 3),
            "x": matrices(),
            "axis": 1,
        }
        | to_matrices,
        signal.mix: {"x": matrices(), "frequency": 0.1, "start": 7, "axis": 0, **to_matrices},
        signal.interpolate: {"x": matrices(), "positions": real(5), "taps": 4, "axis": 1}
        | to_matrices,
        blas.hcgemm_batched: {**gemm, **scalars, "overwrite_c": 0},
        blas.cgemv_batched: {**gemv, "overwrite_y": 0},
        blas.hcgemm: {"a": half(batch, 5), "b": half(5, 5), "c": half(batch, 5), **scalars},
        blas.hcgemv: {"a": half(batch, 5), "x": half(5), "y": half(batch), "incy": -1, **scalars},
        blas.hcscal: {"a": 1j, **vector},
        blas.hcaxpy: {"a": 1j, **vectors},
        blas.hcdotc: vectors,
        blas.hcnrm2: vector,
        opm.projections: {**alignment, "res_offset": 0},
        opm.outer_product_mean: {**alignment, "progress": None, "out": real(n, n, 3)},
        opm.contract: {"left": real(n, 4, batch), "right": real(n, 4, batch), "norm": real(n, n)}
        | {**layer, "out": real(n, n, 3)},
        opm.calc_left_and_right_mul: {"input_act": real(n, batch, 6), "mask": real(n, batch)}
        | {**layer, "mask_bias": 0},
        trunk.layer_norm: {"x": real(batch, 6), "scale": real(6), "offset": real(6), "eps": 0.1}
        | {**common, "out": real(batch, 6)},
        trunk.triangle_attention: {key: real(batch, 2, n, 3) for key in ("q", "k", "v", "out")}
        | {"bias": real(1, 2, n, n), "mask": real(batch, 1, 1, n) > 0, "scale": 0.5, **common},
    }
    named = {function.__name__: (function, keywords) for function, keywords in calls.items()}
    for form in ("swiglu", "row", "column", "global", "averaging", "single", "ending", "incoming"):
        block, operands = random_case(rng, form, s=batch, n=n)
        named[form] = block, dict(zip(("x", "mask", "pair"), operands, strict=False)) | common
    return named


NAMES = list(valid_calls(1))
# These come last, and work in single precision at most.
PROTEIN = NAMES[NAMES.index("projections") :]


def with_arrays(change, keywords):
    """The keywords, with each array among them changed."""

    def changed(value):
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        return change(value) if isinstance(value, np.ndarray) else value

    return {key: changed(value) for key, value in keywords.items()}


def in_double(keywords):
    """With inputs that take a call off the kernels, to NumPy or SciPy."""
    inputs = {key: value for key, value in keywords.items() if key != "out"}
    wider = {COMPLEX[0]: complex, np.dtype(np.float32): float}
    return keywords | with_arrays(lambda x: x.astype(wider.get(x.dtype, x.dtype)), inputs)


def result_bits(function, keywords):
    found = function(**keywords)
    return [bits(np.asarray(each)) for each in (found if isinstance(found, tuple) else [found])]


# Each takes two batches of square matrices.
PRODUCTS = {
    "mul": sipblas.mul,
    "colwise_mul": lambda x, y, **options: sipblas.colwise_mul(x, y[..., 0], **options),
    "gemm_batched": sipblas.gemm_batched,
}
every_product = pytest.mark.parametrize("operator", PRODUCTS.values(), ids=PRODUCTS)
