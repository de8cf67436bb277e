"""The rules that every complex operator shares."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import sipblas
from sipblas import bcomplex32, bfloat16, complex32
from tests.support import MOST_AXES, bits, needs_halves, random, wide
from tests.support.calls import every_product

EYE = np.eye(2, dtype=np.complex64)


@needs_halves
def test_type_names():
    assert sipblas.complex16 is complex32 is ml_dtypes.complex32
    assert sipblas.complex64 is np.complex64


@every_product
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (np.float16, np.float16, np.complex64),
        (np.float16, complex32, complex32),
        (bfloat16, bfloat16, np.complex64),
        (bfloat16, bcomplex32, bcomplex32),
        (np.float32, np.float32, np.complex64),
        (np.float64, complex32, np.complex128),
        (np.int8, np.int8, np.complex128),
        (bool, bool, np.complex128),
        (complex32, np.float16, complex32),
        (complex32, np.int8, complex32),
        (complex32, np.int16, np.complex64),
        (complex32, np.int64, np.complex128),
        (bcomplex32, bfloat16, bcomplex32),
        (complex32, bcomplex32, np.complex64),
        (np.float16, bfloat16, np.complex64),
        (">c8", ">f2", np.complex64),
        (ml_dtypes.float8_e4m3fn, np.complex64, np.complex64),
    ],
)
def test_result_type(operator, x, y, expected):
    result = operator(np.eye(2).astype(x), np.eye(2).astype(y))
    assert result.dtype == expected
    assert wide(result)[0].tolist() == [1, 0]


def test_python_scalars_are_weak_but_not_rounded_to_half_precision():
    x = np.array([2.0**-10], complex32)
    result = sipblas.mul(x, 102400.0)
    assert result.dtype == complex32
    assert wide(result) == 100
    assert sipblas.mul(1j, x).dtype == complex32
    assert sipblas.mul(x, np.float64(2)).dtype == np.complex128
    assert sipblas.mul(0.1, 3).tolist() == 0.1 * 3
    assert sipblas.mul(np.ones(1), 0.1).tolist() == [0.1]


@every_product
def test_double_inputs_are_not_narrowed_before_the_product(operator):
    assert operator(1e60 * np.eye(2), 1e-60 * np.eye(2), dtype=complex32).astype(complex)[0, 0] == 1


@every_product
def test_a_double_result_is_computed_in_double(operator):
    x = np.array([[1 + 2.0**-20]], np.complex64)
    assert operator(x, x, dtype=complex) == (1 + 2.0**-20) ** 2


def test_extended_precision_is_narrowed_only_on_request():
    x = np.ones(2, np.longdouble)
    with pytest.raises(TypeError, match="dtype="):
        sipblas.mul(x, x)
    assert sipblas.mul(x, x, dtype=complex).tolist() == [1, 1]


@every_product
def test_lists_and_read_only_maps(operator, rng, tmp_path):
    x = random(rng, (9, 3, 3), np.complex64)
    x.tofile(tmp_path / "x")
    mapped = np.memmap(tmp_path / "x", x.dtype, "r", shape=x.shape)
    out = np.memmap(tmp_path / "out", x.dtype, "w+", shape=x.shape)
    assert operator(mapped, mapped, out=out) is out
    assert bits(out) == bits(operator(x, x))
    assert bits(operator(x.tolist(), x)) == bits(operator(wide(x), x))


@every_product
def test_new_results_are_dense_and_aligned(operator, rng):
    for count in range(100, 108):
        x = random(rng, (count, 4, 4), complex32).copy(order="F")
        result = operator(x, x)
        assert result.flags.forc
        assert result.flags.writeable
        assert result.ctypes.data % 64 == 0


@every_product
@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (np.ma.masked_array(EYE), TypeError, "masked"),
        (EYE.astype(object), TypeError, "must hold numbers, got dtype object"),
        (np.array([["1", "2"]] * 2), TypeError, "must hold numbers"),
        (np.zeros((2, 2), "m8[s]"), TypeError, "must hold numbers"),
        (np.zeros((2, 2), [("re", "f2"), ("im", "f4")]), TypeError, "must hold numbers"),
        (np.zeros((2, 2), "V4"), TypeError, "must hold numbers"),
        (None, TypeError, "must hold numbers"),
        ([[1, 2], [3]], ValueError, "rectangular"),
    ],
)
def test_refused_inputs(operator, value, error, message):
    with pytest.raises(error, match=message):
        operator(value, EYE)


def read_only(array):
    array.flags.writeable = False
    return array


def restrided(strides):
    return np.lib.stride_tricks.as_strided(np.zeros(4, np.complex64), (2, 2), strides)


@every_product
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"out": [[0, 0], [0, 0]]}, TypeError, "out must be an array"),
        ({"out": np.zeros((2, 2), np.float32)}, TypeError, "dtype of out .* got float32"),
        ({"out": np.zeros((1, 2, 2), np.complex64)}, ValueError, r"\(2, 2\), got \(1, 2, 2\)"),
        ({"out": read_only(EYE.copy())}, ValueError, "writable"),
        ({"out": np.ma.masked_array(EYE.copy())}, TypeError, "masked"),
        ({"out": restrided((0, 8))}, ValueError, "overlap itself"),
        ({"out": restrided((8, 8))}, ValueError, "overlap itself"),
        ({"out": EYE.copy(), "dtype": complex32}, TypeError, "complex32, got complex64"),
        ({"dtype": np.float16}, TypeError, "dtype must be one of .* got float16"),
        ({"dtype": "half-ish"}, TypeError, "dtype must be one of"),
        ({"workers": 1.5}, TypeError, "workers must be an integer"),
        ({"workers": -(10**6)}, ValueError, "workers must be positive"),
    ],
)
def test_refused_options(operator, options, error, message):
    with pytest.raises(error, match=message):
        operator(EYE, EYE, **options)


@every_product
@pytest.mark.parametrize("count", [2**44, 2**58])
def test_a_result_that_cannot_be_allocated(operator, count):
    x = np.broadcast_to(EYE.astype(complex32), (count, 2, 2))
    with pytest.raises(MemoryError):
        operator(x, x, dtype=complex)


@every_product
@pytest.mark.parametrize("dtype", [complex32, ">c8", np.int16, np.complex128], ids=str)
def test_no_operand_is_expanded_or_converted_whole(operator, dtype):
    x = np.broadcast_to(np.ones((1, 8, 8), dtype), (20_000, 8, 8))
    y = np.ones((20_000, 8, 8), dtype).swapaxes(-1, -2)
    out = np.zeros((20_000, 8, 16), np.complex64)[..., ::2]
    sipblas.release_scratch()
    tracemalloc.start()
    operator(x, y, out=out, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
    assert out[-1, -1, -1] == out[0, 0, 0] != 0


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * MOST_AXES])
def test_degenerate_shapes(shape):
    result = sipblas.mul(np.full(shape, 2, complex32), np.full(shape, 1j, np.complex64))
    assert result.shape == shape
    assert np.all(result == 2j)
