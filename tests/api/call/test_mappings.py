"""Two memory maps of one file overlap, though their addresses do not."""

import mmap
import os
import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import signal
from tests.support import bits, random


@pytest.fixture
def saved(rng, tmp_path):
    x = random(rng, 300_000, np.complex64)
    x.tofile(tmp_path / "x")
    return x, tmp_path / "x"


@pytest.mark.parametrize("mode", ["r", "c", "r+"])
def test_a_file_is_filtered_in_place(saved, mode):
    (x, path), h = saved, np.hanning(21)
    os.link(path, other := path.with_name("other name"))
    out = np.memmap(other, x.dtype, "r+")
    signal.convolve(np.memmap(path, x.dtype, mode), h, "same", out=out)
    assert bits(np.fromfile(path, x.dtype)) == bits(signal.convolve(x, h, "same"))


def test_maps_behind_as_strided(saved):
    (x, path), h = saved, np.hanning(21)
    source, out = (np.lib.stride_tricks.as_strided(np.memmap(path, x.dtype, "r+")) for _ in "ab")
    signal.convolve(source, h, "same", out=out)
    assert bits(np.fromfile(path, x.dtype)) == bits(signal.convolve(x, h, "same"))


def test_maps_from_different_offsets(saved):
    x, path = saved
    with open(path, "rb") as file:
        source = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), x.dtype)
    out = np.memmap(path, x.dtype, "r+", offset=8 * 5000)
    sipblas.mul(source[:-5000], 2, out=out)
    assert bits(out) == bits(2 * x[:-5000])


def test_nothing_is_copied_that_need_not_be(saved):
    x, path = saved
    source, out = (np.memmap(path, x.dtype, mode) for mode in ("r", "r+"))
    elsewhere = np.memmap(path.with_name("y"), x.dtype, "w+", shape=x.shape)
    tracemalloc.start()
    sipblas.mul(source[::-1], 1, out=elsewhere)
    sipblas.mul(source, 2, out=out)
    sipblas.mul(source[:150_000], 2, out=out[150_000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
    assert bits(out) == bits(np.concatenate([2 * x[:150_000], 4 * x[:150_000]]))
    assert bits(elsewhere) == bits(x[::-1])
