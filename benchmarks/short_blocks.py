"""A radio's loop on blocks of 4096, on one thread: beside long blocks, VOLK and liquid-dsp.

The last two are raced where they are installed, as Debian's libvolk2-dev and libliquid-dev.
"""

import ctypes
import ctypes.util
from collections.abc import Callable, Iterator
from ctypes import c_double, c_float, c_void_p
from functools import partial
from typing import Any

import numpy as np
import scipy.signal

import sipblas
from benchmarks.checks import TOLERANCE, WrongResultError, relative_error
from benchmarks.data import COMPLEX64, FLOAT32, random
from benchmarks.markdown import duration, heading, row
from benchmarks.timing import Call, race, timed_round

SHORT, LONG, MOST_COST, FREQUENCY = 4096, 2**20, 3, 0.0123
COLUMNS = {"case": 36, "4096": 9, "as part of 2**20": 16, "cost": 6, "target": 8, "peers": 34}


def library(name: str) -> Any:
    path = ctypes.util.find_library(name)
    return path and ctypes.CDLL(path)


def address(array: np.ndarray) -> c_void_p:
    """The pointer keeps the array alive."""
    return array.ctypes.data_as(c_void_p)


def rotators(x: np.ndarray, out: np.ndarray) -> Iterator[tuple[str, Call]]:
    if volk := library("volk"):
        # A complex float travels by value as a double does.
        step = np.array([np.exp(2j * np.pi * FREQUENCY)], COMPLEX64).view(float)[0]
        pointer = c_void_p.in_dll(volk, "volk_32fc_s32fc_x2_rotator_32fc_u").value
        rotate = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_double, c_void_p, ctypes.c_uint)(
            pointer
        )
        yield (
            "volk",
            partial(rotate, address(out), address(x), step, address(np.ones(1, "F")), SHORT),
        )
    if liquid := library("liquid"):
        liquid.nco_crcf_create.restype = c_void_p
        oscillator = c_void_p(liquid.nco_crcf_create(1))
        liquid.nco_crcf_set_frequency(oscillator, c_float(2 * np.pi * FREQUENCY))
        yield (
            "liquid",
            partial(liquid.nco_crcf_mix_block_up, oscillator, address(x), address(out), SHORT),
        )


def decimators(
    h: np.ndarray, down: int, x: np.ndarray, out: np.ndarray
) -> Iterator[tuple[str, Call]]:
    if liquid := library("liquid"):
        kind, rate = ("firfilt_crcf", ()) if down == 1 else ("firdecim_crcf", (down,))
        create, execute = (
            getattr(liquid, f"{kind}_{name}") for name in ("create", "execute_block")
        )
        create.restype = c_void_p
        handle = c_void_p(create(*rate, address(h), len(h)))
        yield "liquid", partial(execute, handle, address(x), SHORT // down, address(out))


def mixing() -> tuple[Callable[[np.ndarray], Any], Any, Any]:
    def exact(x: np.ndarray) -> np.ndarray:
        return x * np.exp(2j * np.pi * FREQUENCY * np.arange(len(x)))

    # A stream's blocks start anywhere in the mixer's table.
    start = 10**4 * 123_457
    return partial(sipblas.signal.mix, frequency=FREQUENCY, start=start, workers=1), exact, rotators


def filtering(taps: int, down: int) -> tuple[Callable[[np.ndarray], Any], Any, Any]:
    h = random((taps,), FLOAT32)
    ours = partial(sipblas.signal.Filter(h, down=down), workers=1)
    return (
        ours,
        partial(scipy.signal.upfirdn, h.astype(float), down=down),
        partial(decimators, h, down),
    )


ROWS = {"mix": mixing} | {
    f"Filter, {taps} taps, down={down}": partial(filtering, taps, down)
    for taps, down in [(16, 1), (64, 1), (256, 1), (1024, 1), (64, 10), (121, 10), (64, 2)]
}


def report() -> Iterator[str]:
    yield f"\nBlocks of {SHORT} complex64 samples, on one thread.\n\n{heading(COLUMNS)}"
    long, out = random((LONG,), COMPLEX64), np.zeros(SHORT, COMPLEX64)
    x = long[:SHORT].copy()
    for name, build in ROWS.items():
        ours, exact, peers = build()
        first, right, calls = ours(x), exact(x), dict(peers(x, out))
        count = len(first) - 1
        for peer, call in {
            "sipblas": lambda first=first: np.copyto(out[: len(first)], first),
            **calls,
        }.items():
            call()
            # liquid-dsp's oscillator reads its sines from a short table.
            if relative_error(out[:count], right[:count]) > (
                1e-2 if peer == "liquid" else 10 * TOLERANCE["complex64"]
            ):
                raise WrongResultError(f"{peer} is wrong in {name}")
        calls |= {"short": partial(ours, x), "long": partial(build()[0], long)}
        times = race({each: partial(timed_round, call) for each, call in calls.items()})
        short, share = times.pop("short"), times.pop("long") * SHORT / LONG
        verdict = f"{MOST_COST}{' missed' * (short > MOST_COST * share)}"
        others = ", ".join(f"{peer} {duration(seconds)}" for peer, seconds in times.items())
        yield row(
            COLUMNS, name, duration(short), duration(share), f"{short / share:.2f}", verdict, others
        )
