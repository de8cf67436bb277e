"""Transforms and filters on any device, as operators.py has the products."""

import inspect

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import acl, complex32, complex64
from sipblas.acl import _launches, _moves
from tests.api.acl.operators import on_device
from tests.support import bits, every_layout, generators, random, relative_error, wide

# SiP's own tests allow from 1e-4 to 1e-2.
TOLERANCE = 1e-4
TRANSFORMS = ["fft", "ifft", "rfft", "irfft", "fft2", "ifft2"]
norms = st.sampled_from([None, "backward", "ortho", "forward"])
shapes = st.lists(st.integers(1, 9), min_size=2, max_size=4).map(tuple)
places = st.sampled_from([on_device, lambda function, x, **options: function(x, **options)])


def is_950():
    return acl.Device().name.startswith("Ascend950")


@pytest.fixture(scope="module")
def atlas():
    if is_950():
        pytest.skip("this chip has neither convolution nor transposition")


def signal_for(name, rng, shape):
    return random(rng, shape, np.float32 if name == "rfft" else complex64)


def exactly(name, x, **options):
    return getattr(scipy.fft, name)(x.astype(float if name == "rfft" else complex), **options)


@pytest.mark.parametrize("name", [*TRANSFORMS, "convolve"])
def test_the_arguments_are_the_cpus_less_workers(name):
    twin = getattr(sipblas.signal if name == "convolve" else sipblas.fft, name)
    expected = [p for p in inspect.signature(twin).parameters.values() if p.name != "workers"]
    assert list(inspect.signature(getattr(acl, name)).parameters.values()) == expected


@pytest.mark.parametrize("name", TRANSFORMS[:4])
@given(generators, shapes, norms, st.none() | st.integers(1, 12), places, st.data())
def test_one_axis(name, rng, shape, norm, n, place, data):
    last_only = place is on_device and (is_950() or "r" in name)
    axis = -1 if last_only else data.draw(st.integers(-len(shape), len(shape) - 1))
    x, options = signal_for(name, rng, shape), {"n": n or 1 + shape[axis] // 2 * 2, "axis": axis}
    result = place(getattr(acl, name), x, norm=norm, **options)
    assert result.dtype == (np.float32 if name == "irfft" else complex64)
    assert relative_error(result, exactly(name, x, norm=norm, **options)) < TOLERANCE


@pytest.mark.parametrize("name", TRANSFORMS[4:])
@given(
    generators, shapes, norms, st.none() | st.tuples(*[st.integers(1, 9)] * 2), places, st.data()
)
def test_two_axes(name, rng, shape, norm, s, place, data):
    choice = (-2, -1) if place is on_device and is_950() else range(len(shape))
    options = {"s": s, "axes": data.draw(st.permutations(choice))[:2], "norm": norm}
    x = signal_for(name, rng, shape)
    assert (
        relative_error(place(getattr(acl, name), x, **options), exactly(name, x, **options))
        < TOLERANCE
    )


@pytest.mark.parametrize("name", ["fft", "ifft"])
@pytest.mark.parametrize("points", [7, 16])
def test_windows_and_shifts(rng, monkeypatch, name, points):
    monkeypatch.setattr(_moves, "_TABLE_ELEMENTS", 64)
    x, window = random(rng, (3, 11, points), complex64), random(rng, points, complex)
    for options in [
        {"shift": True},
        {"window": window, "shift": True, "norm": "ortho"},
        *({"window": window.real, "n": n, "shift": name == "fft"} for n in (5, 20)),
    ]:
        exact = getattr(sipblas.fft, name)(wide(x), **options)
        assert relative_error(on_device(getattr(acl, name), x, **options), exact) < TOLERANCE


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("n", [1200, 32768])
def test_the_input_never_changes(rng, name, n):
    x = signal_for(name, rng, (2, n // 2 + 1 if name == "irfft" else n))
    there = acl.asarray(x)
    norm = "forward" if name[0] == "i" else "backward"
    result = acl.asnumpy(getattr(acl, name)(there, norm=norm))
    assert relative_error(result, exactly(name, x, norm=norm)) < TOLERANCE
    assert bits(acl.asnumpy(there)) == bits(x)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_long_batches_are_split(rng, monkeypatch, name):
    monkeypatch.setattr(_launches, "MOST_TRANSFORMED", 100)
    x = signal_for(name, rng, (41, 3, 5))
    assert relative_error(on_device(getattr(acl, name), x), exactly(name, x)) < TOLERANCE


@every_layout
def test_host_arrays_keep_the_cpus_types(rng, layout):
    x = random(rng, (5, 12), complex32)
    out = layout(np.zeros_like(x))
    assert acl.fft(layout(x), out=out) is out
    assert relative_error(out, exactly("fft", x)) < 1e-3
    for name, given_x in [
        ("ifft2", x),
        ("irfft", x),
        ("rfft", np.ones(4, "f2")),
        ("fft", np.ones(4, "f2")),
    ]:
        assert (
            getattr(acl, name)(layout(given_x)).dtype == getattr(sipblas.fft, name)(given_x).dtype
        )


def test_out_on_the_device_and_empty_arrays(rng):
    x = random(rng, (3, 8), complex64)
    there = acl.asarray(x)
    assert acl.ifft(acl.fft(there, out=there), out=there) is there
    assert relative_error(acl.asnumpy(there), wide(x)) < TOLERANCE
    for place in (acl.asarray, np.asarray):
        assert acl.fft2(place(x[:0, None])).shape == (0, 1, 8)
        assert acl.asnumpy(acl.fft(place(x[:, :0]), 4)).tolist() == [[0] * 4] * 3
    with pytest.raises(ValueError, match="out must have the result's shape"):
        acl.fft(there, 4, out=there)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options", "limit"),
    [
        ("fft", (839,), "F", {}, "no prime factor of a length may exceed 199"),
        ("fft", (0, 4), "F", {"n": 2**27 + 2}, r"at most 2\*\*27 points"),
        ("fft", (53 * 8,), "F", {}, "a length over 256 has no prime factor over 47"),
        ("rfft", (53 * 32,), "f", {}, "a length over 1024 has no prime factor over 47"),
        ("fft2", (53 * 8, 2), "F", {}, "a length over 256 has no prime factor over 47"),
        ("fft", (4,), "D", {}, "x must be one of complex64"),
        ("fft", (4,), complex32, {}, "x must be one of complex64"),
        ("fft", (4,), "F", {"dtype": complex32}, "type must be complex64"),
        ("fft", (4,), "F", {"window": np.full(4, 1e-50)}, "window must be within the range"),
        ("ifft", (4,), "F", {"n": 8, "shift": True}, "with shift, n must be"),
        ("rfft", (4, 4), "f", {"axis": 0}, "only the last axes"),
        ("fft2", (2, 2, 2), "F", {"axes": (0, 1, 2)}, "axes must be one or two"),
    ],
)
def test_a_limit_is_named_with_the_cpus_function(name, shape, dtype, options, limit):
    x = np.ones(shape, dtype)
    with pytest.raises(
        (TypeError, ValueError), match=rf"{limit}.*sipblas\.fft\.{name} can do this"
    ):
        on_device(getattr(acl, name), x, **options)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("name", [*TRANSFORMS, "convolve"])
def test_a_host_array_that_is_not_finite_is_refused(rng, name, value):
    if name == "convolve" and is_950():
        pytest.skip("this chip has no convolution")
    x = signal_for(name, rng, (2, 16))
    x[1, 3] = value
    with pytest.raises(ValueError, match=rf"x must be finite; sipblas\.\w+\.{name} can"):
        getattr(acl, name)(x, *[[1, 2]] * (name == "convolve"))


def test_double_precision_is_not_narrowed():
    with pytest.raises(TypeError, match="no wider than complex64"):
        acl.fft(np.ones(4))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("fft", (23 * 16,)),
        ("fft2", (23, 4)),
        ("ifft2", (3, 139, 64)),
        ("rfft", (11 * 128,)),
        ("ifft", (23,)),
        ("rfft", (2401,)),
        ("fft2", (2, 65536)),
    ],
)
def test_lengths_that_only_the_950_lacks(rng, name, shape):
    x = signal_for(name, rng, shape)
    if is_950():
        with pytest.raises(ValueError, match="the 950 takes"):
            getattr(acl, name)(x)
    else:
        assert relative_error(getattr(acl, name)(x), exactly(name, x)) < TOLERANCE


@pytest.mark.parametrize("shape", [(2, 32, 128), (2, 32, 256), (16, 64), (1, 300, 5)])
def test_images_that_sip_transforms_in_one_kernel_and_others(rng, shape):
    x = random(rng, shape, complex64)
    assert relative_error(on_device(acl.fft2, x), exactly("fft2", x)) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "shape"),
    [*(("fft", (2**k,)) for k in range(9, 13)), ("fft2", (512, 2)), ("rfft", (2048,))],
)
def test_kernels_that_read_beyond_their_memory(rng, name, shape):
    x = signal_for(name, rng, shape)
    acl.Device().free_unused_memory()
    assert relative_error(getattr(acl, name)(x), exactly(name, x)) < TOLERANCE


def test_transforms_on_two_streams_do_not_deadlock(rng):
    x, streams, results = random(rng, (48, 1000), complex64), [acl.Stream(), acl.Stream()], []
    for stream, array in [(stream, acl.asarray(x)) for stream in streams] * 2:
        with stream:
            results.append(acl.fft(array))
    for result in reversed(results):
        assert relative_error(acl.asnumpy(result), exactly("fft", x)) < TOLERANCE


def test_nothing_of_an_earlier_call_remains_in_a_transform_or_a_product(rng):
    for x in [random(rng, (3, n), complex64) for n in (1000, 1000, 990)]:
        nan = acl.asarray(np.full_like(x, np.nan))
        acl.asnumpy(acl.fft(acl.mul(nan, nan)))
        assert relative_error(on_device(acl.fft, x), exactly("fft", x)) < TOLERANCE
        assert relative_error(on_device(acl.mul, x, x), x * x) < TOLERANCE


def test_more_images_than_sips_kernel_takes_in_a_round(rng):
    x = random(rng, (4008, 32, 32), complex64)
    assert relative_error(acl.fft2(x), exactly("fft2", x)) < TOLERANCE


@pytest.mark.parametrize("shape", [(3**9,), (50, 16384), (3 * 43**3,)])
def test_lengths_that_sips_source_puts_in_doubt(rng, shape):
    if is_950() and shape[-1] % 43 == 0:
        pytest.skip("this chip has no radix of 43")
    x = random(rng, shape, complex64)
    assert relative_error(acl.fft(x), exactly("fft", x)) < TOLERANCE


def test_a_short_real_length_may_have_a_large_factor(rng):
    x = random(rng, (3, 5 * 199), np.float32)
    assert relative_error(acl.rfft(x), exactly("rfft", x)) < TOLERANCE


def test_what_only_atlas_chips_lack(atlas):
    with pytest.raises(ValueError, match="a prime times two numbers"):
        acl.fft(acl.empty(13**4))
    with pytest.raises(ValueError, match="transposed for such an axis"):
        acl.fft(acl.empty((2, 2**18 + 4)), axis=0)
    with pytest.raises(ValueError, match="an image has sides of at most"):
        acl.fft2(acl.empty((2, 2**19)))


def convolved(x, h, mode, axis=-1):
    return np.apply_along_axis(scipy.signal.convolve, axis, wide(x), h.astype(float), mode)


modes = st.sampled_from(["full", "same", "valid"])


@given(generators, st.integers(1, 40), st.integers(1, 32), modes, st.integers(0, 2), places)
def test_convolve(atlas, rng, n, taps, mode, axis, place):
    x, h = np.moveaxis(random(rng, (2, 3, n), complex64), -1, axis), rng.standard_normal(taps)
    result = place(acl.convolve, x, h=h, mode=mode, axis=axis)
    assert relative_error(result, convolved(x, h, mode, axis)) < TOLERANCE


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("shape", [(2, 26208), (26209,), (60001,), (1600, 13)])
def test_convolve_beyond_the_devices_limits(atlas, rng, mode, shape):
    x, h = random(rng, shape, complex32), random(rng, 10, np.float16)
    result = on_device(acl.convolve, x, h=h, mode=mode)
    assert result.dtype == complex32
    assert relative_error(result, convolved(x, h, mode)) < 1e-3


@pytest.mark.parametrize("taps", [3, 8, 32])
@pytest.mark.parametrize("n", [500, 30000])
def test_a_nan_stays_near_its_place_and_in_its_signal(atlas, rng, n, taps):
    """SiP's kernel spoils whole stretches of about 64 outputs. Our frames must add nothing."""
    x, h = random(rng, (3, n), complex64), rng.standard_normal(taps)
    x[1, n // 2] = np.nan
    result, right = on_device(acl.convolve, x, h=h), convolved(np.nan_to_num(x), h, "full")
    assert np.isnan(result[1, n // 2 : n // 2 + taps]).all()
    near = slice(n // 2 - 128, n // 2 + taps + 128)
    result[1, near] = right[1, near]
    assert relative_error(result, right) < TOLERANCE


@pytest.mark.parametrize(
    ("h", "limit"),
    [
        (np.ones(33), "at most 32 real taps"),
        (np.ones(3, "F"), "real taps"),
        (np.ones((2, 3)), "one filter"),
        (np.array([0.1]), "exact in float16"),
    ],
)
def test_the_limits_of_convolve(atlas, h, limit):
    with pytest.raises(ValueError, match=rf"{limit}.*sipblas\.signal\.convolve can do this"):
        acl.convolve(acl.empty((2, 50), complex32), h)


def test_real_samples_on_the_host_give_a_real_result(atlas, rng):
    x, h = random(rng, (2, 50), np.float32), np.hanning(9)
    result = acl.convolve(x, h, "same", "direct")
    assert result.dtype == np.float32
    assert relative_error(result, convolved(x, h, "same")) < TOLERANCE
