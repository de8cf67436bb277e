"""Tests for any device. `make test-npu` runs them on hardware, and test_double.py on the double."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import acl, complex32, complex64
from sipblas.acl import _launches
from tests.api.acl.support import integers
from tests.support import (
    HAS_HALVES,
    SINGLE,
    assert_rounded,
    bits,
    every_layout,
    generators,
    random,
    wide,
)

BOTH = [np.dtype(each) for each in [complex32] * HAS_HALVES + [complex64]]
both_types = pytest.mark.parametrize("dtype", BOTH, ids=str)
types, sides = st.sampled_from(BOTH), st.integers(0, 32)
batches = st.lists(st.integers(0, 5), max_size=2).map(tuple)
SHAPES = {
    "mul": [(3, 5), (3, 5)],
    "colwise_mul": [(2, 3, 5), (2, 3)],
    "gemm_batched": [(2, 3, 5), (2, 5, 4)],
    "gemv_batched": [(2, 3, 5), (2, 5)],
}
every_operator = pytest.mark.parametrize("name", SHAPES)


@pytest.fixture(autouse=True)
def chip_has_the_operators(request):
    if acl.Device().name.startswith("Ascend950") and "test_mul" not in request.node.name:
        pytest.skip("this chip has only mul")


def operands(name):
    return [integers(*shape, seed=seed) for seed, shape in enumerate(SHAPES[name])]


def on_device(operator, *arrays, **keywords):
    result = operator(*map(acl.asarray, arrays), **keywords)
    assert isinstance(result, acl.DeviceArray)
    return acl.asnumpy(result)


def assert_product(result, subscripts, a, b, terms=1):
    assert result.dtype == b.dtype
    slack = 2 * (terms + 1) * SINGLE * np.einsum(subscripts, abs(wide(a)), abs(wide(b)))
    assert_rounded(result, np.einsum(subscripts, wide(a), wide(b)), slack)


@given(generators, types, batches, st.integers(0, 300))
def test_mul(rng, dtype, batch, n):
    x, y = random(rng, (2, *batch, n), dtype)
    assert_product(on_device(acl.mul, x, y), "...,...->...", x, y)


@given(generators, batches, st.integers(0, 70), st.integers(0, 70))
def test_colwise_mul(rng, batch, m, n):
    mat, vec = random(rng, (*batch, m, n), complex64), random(rng, (*batch, m), complex64)
    assert_product(on_device(acl.colwise_mul, mat, vec), "...ij,...i->...ij", mat, vec)


@given(generators, types, batches, sides, sides, sides)
def test_gemm(rng, dtype, batch, m, n, k):
    a, b = random(rng, (*batch, m, k), dtype), random(rng, (*batch, k, n), dtype)
    assert_product(on_device(acl.gemm_batched, a, b), "...ik,...kj->...ij", a, b, k)


@given(generators, types, batches, sides, sides, st.sampled_from("NTC"))
def test_gemv(rng, dtype, batch, m, n, trans):
    a, x = random(rng, (*batch, m, n), dtype), random(rng, (*batch, n), dtype)
    stored = {"N": a, "T": a.swapaxes(-1, -2), "C": wide(a).conj().swapaxes(-1, -2).astype(dtype)}[
        trans
    ]
    result = on_device(acl.gemv_batched, stored, x, trans=trans)
    assert_product(result, "...ik,...k->...i", a, x, n)


@both_types
@pytest.mark.parametrize("extra", [0, 1, 30001])
def test_batches_beyond_the_devices_limits(dtype, extra):
    a, b = integers(2, 26208 + extra, 3, 3, dtype=dtype)
    assert np.array_equal(wide(on_device(acl.gemm_batched, a, b)), wide(a) @ wide(b))
    a, x = integers(2, 314496 + extra, 1, 3, dtype=dtype)
    exact = (wide(a) * wide(x)).sum(-1)
    assert np.array_equal(wide(on_device(acl.gemv_batched, a, x[:, 0])), exact)


@pytest.mark.parametrize("m", range(1, 33))
def test_gemv_in_batches_that_fill_the_tiles(m):
    a, x = integers(6600 // m, m, 5, dtype=complex32), integers(6600 // m, 5, dtype=complex32)
    assert_product(on_device(acl.gemv_batched, a, x), "...ik,...k->...i", a, x, 5)
    x = a[..., 0].copy()
    assert_product(on_device(acl.gemv_batched, a, x, trans="T"), "...ki,...k->...i", a, x, m)


@both_types
def test_a_nan_after_an_operand_is_not_used(dtype):
    a, b = integers(2, 1, 5, dtype=dtype), integers(2, 5, 3, dtype=dtype)
    followed = acl.asarray(np.r_[wide(a).ravel(), [complex(np.nan, np.nan)] * 8], dtype)
    product = acl.gemm_batched(followed._start(a.shape), acl.asarray(b))
    assert np.array_equal(wide(acl.asnumpy(product)), wide(a) @ wide(b))


@pytest.mark.parametrize("count", [1, 17, 33, 49])
def test_no_piece_of_a_batch_is_one_matrix(monkeypatch, count):
    monkeypatch.setattr(_launches, "MOST_GEMMS", 16)
    monkeypatch.setattr(_launches, "MOST_GEMVS", 16)
    a, b = integers(2, count, 3, 3)
    assert np.array_equal(on_device(acl.gemm_batched, a, b), a @ b)
    assert np.array_equal(on_device(acl.gemv_batched, a, b[..., 0]), (a @ b)[..., 0])


@pytest.mark.parametrize("rows", [20, 21, 33, 101])
def test_lengths_beyond_the_devices_limits(monkeypatch, rows):
    monkeypatch.setattr(_launches, "MOST_ELEMENTS", 64)
    x, y = integers(2, rows, 3, dtype=complex32)
    assert np.array_equal(wide(on_device(acl.mul, x, y)), wide(x) * wide(y))
    mat, vec = integers(rows, 3), integers(rows, seed=1)
    assert np.array_equal(on_device(acl.colwise_mul, mat, vec), mat * vec[:, None])


@every_operator
@every_layout
def test_host_arrays_in_any_layout(name, layout):
    arrays = operands(name)
    expected = getattr(sipblas, name)(*arrays)
    result = getattr(acl, name)(*map(layout, arrays))
    assert type(result) is np.ndarray
    assert np.array_equal(result, expected)
    out = layout(np.zeros_like(expected))
    assert getattr(acl, name)(*arrays, out=out) is out
    assert np.array_equal(out, expected)


def test_mul_widens_host_arrays_and_takes_scalars():
    x = integers(7, dtype=complex32)
    result = acl.mul(x, np.arange(7, dtype=np.float32))
    assert result.dtype == complex64
    assert np.array_equal(result, wide(x) * np.arange(7))
    assert acl.mul(complex64(2j), complex64(3)) == 6j


def test_mul_of_tensors(torch):
    x = torch.from_numpy(integers(9)).to(torch.complex32)
    result = acl.mul(x, x.conj())
    assert result.dtype == torch.complex32
    assert np.array_equal(result.to(torch.complex64), (integers(9) * integers(9).conj()))


@both_types
def test_out_may_be_an_operand(dtype):
    a, b = integers(2, 5, 4, 4, dtype=dtype)
    left, right = acl.asarray(a), acl.asarray(b)
    assert acl.gemm_batched(left, right, out=left) is left
    acl.mul(right, right, out=right.reshape(-1).reshape(5, 4, 4))
    assert np.array_equal(wide(acl.asnumpy(left)), wide(a) @ wide(b))
    assert np.array_equal(wide(acl.asnumpy(right)), wide(b) ** 2)


@every_layout
@pytest.mark.parametrize("dtype", [*BOTH, sipblas.bfloat16, np.int8, np.complex128])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_copies_keep_every_bit(rng, layout, dtype, shape):
    x = random(rng, shape, dtype)
    source = layout(x)
    array = acl.asarray(source)
    source[...] = 0
    assert (array.shape, array.dtype, array.nbytes) == (shape, dtype, x.nbytes)
    assert (array.ndim, array.size, array.device) == (len(shape), math.prod(shape), acl.Device())
    assert acl.asarray(array) is array
    assert bits(acl.asnumpy(array)) == bits(x)


def test_a_device_array_is_not_a_host_array():
    array = acl.empty((2, 2), complex32)
    for misuse in [
        lambda: sipblas.mul(array, 2),
        lambda: sipblas.mul(np.ones((2, 2)), 2, out=array),
        lambda: sipblas.inv_batched(array),
        lambda: sipblas.blas.hcgemm(1, array, array),
        lambda: sipblas.opm.Weights(array, array),
        lambda: np.asarray(array),
        lambda: pickle.dumps(array),
    ]:
        with pytest.raises(TypeError, match=r"sipblas\.acl"):
            misuse()


SQUARES = [(2, 4, 4), (2, 4, 4)]


@pytest.mark.parametrize("place", [np.asarray, acl.asarray])
@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "keywords", "limit"),
    [
        ("mul", SQUARES, complex64, {"conj": True}, "conj must be False"),
        ("mul", [(3, 4), (4,)], complex64, {}, "do not broadcast: y"),
        ("mul", SQUARES, np.complex128, {}, f"one of {', '.join(map(str, BOTH))}, got complex128"),
        ("mul", SQUARES, sipblas.bcomplex32, {}, "got bcomplex32"),
        ("mul", SQUARES, complex64, {"dtype": complex32}, "x must have the result's type"),
        ("colwise_mul", [(3, 4), (3,)], complex32, {}, "one of complex64, got complex32"),
        ("gemm_batched", [(2, 4, 4), (4, 4)], complex64, {}, "do not broadcast: b"),
        ("gemm_batched", [(4, 33), (33, 4)], complex64, {}, "at most 32 x 32"),
        ("gemm_batched", [(4, 4), (4, 33)], complex64, {}, "matrices of b are at most 32"),
        ("gemm_batched", SQUARES, complex64, {"alpha": 2}, "alpha must be 1"),
        ("gemm_batched", SQUARES, complex64, {"trans_b": "C"}, 'trans_b must be "N"'),
        ("gemv_batched", [(33, 4), (4,)], complex32, {}, "at most 32 x 32"),
        ("gemv_batched", [(4, 4), (4,)], complex32, {"alpha": 1j}, "alpha must be 1"),
    ],
)
def test_a_limit_is_named_with_the_function_that_has_none(
    place, name, shapes, dtype, keywords, limit
):
    arrays = [np.ones(shape, dtype) for shape in shapes]
    with pytest.raises((TypeError, ValueError), match=rf"{limit}.*sipblas\.{name} can do this"):
        getattr(acl, name)(*map(place, arrays), **keywords)
    assert getattr(sipblas, name)(*arrays, **keywords).size > 0


def test_beta_is_not_ignored():
    a, x = acl.asarray(integers(4, 4)), acl.asarray(integers(4))
    with pytest.raises(ValueError, match="beta 0"):
        acl.gemv_batched(a, x, beta=1, y=x)
    with pytest.raises(ValueError, match="beta 0"):
        acl.gemm_batched(a, a, beta=1, c=a)


@every_operator
def test_shape_errors_are_those_of_the_cpu(name):
    first = operands(name)[0]
    for second, out in [(integers(7, 7, 7), None), (operands(name)[1], integers(9))]:
        with pytest.raises(ValueError, match="must") as expected:
            getattr(sipblas, name)(first, second, out=out)
        with pytest.raises(ValueError, match="must") as found:
            there = None if out is None else acl.asarray(out)
            on_device(getattr(acl, name), first, second, out=there)
        assert str(found.value) == str(expected.value)


def test_host_and_device_arrays_do_not_mix():
    host = integers(4)
    with pytest.raises(TypeError, match="y must be a DeviceArray as x is"):
        acl.mul(acl.asarray(host), host)
    with pytest.raises(TypeError, match="x must be a DeviceArray as out is"):
        acl.mul(host, host, out=acl.empty(4))


def test_bad_shapes_and_types_of_new_arrays():
    with pytest.raises(ValueError, match="non-negative"):
        acl.empty((2, -1))
    with pytest.raises(TypeError, match="dtype must be a type of numbers"):
        acl.empty(2, object)
    with pytest.raises(MemoryError):
        acl.empty(2**50)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4, st.sampled_from("++==?!")), max_size=30))
def test_streams_that_share_arrays_keep_the_programs_order(steps):
    streams = [acl.Stream() for _ in range(3)]
    # Powers of i, so that no product grows.
    hosts = list((1j ** np.random.default_rng(0).integers(0, 4, (3, 40))).astype(complex64))
    arrays = [acl.asarray(host) for host in hosts]
    for stream, left, right, target, action in steps:
        with streams[stream]:
            if action == "?":
                assert np.array_equal(acl.asnumpy(arrays[target]), hosts[target])
            elif action == "!":
                arrays[target], hosts[target] = acl.asarray(hosts[left]), hosts[left]
            else:
                out = arrays[target] if action == "=" else None
                arrays[target] = acl.mul(arrays[left], arrays[right], out=out)
                hosts[target] = hosts[left] * hosts[right]
    assert np.array_equal([acl.asnumpy(array) for array in arrays], hosts)


def test_events():
    x, first, second = acl.asarray(integers(1000)), acl.Stream(), acl.Stream()
    start, end = acl.Event(), acl.Event()
    end.synchronize()
    with pytest.raises(ValueError, match="must be recorded first"):
        start.elapsed_time(end)
    for _ in range(2):
        with first:
            start.record()
            acl.mul(x, x)
            end.record()
        second.wait_event(end)
        end.synchronize()
        assert start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="same stream"):
        start.elapsed_time(second.record())
    with pytest.raises(TypeError, match=r"event must be a sipblas\.acl\.Event, got int"):
        first.wait_event(3)


def test_threads_get_the_serial_answers():
    def work(seed):
        a, b = integers(2, 9, 4, 4, seed=seed)
        with acl.Stream() if seed % 2 else acl.Device():
            return all(np.array_equal(on_device(acl.gemm_batched, a, b), a @ b) for _ in range(50))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(16)))


def test_a_second_device():
    with pytest.raises(ValueError, match="index must be a device from 0 to"):
        acl.Device(acl.device_count())
    if acl.device_count() < 2:
        pytest.skip("there is one device")
    a = integers(3, 4, 4)
    first = acl.asarray(a)
    with acl.Device(1):
        with pytest.raises(ValueError, match=r"a must be on the current device, 1, .*Device\(0\)"):
            acl.gemm_batched(first, first)
        second = acl.asarray(first)
        product, stream = acl.gemm_batched(second, second), acl.Stream()
    assert (acl.Device().index, product.device.index, stream.device.index) == (0, 1, 1)
    assert np.array_equal(acl.asnumpy(product), a @ a)
    with stream:
        assert acl.empty(1).device == acl.Device(1)
