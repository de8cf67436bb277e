"""Each expression on an `Array` gives what it does on an ndarray of the same values."""

import collections  # noqa: F401
import io
import operator  # noqa: F401
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.sparse  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

import sipblas
from sipblas._array import _dispatch
from tests.support import COMPLEX, generators, layouts, random

NUMPY_2 = hasattr(np, "vecdot")
storages = st.sampled_from([*COMPLEX, np.dtype(complex)])
# There are two hundred expressions.
few = settings(max_examples=settings().max_examples // 15 + 1)


def saved(x):
    np.save(file := io.BytesIO(), x)
    return np.load(io.BytesIO(file.getvalue()))


def objects(*arrays):
    found = np.empty(len(arrays), object)
    for index, array in enumerate(arrays):
        found[index] = array
    return found


def rebuilt(u, s, vh):
    return u * s[..., None, :] @ vh


# a and b are batches of square matrices, v is a vector, p is positive definite, and r is real.
IN_KERNELS = (
    """
    a * b; a * 2; 0.5j * a; r * a; a * v; a * np.float64(3); a + b; a - b; 1 - a; a + r
    a.conj() * b; a * b.conj(); a.conj() * b.conj(); a @ b; a @ v; v @ a; v @ v; r @ a
    a.conj().mT @ b; a @ b.conj().mT; a.conj() @ b.conj(); v.conj() @ a; a @ v.conj()
    np.conj(a)[1:, ::-1] @ b[1:]; a.dot(v); np.dot(a, b[0]); np.vdot(a, b); np.angle(a)
    a.sum(); a.sum(1); np.sum(a, (0, 2), keepdims=True); a.mean(axis=-1); np.mean(v)
    np.linalg.norm(a); np.linalg.norm(a, axis=(1, 2)); np.linalg.norm(a, None, 0, True)
    np.linalg.inv(p); np.linalg.solve(p, b); np.linalg.solve(p[0], v); np.linalg.cholesky(p)
    np.linalg.eigvalsh(a); np.linalg.eigh(a, "U").eigenvalues; np.linalg.svd(a, compute_uv=False)
    rebuilt(*np.linalg.svd(a)); operator.matmul(*np.linalg.qr(a)); np.linalg.pinv(p[:, 1:])
    np.einsum("bij,bjk->bik", a, b); np.einsum("bji,bjk->kbi", a.conj(), b)
    np.einsum("...ij,j", a, v); np.einsum("...ij,...kj", a[None], b[:, None])
    np.einsum("i,i", v, v)
    np.einsum("aij,bji", a, b); np.einsum("bij,bj->ib", a, r[:, 0])
"""
    + NUMPY_2
    * """
    np.vecdot(a, v); np.vecdot(a, b, axis=0); np.linalg.vector_norm(a, axis=1); np.linalg.svdvals(a)
    np.fft.fft(a); np.fft.ifft(a, 7, 0, "ortho"); np.fft.fft2(a); np.fft.ifftn(a, axes=(0, 2))
"""
)
OTHERS = """
    a.real; a.imag; abs(a) ** 2; -a; a / b; a**2; a == b; a != a; np.exp(a); np.sqrt(a); a.conj()
    a.conj().conj(); a.conj().T.ravel(); a.conj()[0, 1, 1]; a.conj()[[1, 0]]; a.var(); a.std(0)
    a.cumsum(); a.prod(0); a.round(1); a.argmax(); a.trace(); a.item(1); a.tolist(); a.tobytes()
    a.T; a[0]; a[0, 0, 0]; a[..., None]; a[r > 0]; a[0, 0, 0, ...]; a.reshape(-1); a.copy(); list(v)
    a.astype(complex); a.astype("F").view("f").shape[0] if a.flags.c_contiguous else len(a)
    a.view()
    (a.shape, a.ndim, a.size, a.itemsize, a.nbytes, len(a)); str(v); str(np.tile(v, (999, 1)))
    complex(a[0, 0, 0, ...]); f"{a[0, 0, 0, ...]:.2f}"; v[0] in v; a.flat[2]; a[0, 0, 0, ...].conj()
    np.iscomplexobj(a); np.result_type(a, r).itemsize; np.zeros_like(a); np.full_like(a, 2)
    np.shape(a)
    np.concatenate([a, b]); np.concatenate(collections.deque([a, r])); np.stack((a, b), -1)
    np.real(a)
    np.where(r > 0, a, 0); np.split(a, [1]); np.atleast_2d(v, r); np.moveaxis(a, 0, -1); np.flip(a)
    np.roll(a, 1); np.pad(v, 1); np.diff(a); np.outer(v, v); np.kron(v, v); np.tensordot(a, b, 3)
    np.correlate(v, v, "full"); np.convolve(v, v); np.cov(a[0]); np.sort(v); np.unique(v)
    np.isnan(a)
    np.add.reduce(a); np.multiply.outer(v, v); np.add(a, b, dtype=complex); np.allclose(a, a)
    a * [2]
    np.angle(a, deg=True); np.linalg.norm(v, 1); np.linalg.det(p); np.linalg.svd(a[:, 1:]).S
    np.linalg.solve(p[0], np.ones(len(v), np.int8)); a.sum(dtype=complex); np.dot(v, b)
    np.dot(a, 2)
    np.einsum("bii->b", a); np.einsum("bij,bjk->k", a, b); np.einsum("i,j", v, v); np.fft.irfft(a)
    np.einsum("bij,bjk", a[..., :1], b); np.einsum(a, [0, 1, 2], v, [2]); np.fft.fftshift(a)
    np.array(a); np.asarray(a, complex); np.array([v, v]); saved(a); np.ma.masked_less(r, 0) * a
    scipy.linalg.pinv(p[0]); scipy.fft.fft(a); scipy.signal.lfilter([1], [1, -0.5], a)
    np.stack(objects(a, b)); a[0] * scipy.sparse.csr_matrix(r[0]); bytes(v)
    scipy.signal.fftconvolve(v, v); a[:0] @ b[:0]; a[:0].conj() @ b[:0]; a[:, :0].sum(1)
"""
ERRORS = """
    a @ a[:, 1:]; a + v[:, None, None, None][:0] + np.ones(99); a @ 2; a * "text"; a.sum(5); bool(a)
    np.linalg.inv(0 * a); np.linalg.cholesky(-p); np.linalg.inv(v); np.einsum("ij,jk", a, b); a[99]
    np.einsum("...i,i->", a, v); a.reshape(99); a.nothing; np.linalg.norm(a, axis=(0, 1, 2))
    hash(a)
"""


def each(text):
    found = [part.strip() for line in text.splitlines() for part in line.split(";")]
    return pytest.mark.parametrize("expression", list(filter(None, found)))


def operands(rng, storage, layout):
    """As `Array`s, and as NumPy should see them."""
    n, batch = rng.integers(2, 6, 2)
    a, b, v = (random(rng, shape, complex) for shape in [(batch, n, n), (batch, n, n), n])
    p = a @ a.conj().swapaxes(1, 2) + 4 * n * np.eye(n)
    stored = {name: x.astype(storage) for name, x in {"a": a, "b": b, "v": v, "p": p}.items()}
    shared = {"r": random(rng, a.shape, "f")}
    ours = {name: sipblas.asarray(layout(x)) for name, x in stored.items()}
    theirs = {name: layout(x.astype("D" if storage == "D" else "F")) for name, x in stored.items()}
    return ours | shared, {
        k: x.astype(ours[k].dtype, copy=False) for k, x in theirs.items()
    } | shared


def assert_same(ours, theirs):
    if isinstance(theirs, tuple | list):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, np.ndarray | np.generic):
        assert type(ours) in (type(theirs), *[sipblas.Array] * (type(theirs) is np.ndarray))
        assert (ours.shape, ours.dtype.name) == (theirs.shape, theirs.dtype.name)
        found, right = (np.asarray(x).astype(complex) for x in (ours, theirs))
        # The terms of each sum are of the order of 1.
        assert np.linalg.norm(found - right) <= 2e-5 * max(np.linalg.norm(right), 1)
    else:
        assert ours == theirs


def check(expression, rng, storage, layout):
    ours, theirs = operands(rng, storage, layout)
    right = eval(
        expression if NUMPY_2 else expression.replace(".mT", ".swapaxes(-1, -2)"),
        globals() | theirs,
    )
    assert_same(found := eval(expression, globals() | ours), right)
    return found


@each(IN_KERNELS)
@few
@given(generators, storages, layouts)
def test_in_the_kernels(expression, rng, storage, layout):
    with mock.patch.object(_dispatch, "_in_numpy", side_effect=AssertionError):
        found = check(expression, rng, storage, layout)
    assert isinstance(found, sipblas.Array) == (found.dtype.kind == "c" and found.ndim > 0)
    assert not isinstance(found, sipblas.Array) or found.stored.dtype == found.dtype


@each(OTHERS)
@few
@given(generators, storages, layouts)
def test_in_numpy(expression, rng, storage, layout):
    check(expression, rng, storage, layout)


@each(ERRORS)
def test_errors_are_numpy_s(expression, rng):
    ours, theirs = operands(rng, COMPLEX[0], np.copy)
    with pytest.raises(Exception) as caught:
        eval(expression, globals() | theirs)
    with pytest.raises(caught.type):
        eval(expression, globals() | ours)


@pytest.mark.parametrize("expression", ["a + b", "a - b", "a * b", "np.linalg.inv(a)", "a.sum(0)"])
def test_values_that_are_not_finite(expression):
    a = np.array([[[np.inf, 1j], [2, 1]], [[np.nan, 1], [-0.0, complex(1, -np.inf)]]], "F")
    theirs = {"a": a, "b": a[::-1, ::-1]}
    ours = {name: sipblas.asarray(x, storage=COMPLEX[0]) for name, x in theirs.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found, right = (np.array(eval(expression, globals() | x)) for x in (ours, theirs))
    np.testing.assert_array_equal(found.view("f"), right.view("f"))
