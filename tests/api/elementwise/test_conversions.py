import io
import itertools

import numpy as np
import pytest
from scipy.io import wavfile

import sipblas
from sipblas import bcomplex32, cast, complex32, from_iq, to_iq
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
        (np.ones((2, 4), np.int8), {"frames": True}, ValueError, r"\(..., 2\) for frames"),
        (np.ones(2, [("Q", "i2"), ("I", "i2")]), {}, TypeError, "its real part first"),
        (np.ones(2, [("r", "i2"), ("i", "i4")]), {}, TypeError, "dtype of samples must be"),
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
    assert result.dtype == torch.complex64
    assert cast(cast(result, torch.complex32), torch.complex64).tolist() == [0.5 - 0.25j]
    assert torch.equal(from_iq(torch.view_as_real(result)), result)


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


def test_numpy_reads_the_default_type():
    z, file = from_iq(np.int16([16384, 8192])), io.BytesIO()
    np.save(file, z)
    file.seek(0)
    assert (z.imag, np.vdot(z, z), np.load(file)) == (0.25, 0.3125, z)
    assert from_iq(np.ones(2)).dtype == np.complex128


def test_weak_and_strong_samples():
    assert from_iq(np.float32([1e-8, 2e-8])) == np.complex64(1e-8 + 2e-8j)
    assert from_iq(np.float32([70000, -3e6])) == 70000 - 3e6j
    assert from_iq(np.int32([2**23 - 1, -3])) * 2**31 == 2**23 - 1 - 3j
    x = from_iq(to_iq(10 / 32768 * np.exp(0.3j * np.arange(1000))))
    steps = sipblas.angle(sipblas.mul(x[1:], x[:-1], conj=True))
    assert steps.mean() == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize("part", [np.float16, sipblas.bfloat16])
def test_real_halves_give_single_precision(part):
    x = np.array([1, 2, 3, 4], part)
    assert sipblas.fft.fft(x).imag.tolist() == [0, 2, 0, -2]
    results = sipblas.mul(x, 1j), sipblas.sum(x), sipblas.inv_batched(x.reshape(2, 2))
    assert {result.dtype for result in results} == {np.dtype(np.complex64)}
    assert sipblas.mul(x, x.astype(np.int8)).dtype == np.complex64


@pytest.mark.parametrize("part", ["<f2", ">f2", "f4", "f8"])
@pytest.mark.parametrize("names", [("r", "i"), ("real", "imag"), ("I", "Q")])
def test_records_of_two_floats(part, names):
    pairs = np.array([(1, 2), (0, 0), (3, 4)], [(name, part) for name in names])[::2]
    assert cast(pairs, np.complex64).tolist() == from_iq(pairs).tolist() == [1 + 2j, 3 + 4j]
    assert sipblas.mul(pairs, 1j, out=pairs) is pairs
    assert pairs.tolist() == [(-2, 1), (-4, 3)]


def test_an_hdf5_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "radar.h5", "w") as file:
        for part in ("f2", "i2"):
            file[part] = np.array([[(1, 2), (3, 4)]], [("r", part), ("i", part)])
        assert sipblas.mul(file["f2"], 2).dtype == complex32
        assert from_iq(file["f2"]).tolist() == [[1 + 2j, 3 + 4j]]
        assert from_iq(file["i2"], scale=1).tolist() == [[1 + 2j, 3 + 4j]]
        with pytest.raises(TypeError, match="from_iq reads pairs of integers"):
            sipblas.mul(file["i2"], 2)


@pytest.mark.parametrize("sample_type", ["u1", "i2", "i4", "f4"])
def test_the_frames_of_a_wav_file(sample_type):
    tone, file = 0.5 * np.exp(2j * np.pi * np.arange(64) / 8), io.BytesIO()
    wavfile.write(file, 48000, to_iq(tone, sample_type, frames=True))
    spectrum = abs(sipblas.fft.fft(from_iq(wavfile.read(file)[1])))
    assert (spectrum.shape, spectrum.argmax()) == ((64,), 8)
    assert spectrum.max() == pytest.approx(32, 0.01)


def test_which_last_axis_is_a_frame():
    samples = np.ones((3, 2), np.int16)
    assert from_iq(samples).shape == (3,)
    assert from_iq(samples, frames=False).shape == (3, 1)
    assert from_iq(samples[0]).shape == (1,)
    assert from_iq(samples[0], frames=True).shape == ()
    assert to_iq(1j, frames=True).tolist() == [0, 32767]
    for shape in [(3,), (3, 1)]:
        assert (from_iq(samples, scale=1, out=np.zeros(shape, "F")) == 1 + 1j).all()


@every_layout
@pytest.mark.parametrize("dtype", [*COMPLEX, complex], ids=str)
def test_complex_samples_are_cast(rng, layout, dtype):
    x = random(rng, (3, 2), dtype)
    result = from_iq(layout(x), scale=2)
    assert result.dtype == (complex if dtype is complex else np.complex64)
    assert result.tolist() == (2 * wide(x)).tolist()
