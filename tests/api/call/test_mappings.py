"""Two memory maps of one file overlap, though their addresses do not."""

import ctypes
import mmap
import os
import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import fft, signal
from sipblas._call import _mappings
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


def mapped(path, mode="r+"):
    return np.memmap(path, np.complex64, mode)


def as_buffer(path):
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def torch():
    return pytest.importorskip("torch")


ROUTES = {
    "as_strided": lambda path: np.lib.stride_tricks.as_strided(mapped(path)),
    "frombuffer": lambda path: np.frombuffer(as_buffer(path), np.complex64),
    "ctypes": lambda path: np.frombuffer(
        (ctypes.c_char * path.stat().st_size).from_buffer(as_buffer(path)), np.complex64
    ),
    "dlpack": lambda path: np.from_dlpack(mapped(path)),
    "torch.from_numpy": lambda path: torch().from_numpy(mapped(path)),
    "torch.from_dlpack": lambda path: torch().from_dlpack(mapped(path)),
    "torch.from_file": lambda path: torch().from_file(
        str(path), shared=True, size=path.stat().st_size // 8, dtype=torch().complex64
    ),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("foreign", ["input", "out", "both"])
def test_maps_that_arrive_as_foreign_memory(saved, route, foreign):
    (x, path), h = saved, np.hanning(21)
    source = (mapped if foreign == "out" else route)(path)
    out = (mapped if foreign == "input" else route)(path)
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        pytest.skip("an older NumPy makes what comes by DLPack read-only")
    signal.convolve(source, h, "same", out=out)
    assert bits(np.fromfile(path, x.dtype)) == bits(signal.convolve(x, h, "same"))


def test_a_checkpoint_is_filtered_in_place(saved):
    (x, path), h = saved, np.hanning(21)
    torch().save(torch().from_numpy(x), path)
    source = torch().load(path, mmap=True)
    with torch().serialization.set_default_mmap_options(mmap.MAP_SHARED):
        out = torch().load(path, mmap=True)
    signal.convolve(source, h, "same", out=out)
    assert bits(torch().load(path).numpy()) == bits(signal.convolve(x, h, "same"))


def test_a_private_map_keeps_its_changes_and_shows_the_rest_of_the_file(saved):
    (x, path), h = saved, np.hanning(21)
    private = mapped(path, "c")
    private[0] = x[0] = 7
    source = np.from_dlpack(private)
    sipblas.mul(source, 1, out=mapped(path))
    assert bits(mapped(path)) == bits(x)
    signal.convolve(source, h, "same", out=mapped(path))
    assert bits(mapped(path)) == bits(signal.convolve(x, h, "same"))


def test_a_transform_knows_that_it_has_overwritten_its_input(saved):
    _, path = saved
    mapped(path)[:] = 1e37
    with pytest.warns(RuntimeWarning, match="overflow"):
        fft.ifft(mapped(path)[:64], norm="forward", out=mapped(path)[:64])
    # A second try in double precision would have read the first one's result.
    assert not mapped(path)[1:64].any()


def test_two_results_in_one_place(saved):
    x, path = saved
    out = tuple(ROUTES["ctypes"](path)[:4].reshape(2, 2) for _ in "qr")
    with pytest.raises(ValueError, match="must not overlap each other"):
        sipblas.qr_batched(np.eye(2), out=out)
    assert bits(mapped(path)) == bits(x)


def test_a_system_that_hides_its_page_table(saved, monkeypatch):
    (x, path), h = saved, np.hanning(21)
    source, out = (ROUTES["ctypes"](path) for _ in "ab")
    stock = os.open
    monkeypatch.setattr(os, "open", lambda name, *rest: stock(path.with_name("absent"), *rest))
    signal.convolve(source, h, "same", out=out)
    assert bits(out) == bits(signal.convolve(x, h, "same"))


@pytest.mark.skipif(not os.access("/proc/self/pagemap", os.R_OK), reason="needs the page table")
@pytest.mark.parametrize("n", [3, 2**20])
def test_the_list_of_maps_is_read_once_for_a_file_and_never_for_ordinary_tensors(
    tmp_path, monkeypatch, n
):
    file = torch().from_numpy(np.memmap(tmp_path / "y", np.complex64, "w+", shape=n))
    reads, listed = [], _mappings._listed
    monkeypatch.setattr(_mappings, "_listed", lambda address: reads.append(1) or listed(address))
    for _ in range(3):
        x = torch().ones(n, dtype=file.dtype)
        sipblas.mul(x, x, out=torch().empty_like(x))
    assert not reads
    for _ in range(3):
        sipblas.mul(torch().ones(n, dtype=file.dtype), 2, out=file)
    assert len(reads) == 1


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
