"""What an `Array` shares with its views and its source, and what a write does."""

import copy
import ctypes
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import signal
from tests.support import COMPLEX, bits, every_complex, generators, layouts, needs_halves, random
from tests.support.calls import NAMES, PROTEIN, valid_calls, with_arrays

# Each adds a name, which any later step may use as x or y.
DERIVED = "x.T; x[::-1]; x.conj(); np.conj(x).T; x.copy(); np.flip(x, 1); x[[2, 0, 1]]; x.view()"
DERIVED += "; x.conj() * 1; x.conj() @ np.eye(3, dtype='f'); np.split(x[None], 1)[0][0]"
# The values stay small integers, which every storage holds.
WRITES = "x[0] = y[1]; x[1, 1] = 2j; x[abs(y) > 2] = 1; x *= 1j; x.fill(3); x.real = 1; x.sort()"
WRITES += "; np.conjugate(y, out=x); np.multiply(y.conj(), -1, out=x); np.copyto(x, y); x[:] = y"
WRITES += "; np.fill_diagonal(x, 4); np.negative(y, out=x, where=y.real > 0); np.negative.at(x, 0)"
WRITES += "; sipblas.mul(y, 1j, out=x); x.put([1], [5]); getattr(x, 'stored', x)[2] = 0; x.flat = 7"
WRITES += "; np.matmul(y.conj(), np.eye(3, dtype='f')[::-1], out=x)"
steps = st.tuples(
    st.sampled_from([f"made.append({each})" for each in DERIVED.split("; ")] + WRITES.split("; ")),
    st.integers(0, 99),
    st.integers(0, 99),
)


@given(generators, st.sampled_from(COMPLEX), layouts, st.lists(steps, min_size=8, max_size=24))
def test_writes_through_views_and_beside_conjugates(rng, storage, layout, program):
    values = (rng.integers(-4, 5, (3, 3)) + 1j * rng.integers(-4, 5, (3, 3))).astype("F")
    both = [sipblas.asarray(layout(values.astype(storage)))], [values]
    for made in both:
        for code, i, j in program:
            exec(
                code, globals() | {"x": made[i % len(made)], "y": made[j % len(made)], "made": made}
            )
    for ours, theirs in zip(*both, strict=True):
        np.testing.assert_array_equal(np.asarray(ours), theirs)


@every_complex
def test_a_conjugate_is_of_the_values_that_there_were(dtype):
    source = np.full((2, 2), 1j, dtype)
    private = sipblas.asarray(source.copy())
    for wrapped, handle in [
        (sipblas.asarray(source), lambda: source),
        (private, lambda: private.stored),
    ]:
        conjugate = wrapped.conj()
        handle()[...] = 5
        np.testing.assert_array_equal(np.asarray(conjugate @ np.eye(2, dtype="f")), -1j)
    # This view was taken before the conjugate.
    view = private.stored[:1]
    conjugate = private.conj()
    view[...] = 0
    np.testing.assert_array_equal(np.asarray(conjugate), 5)


@every_complex
def test_a_conjugate_that_feeds_a_product_is_never_made(dtype, rng):
    h = sipblas.asarray(random(rng, (50, 8, 4), dtype))
    for use in (lambda c: c.mT @ h, lambda c: h * c, lambda c: np.einsum("bji,bjk->bik", c, h)):
        use(conjugate := h.conj())
        assert conjugate._memory.source is not None


@needs_halves
def test_no_write_is_lost_in_silence():
    x = sipblas.asarray([1 + 2j, np.nan], storage=sipblas.complex32)
    for code in "np.asarray(x)[0] = 0", "x.real[0] = 0", "np.nan_to_num(x, copy=False)":
        with pytest.raises(ValueError, match="read-only"):
            exec(code)
    # From Python 3.12 on, NumPy reads the buffer, which is a read-only copy.
    with pytest.raises(
        ValueError, match="without a copy" if sys.version_info < (3, 12) else "only"
    ):
        np.asarray(x, copy=False)[0] = 0
    with pytest.warns(RuntimeWarning, match="overflow"):
        x[0] = 1e6
    np.array(x)[0] = 0


@every_complex
def test_it_wraps_without_a_copy_and_keeps_the_storage(dtype, rng):
    source = random(rng, (3, 4), dtype)
    x = sipblas.asarray(source)
    assert sipblas.asarray(x) is x is sipblas.asarray(x, storage=dtype)
    assert np.shares_memory(x.stored, source) and np.shares_memory(x[1:], x)
    assert np.shares_memory(np.asarray(x), source) == (dtype == "F")
    x *= 2
    kept = [
        x,
        x.T,
        x[[0]],
        np.copy(x),
        copy.copy(x),
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
    ]
    assert {each.stored.dtype for each in kept} == {dtype}
    assert not any(np.shares_memory(each, x) for each in kept[2:])
    assert sipblas.asarray(x, storage=complex).stored.dtype == complex
    assert repr(x).endswith(f"storage={dtype})")


def test_real_and_bad_arguments():
    assert sipblas.asarray(real := [1.0, 2.0], storage=np.complex64) is real
    with pytest.raises(TypeError, match="storage must be one of"):
        sipblas.asarray([1j], storage=float)
    with pytest.raises(TypeError, match="must not be a masked array"):
        sipblas.asarray(np.ma.array([1j]))
    with pytest.raises(TypeError, match=r"made by sipblas\.asarray"):
        sipblas.Array()


@needs_halves
def test_pickles(rng):
    source = random(rng, 5, sipblas.complex32)
    swapped = sipblas.asarray(source.astype(source.dtype.newbyteorder()))
    assert bits(pickle.loads(pickle.dumps(swapped)).stored) == bits(source)
    stored = pickle.loads((Path(__file__).parents[2] / "stored/array-format-1.pickle").read_bytes())
    assert (stored.stored.dtype, stored.tolist()) == (sipblas.complex32, [[1 + 2j, -0.5j]])
    with pytest.raises(ValueError, match="from a later sipblas"):
        stored.__setstate__((2, source))


@needs_halves
def test_looking_at_it_widens_nothing():
    x = sipblas.asarray(np.zeros(2**22, sipblas.complex32))
    tracemalloc.start()
    repr(x), x[5], x.T.shape, x.sum(), np.vdot(x, x), sipblas.mean(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


@pytest.mark.parametrize("name", [name for name in NAMES if name not in PROTEIN])
@pytest.mark.parametrize("keeps_out", [False, True])
def test_every_operator_takes_it_as_its_dtype(name, keeps_out):
    def outcome(change):
        function, keywords = valid_calls(3)[name]
        outs = {"out": keywords.pop("out")} if "out" in keywords else {}
        given = with_arrays(lambda x: change(x) if x.dtype in COMPLEX else x, keywords)
        outs = with_arrays(sipblas.asarray, outs) if keeps_out else {}
        found = function(**given, **outs)
        assert not outs or isinstance(found, tuple) or found is outs["out"]
        return found if isinstance(found, tuple) else [found], bool(outs)

    (found, has_out), (right, _) = outcome(sipblas.asarray), outcome(lambda x: x.astype("F"))
    for ours, theirs in zip(found, right, strict=True):
        if np.ndim(theirs) and theirs.dtype in COMPLEX and not has_out:
            assert isinstance(ours, sipblas.Array) == (name not in ("from_iq", "rfft"))
        ours, theirs = (np.asarray(getattr(x, "stored", x)) for x in (ours, theirs))
        assert (ours.dtype, bits(ours)) == (theirs.dtype, bits(theirs))


def test_a_later_operand_counts_too_and_a_stream_stays_wrapped():
    bare = np.ones(4, COMPLEX[0])
    product = sipblas.mul(bare, wrapped := sipblas.asarray(bare))
    assert (type(product), product.dtype) == (np.ndarray, "F")
    stream = signal.Filter([1, 2])
    for piece in stream(wrapped), stream.flush():
        assert piece.stored.dtype == "F"


@every_complex
def test_threads_fill_a_conjugate_once(dtype, rng):
    values = random(rng, (4, 50_000), dtype)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            conjugate = sipblas.asarray(values.copy()).conj()
            list(pool.map(lambda row: row.__imul__(2), list(conjugate)))
            np.testing.assert_array_equal(np.asarray(conjugate), 2 * values.astype("F").conj())


def test_an_address_that_was_handed_out():
    x = sipblas.asarray(np.array([1j, 2j]))
    address = x.ctypes.data
    conjugate = x.conj()
    ctypes.memset(address, 0, 16)
    assert conjugate.tolist() == [-1j, -2j]


@every_complex
def test_other_views_follow_a_buffer_that_is_filled_again(dtype):
    x = sipblas.asarray(np.zeros(4, dtype))
    views = np.lib.stride_tricks.sliding_window_view(x, 2), x.view("F"), x.astype("F", copy=False)
    x[:] = 3j
    assert all((each == 3j).all() for each in views)
    with pytest.raises(ValueError, match="cannot be resized"):
        x.resize(2, 2)


@needs_halves
@pytest.mark.parametrize("name", ["ctypes", "data", "strides"])
def test_the_layout_of_a_widened_copy_is_not_passed_off_as_its_own(name):
    with pytest.raises(ValueError, match=rf"use stored\.{name}"):
        getattr(sipblas.asarray(np.zeros(4, sipblas.complex32))[::2], name)
