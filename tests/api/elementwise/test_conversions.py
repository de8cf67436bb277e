import itertools

import numpy as np
import pytest

from sipblas import bcomplex32, cast, complex32, from_iq
from tests.support import COMPLEX, bits, every_layout, random, wide
from tests.support.elementwise import SAMPLE_TYPES


def test_a_scale_replaces_the_default_but_not_the_centring():
    assert wide(from_iq(np.array([129, 0], np.uint8), scale=2)) == 2 - 256j
    assert from_iq(np.array([3, 4], np.int16), np.complex64, scale=1j) == -4 + 3j
    assert from_iq(np.zeros((3, 0), np.int8)).shape == (3, 0)


@pytest.mark.parametrize(
    ("samples", "options", "error", "message"),
    [
        ([1, 2], {}, TypeError, "dtype of samples must be one of .* got int64"),
        (np.ones(2, np.complex64), {}, TypeError, "got complex64"),
        (np.ones(3, np.int8), {}, ValueError, "even last axis"),
        (np.int8(1), {}, ValueError, "samples must have shape"),
        (np.ones(2, np.int8), {"dtype": np.float32}, TypeError, "dtype must be one of"),
        (np.ones(2, np.int8), {"scale": 10**400}, ValueError, "scale must fit double precision"),
        (np.ones(2, np.int8), {"scale": [1, 2]}, ValueError, "scale must be a scalar"),
    ],
)
def test_refused_samples(samples, options, error, message):
    with pytest.raises(error, match=message):
        from_iq(samples, **options)


def test_an_out_that_overlaps_a_narrower_input():
    memory = np.arange(4000, dtype=np.float16)
    x, samples = memory.view(complex32)[:1000], memory.view(np.int8)[:2000]
    for convert, source in [(cast, x), (from_iq, samples)]:
        expected = convert(source, np.complex64)
        assert bits(convert(source, None, out=memory.view(np.complex64))) == bits(expected)


@pytest.mark.parametrize("dtype", [complex32, bcomplex32], ids=lambda t: t.__name__)
@every_layout
def test_the_documented_way_to_save_round_trips(rng, dtype, layout, tmp_path):
    x = layout(random(rng, (4, 3), dtype))
    np.save(tmp_path / "x.npy", np.asarray(x, dtype)[..., None].view(np.uint16))
    saved = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert bits(np.ascontiguousarray(saved).view(dtype)[..., 0]) == bits(x)


def test_tensors(torch):
    result = from_iq(torch.tensor([16384, -8192], dtype=torch.int16))
    assert result.dtype == torch.complex32
    assert cast(result, torch.complex64).tolist() == [0.5 - 0.25j]


@pytest.mark.parametrize("convert", [cast, from_iq])
@pytest.mark.parametrize("dtype", [complex32, np.dtype(bcomplex32), np.complex64, None], ids=str)
@pytest.mark.parametrize("scale", [1, 0.1, 2 - 1j])
def test_out_gets_the_bits_of_a_new_result(rng, convert, dtype, scale):
    sources = SAMPLE_TYPES if convert is from_iq else [*COMPLEX, ">c8", "f2", "f4"]
    for source, shape in itertools.product(sources, [(2,), (3, 1, 70)]):
        x = rng.integers(0, 128, shape).astype(float).astype(source)
        expected = convert(x, dtype, scale=scale)
        out = np.zeros_like(expected)
        assert convert(x, dtype, scale=scale, out=out) is out
        assert bits(out) == bits(expected)
