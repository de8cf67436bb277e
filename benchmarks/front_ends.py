"""The radar and FM examples, beside the same jobs in NumPy and SciPy in single precision."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.fft
import scipy.signal

from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, rng, sample, wide
from benchmarks.harness import THREADS, Case, Contest, Peers
from examples import fm, radar

# Takes taps, samples and a factor, and gives every such output for which all taps have a sample.
Decimator = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def radar_map() -> Contest:
    samples = radar.record(rng)

    def in_scipy(antennas: int) -> np.ndarray:
        with scipy.fft.set_workers(THREADS):
            groups = np.split(samples, radar.ANTENNAS // antennas)
            power = sum(radar.power_in_scipy(group, np.float32) for group in groups)
        return np.fft.fftshift(np.sqrt(power), 0)

    return Contest(
        lambda: radar.range_doppler(samples),
        lambda: {f"scipy: by {n}": partial(in_scipy, n) for n in (1, 4, radar.ANTENNAS)},
        error_from(sample(np.fft.fftshift(np.sqrt(radar.power_in_scipy(samples)), 0))),
        TOLERANCE["complex32"],
    )


def by_upfirdn(h: np.ndarray, x: np.ndarray, down: int) -> np.ndarray:
    return scipy.signal.upfirdn(h, x, down=down)[(len(h) - 1) // down : -(-len(x) // down)]


def by_transforms(h: np.ndarray, x: np.ndarray, down: int) -> np.ndarray:
    with scipy.fft.set_workers(THREADS):
        return scipy.signal.oaconvolve(x, h, "valid")[::down]


def fm_in_scipy(recording: np.ndarray, decimate: Decimator, block: int) -> np.ndarray:
    """Blocks are whole periods of the mixer and of both decimators, so one table serves all."""
    phasors = np.exp(-2j * np.pi * fm.STATION / fm.RATE * np.arange(8)).astype(COMPLEX64)
    phasors = np.tile(phasors, block // 8)
    channel_taps, audio_taps = fm.CHANNEL_TAPS.astype(FLOAT32), fm.AUDIO_TAPS.astype(FLOAT32)
    x, angles = np.zeros(len(channel_taps) - 1, COMPLEX64), np.zeros(len(audio_taps) - 1, FLOAT32)
    y, audio = np.ones(1, COMPLEX64), []
    for start in range(0, len(recording), 2 * block):
        new = np.subtract(recording[start : start + 2 * block], 127.5, dtype=FLOAT32).view(
            COMPLEX64
        )
        new *= phasors[: len(new)]
        x = np.concatenate([x[1 - len(channel_taps) :], new])
        y = np.concatenate([y[-1:], decimate(channel_taps, x, fm.RATE // fm.CHANNEL_RATE)])
        angles = np.concatenate([angles[1 - len(audio_taps) :], np.angle(y[1:] * y[:-1].conj())])
        audio.append(decimate(audio_taps, angles, fm.CHANNEL_RATE // fm.AUDIO_RATE))
    return scipy.signal.sosfilt(fm.DE_EMPHASIS.astype(FLOAT32), np.concatenate(audio))


def fm_audio(ours: tuple[int, np.dtype], theirs: tuple[int, ...]) -> Contest:
    with tempfile.NamedTemporaryFile() as file:
        fm.broadcast(rng, seconds=2).tofile(file.name)
        recording = np.memmap(file, np.uint8, "r")

    def peers() -> Peers:
        return {
            f"scipy: {decimate.__name__} of {block}": partial(
                fm_in_scipy, recording, decimate, block
            )
            for decimate in (by_upfirdn, by_transforms)
            for block in theirs
        }

    return Contest(
        lambda: np.concatenate([*fm.receive(recording, *ours)]),
        peers,
        error_from(fm.receive_in_scipy(recording), wide),
        TOLERANCE["complex32"],
    )


def cases() -> Iterator[Case]:
    yield Case("radar", 3, radar_map)
    yield Case(
        "FM receiver", 10, partial(fm_audio, (1_200_000, COMPLEX32), (60_000, 240_000, 1_200_000))
    )
    yield Case("FM receiver, blocks of 4096", None, partial(fm_audio, (4096, COMPLEX64), (4200,)))
